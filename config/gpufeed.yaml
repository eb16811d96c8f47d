# gpufeed's daemon. Check a change with `gpufeed serve --check --config FILE`.
# Sizes are written like 512MiB, 8G or 25%, and every unit is a power of 1024.
# Paths are absolute. Indent with spaces.

socket: /run/gpufeed/gpufeed.sock

# Where compressed data that does not fit in memory is unpacked.
cache_dir: /var/cache/gpufeed
#cache_size: 25%            # of its file system

# The budgets count everything: caches, batches and scratch.
memory:
  device: 25%               # of each GPU
  host: 25%                 # of RAM, or of the cgroup's limit

# The GPUs to use. The default is all of them, and [] is none.
#gpus: [0, 1]

# Worker threads. The default is one for each core.
#threads: 16

# Root and the daemon's own user may open any path. Others may open the datasets
# below and, beneath these folders, the files that they could read themselves.
#roots: [/data/public]

# Datasets that are opened by name.
#datasets:
#  - name: imagenet-train
#    path: /data/imagenet/train
#    options: {mode: rgb}
#    preload: true          # into host memory; a list of GPUs fills those
#    groups: [vision]       # who may open it; without this key everybody, and with [] nobody
#    view_groups: [vision]  # who may map the cache itself, and is trusted not to write to it

# For each user but root and the daemon's own.
limits:
  connections: 1024
  loaders: 256
  message_size: 64MiB       # from 64KiB to 256MiB
  slot_memory: 50%          # for batches, of each device's budget
  published_memory: 50%     # of the device's budget or the host's, whichever is less

# Prometheus metrics, at /metrics. They are off unless this is set. Whoever can reach
# the address sees the names of all datasets. Quote an IPv6 address: "[::1]:9464".
#metrics: 127.0.0.1:9464

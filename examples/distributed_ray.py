"""DistributedDataParallel on Fashion-MNIST in Ray actors, each fed by its own machine's daemon.

Each worker takes a GPU of its own, or a core where the cluster has no GPUs.
The data is Zalando Research's, from Debian's and Ubuntu's package dataset-fashion-mnist.
"""

import argparse
import os
import socket
from pathlib import Path

import ray
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import cross_entropy

import gpufeed
from gpufeed import transforms as T

TRANSFORMS = {"image": [T.ToDtype("float32", scale=True), T.Normalize(0.286, 0.353)]}


class Worker:
    def __init__(self, rank: int, world: int) -> None:
        self.rank = rank
        self.world = world
        # Ray shows a worker only the GPU that it was given.
        self.device = "cuda" if ray.get_gpu_ids() else "cpu"

    def find_rendezvous(self) -> str:
        """A free port on this worker's machine."""
        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as probe:
            return f"tcp://{host}:{probe.getsockname()[1]}"

    def make_loader(self, folder: Path, split: str) -> gpufeed.Loader:
        # Opened here, not in the driver, whose daemon may be on another machine.
        files = {
            "image": folder / f"{split}-images-idx3-ubyte.gz",
            "label": folder / f"{split}-labels-idx1-ubyte.gz",
        }
        return gpufeed.open(files, device=self.device).loader(
            128,
            shuffle=split == "train",
            shard=(self.rank, self.world),
            framework="torch",
            transforms=TRANSFORMS,
        )

    def train(self, rendezvous: str, folder: Path, epochs: int) -> tuple[int, int, int]:
        """Returns how many samples it trained on, how many it tested, and how many were right."""
        backend = "gloo" if self.device == "cpu" else "nccl"
        dist.init_process_group(backend, rendezvous, rank=self.rank, world_size=self.world)

        torch.manual_seed(0)
        model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
        parallel = nn.parallel.DistributedDataParallel(model.to(self.device))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)

        trained = tested = correct = 0
        training = self.make_loader(folder, "train")
        for _ in range(epochs):
            for batch in training:
                logits = parallel(batch["image"])
                losses = cross_entropy(logits, batch["label"].long(), reduction="none")
                # Weighted, not skipped: a rank that has only padding must still join the reduction.
                weights = torch.from_numpy(batch.valid).to(self.device) / training.batch_size
                optimizer.zero_grad()
                torch.autograd.backward(losses @ weights)
                optimizer.step()
                trained += int(batch.valid.sum())

        with torch.no_grad():
            for batch in self.make_loader(folder, "t10k"):
                is_right = model(batch["image"]).argmax(1) == batch["label"]
                tested += int(batch.valid.sum())
                correct += int(is_right.cpu().numpy()[batch.valid].sum())
        dist.destroy_process_group()
        return trained, tested, correct


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--workers", type=int, help="by default one for each GPU, or else two")
    parser.add_argument("--address", default="local", help="of a cluster, or a new local instance")
    arguments = parser.parse_args()

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(arguments.address, include_dashboard=False)
    gpus = int(ray.cluster_resources().get("GPU", 0))
    world = arguments.workers or gpus or 2
    # Ray would wait for ever for the workers that it cannot place.
    room = gpus or int(ray.cluster_resources()["CPU"])
    if not 0 < world <= room:
        parser.error(f"--workers must be from 1 to {room} on this cluster, not {world}")

    actor = ray.remote(Worker).options(num_cpus=1, num_gpus=1 if gpus else 0)
    workers = [actor.remote(rank, world) for rank in range(world)]
    rendezvous = ray.get(workers[0].find_rendezvous.remote())
    folder = arguments.data.absolute()
    jobs = [worker.train.remote(rendezvous, folder, arguments.epochs) for worker in workers]
    trained, tested, correct = zip(*ray.get(jobs), strict=True)
    for rank, count in enumerate(trained):
        print(f"worker {rank} trained on {count} samples")
    print(f"validation: {sum(correct)} of {sum(tested)} correct")


if __name__ == "__main__":
    main()

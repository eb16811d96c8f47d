#!/usr/bin/env bash
# The long checks, on simulated GPUs. `./run stress` installs what they need, and then runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly concurrent_tests=(
    tests/python/test_{cache,cache_commands,churn,eviction,gpu_indexing,pressure,processes}.py
    tests/python/test_{publish,restart,several_gpus,unpacking}.py
)

# Builds a preset, and has the tests use its daemon and its driver.
use() {
    cmake --preset "$1" -DGPUFEED_CUDA=ON --log-level=WARNING >/dev/null
    cmake --build --preset "$1"
    export GPUFEED_TEST_DAEMON=$PWD/build/$1/bin/gpufeed
    export GPUFEED_SIMULATED_GPUS=2 LD_LIBRARY_PATH=$PWD/build/$1/tests/simulated_cuda
}

run_pytest() {
    pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal "$@"
}

failures() {
    use sanitize
    GPUFEED_TEST_STRIDE=1 run_pytest tests/python/test_failures.py
}

threads() {
    use threads
    # A daemon that a test kills has no exit status in which to report a race.
    export TSAN_OPTIONS=halt_on_error=1
    ctest --preset threads --parallel "$(nproc)"
    # That test kills faster than this daemon makes a batch, so its loader rightly gives up.
    run_pytest "${concurrent_tests[@]}" -k 'not test_many_kills'
}

# An input that fails is left in build/fuzz. Give it to fuzz_protocol to play it with the log.
fuzz() {
    use fuzz
    mkdir -p build/fuzz/corpus
    build/fuzz/tests/fuzz/fuzz_protocol -max_total_time=600 -timeout=30 -close_fd_mask=2 \
        -max_len=1500 -entropic_scale_per_exec_time=1 \
        -verbosity=0 -print_final_stats=1 -artifact_prefix=build/fuzz/ \
        build/fuzz/corpus build/fuzz/tests/fuzz/seeds
}

case ${1:-all} in
failures | threads | fuzz) "$1" ;;
all)
    failures
    threads
    fuzz
    ;;
*)
    echo "usage: ./run stress [failures | threads | fuzz]" >&2
    exit 2
    ;;
esac

#!/usr/bin/env bash
# The long checks, on simulated GPUs. `./run stress` installs what they need, and then runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly concurrent_tests=(
    tests/python/test_{cache,cache_commands,churn,eviction,gpu_indexing,pressure,processes}.py
    tests/python/test_{bands,padding,publish,restart,several_files,several_gpus,tokens}.py
    tests/python/test_{unpacking,webdataset}.py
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
fuzz_protocol() {
    use fuzz
    mkdir -p build/fuzz/corpus
    build/fuzz/tests/fuzz/fuzz_protocol -max_total_time="$1" -timeout=30 -close_fd_mask=2 \
        -max_len=1500 -entropic_scale_per_exec_time=1 \
        -verbosity=0 -print_final_stats=1 -artifact_prefix=build/fuzz/ \
        build/fuzz/corpus build/fuzz/tests/fuzz/seeds
}

# An input that fails is left in build/fuzz-files, under a name that begins with its target's. To
# play it, give it to fuzz_files with that target in GPUFEED_FUZZ_TARGET.
fuzz_target() {
    local seconds=$1 target=$2 work=build/fuzz-files
    local log=$work/$target.log seeds=$work/seeds/$target corpus=$work/corpus/$target
    local fuzzer=("$work/tests/fuzz/fuzz_files" -timeout=30 -artifact_prefix="$work/$target-")
    export GPUFEED_FUZZ_TARGET=$target
    mkdir -p "$corpus"
    if ! GPUFEED_FUZZ_SOUND=1 "${fuzzer[@]}" "$seeds"/* 2>"$log" ||
        ! "${fuzzer[@]}" -max_total_time="$seconds" -max_len=16384 \
            -entropic_scale_per_exec_time=1 "$corpus" "$seeds" 2>"$log"; then
        printf '%s failed; the end of %s:\n%s\n' "$target" "$log" "$(tail -n 80 "$log")" >&2
        return 1
    fi
    echo "$target: $(grep DONE "$log")"
}

# Runs the given targets, or all, one on each core.
fuzz_files() {
    cmake --preset fuzz-files --log-level=WARNING >/dev/null
    cmake --build --preset fuzz-files
    rm -rf build/fuzz-files/seeds
    python tests/fuzz/seed_files.py build/fuzz-files/seeds "${@:2}"
    export -f fuzz_target
    basename --multiple build/fuzz-files/seeds/* |
        xargs -n 1 -P "$(nproc)" bash -c 'fuzz_target "$@"' fuzz "$1"
}

fuzz() {
    local seconds=${1:-600}
    case ${2:-all} in
    all)
        fuzz_files "$seconds"
        fuzz_protocol "$seconds"
        ;;
    protocol) fuzz_protocol "$seconds" ;;
    files) fuzz_files "$seconds" ;;
    *) fuzz_files "$@" ;;
    esac
}

case ${1:-all} in
failures | threads) "$1" ;;
fuzz) fuzz "${@:2}" ;;
all)
    failures
    threads
    fuzz
    ;;
*)
    echo "usage: ./run stress [failures | threads | fuzz [SECONDS [protocol | files | TARGET...]]]" >&2
    exit 2
    ;;
esac

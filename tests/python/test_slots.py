"""A batch never changes while it is referenced, and slots that are dropped are used again."""

import concurrent.futures
import gc
import itertools
import random
import weakref

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, noise, pillow_pixels, save_jpeg, scene

ARRAYS = {"image": noise((64, 128, 128)), "label": np.arange(64)}


@pytest.fixture
def dataset(publish, device):
    return publish(ARRAYS, device=device)


@pytest.fixture
def confined(start_daemon, device):
    """The dataset, in a daemon that lets a field's slots grow to 16 MiB."""
    start_daemon("--host-memory", "64MiB", "--device-memory", "64MiB")
    return gpufeed.publish("confined", ARRAYS, device=device)


def endless(loader):
    return itertools.chain.from_iterable(itertools.repeat(loader))


def skip(batches, count):
    for _ in range(count):
        next(batches)


def assert_intact(batch):
    for name, array in batch.items():
        assert_same(array.numpy(), ARRAYS[name][batch.indices], name)


def test_held_batches_stay_while_many_more_pass(dataset):
    draw = random.Random(0)
    held = {}
    for batch in itertools.islice(endless(dataset.loader(4, prefetch=3)), 600):
        assert_intact(batch)
        place = min(draw.randrange(40), draw.randrange(40))
        assert_intact(held.get(place, batch))
        held[place] = batch
    for batch in held.values():
        assert_intact(batch)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_slice_of_a_frameworks_array_holds_the_slot(dataset, framework):
    batches = endless(dataset.loader(4, shuffle=False, framework=framework, device="cpu"))
    row = next(batches)["image"][2, 5:]
    gc.collect()
    next(batches)
    for _ in range(200):
        next(batches)["image"][:] = 0
    assert_same(np.asarray(row), ARRAYS["image"][2, 5:])


def test_a_capsule_that_nobody_takes_gives_its_slot_back(confined):
    for batch in itertools.islice(endless(confined.loader(32)), 100):
        batch["image"].__dlpack__()
        batch["image"].__dlpack__(max_version=(1, 0))
    assert_intact(batch)


def test_kept_labels_do_not_pin_the_images(confined):
    batches = itertools.islice(endless(confined.loader(32)), 300)
    kept = [(batch["label"], batch.indices) for batch in batches]
    assert len(kept) == 300
    for labels, indices in kept:
        assert_same(labels.numpy(), indices)


def test_keeping_everything_is_an_error_that_loses_nothing(confined):
    loader = confined.loader(1)
    expected = [batch.indices[0] for batch in itertools.islice(endless(confined.loader(1)), 1200)]
    kept = []
    epochs = (iter(loader) for _ in range(100))
    with pytest.raises(gpufeed.HeldError) as caught:  # noqa: PT012
        for batches in epochs:
            kept.extend(batches)
    assert_says(caught, "'image'", f"{len(kept)} of its batches are still referenced", "copy")
    assert 500 <= len(kept) <= 1024
    for batch in kept[::50]:
        assert_intact(batch)

    with pytest.raises(gpufeed.HeldError):
        next(batches)
    count = len(kept)
    kept.clear()
    following = itertools.islice(itertools.chain(batches, endless(loader)), 100)
    assert [batch.indices[0] for batch in following] == expected[count : count + 100]


def test_batches_in_reference_cycles_do_not_count_as_kept(confined):
    gc.disable()
    try:
        for batch in itertools.islice(endless(confined.loader(32)), 100):
            cycle = [batch]
            cycle.append(cycle)
    finally:
        gc.enable()
    assert_intact(batch)


@pytest.mark.parametrize("prefetch", [None, 1, 7])
def test_the_ring_grows_only_with_the_window_in_steady_use(dataset, prefetch):
    """A client as fast as this one may have its window widened, unless it has chosen one."""
    loader = dataset.loader(16, prefetch=prefetch)
    batches = endless(loader)
    skip(batches, 1)
    first = loader.stats()
    for batch in itertools.islice(batches, 500):
        assert len(batch["label"]) == 16
    last = loader.stats()
    if prefetch or dataset.device == "cpu":
        assert last["prefetch"] == first["prefetch"]
    if last["prefetch"] == first["prefetch"]:
        assert last["segments"] == first["segments"]
    rounding = len(last["segments"]) * (2 << 20)
    assert last["slot_bytes"] <= (last["prefetch"] + 2) * ARRAYS["image"][:16].nbytes + rounding


@pytest.mark.parametrize(
    "look", [lambda loader: next(iter(loader)), lambda loader: loader.peek()], ids=["next", "peek"]
)
def test_looking_at_one_batch_again_and_again_leaks_no_slots(dataset, look):
    loader = dataset.loader(16)
    look(loader)
    first = loader.stats()["slot_bytes"]
    for _ in range(200):
        assert_intact(look(loader))
    assert loader.stats()["slot_bytes"] <= 2 * first


def test_images_of_many_sizes_share_a_bounded_ring(tmp_path, start_daemon, device):
    start_daemon("--host-memory", "64MiB", "--device-memory", "64MiB")
    sides = range(8, 300, 17)
    paths = [save_jpeg(tmp_path / f"{side}.jpg", scene(side, side + 9)) for side in sides]
    images = [pillow_pixels(path) for path in paths]
    for batch in itertools.islice(endless(gpufeed.open(paths, device=device).loader(1)), 150):
        assert_same(batch["image"].numpy()[0], images[batch.indices[0]])


def test_batches_may_be_dropped_on_other_threads(dataset):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        batches = itertools.islice(endless(dataset.loader(2)), 400)
        assert len(list(pool.map(assert_intact, batches))) == 400


def test_loaders_run_side_by_side_on_threads(dataset):
    def run(seed):
        for batch in itertools.islice(endless(dataset.loader(3, seed=seed)), 100):
            assert_intact(batch)
        return seed

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [0, 1, 2, 3]


def test_batches_outlive_their_loader(dataset):
    with dataset.loader(8) as loader:
        kept = list(loader)
    del loader
    gc.collect()
    skip(endless(dataset.loader(8, seed=1)), 50)
    for batch in kept:
        assert_intact(batch)


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_batches_outlive_the_daemon(start_daemon, device, end):
    daemon = start_daemon()
    loader = gpufeed.publish("mortal", ARRAYS, device=device).loader(8)
    kept = list(loader)
    daemon.kill() if end == "kill" else daemon.process.terminate()
    daemon.process.wait()
    with pytest.raises(gpufeed.DaemonError, match="has gone away"):
        skip(endless(loader), 10_000)
    loader.close()
    for batch in kept:
        assert_intact(batch)


def test_a_loader_keeps_its_stream_alive(publish):
    class Stream:
        ptr = 1

    stream = Stream()
    alive = weakref.ref(stream)
    loader = publish({"data": np.arange(4)}, device="cpu").loader(2, stream=stream).map(dict)
    del stream
    assert alive() is not None
    del loader
    assert alive() is None

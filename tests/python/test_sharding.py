"""Ranks share one order: at any world size, with any sampling, and across a checkpoint."""

import itertools
import json

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import assert_same, assert_says, noise, save_scenes

pytestmark = pytest.mark.filterwarnings("ignore:skipped a bad sample")

LENGTH = 29
BAD = [4, 17, 28]
GOOD = [row for row in range(LENGTH) if row not in BAD]
AUGMENT = {"image": [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]}

# Each is a subset and a loader's options. No epoch is a whole number of global batches.
SAMPLINGS = {
    "list": (GOOD, {}),
    "unshuffled": (GOOD, {"shuffle": False}),
    "range": (range(27, 0, -2), {"on_error": "skip"}),
    "drop_last": (GOOD, {"drop_last": True}),
    "weights": (GOOD, {"weights": np.arange(len(GOOD)) % 5}),
    "short": (GOOD, {"num_samples": 17}),
    "long": (GOOD[:9], {"num_samples": 31}),
    "skip": (range(LENGTH), {"on_error": "skip"}),
    "all": (range(3, LENGTH), {"weights": "balanced", "num_samples": 40, "on_error": "skip"}),
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    paths = save_scenes(tmp_path_factory.mktemp("pictures"), LENGTH, 24, 32)
    for row in BAD:
        paths[row].write_bytes(b"")
    return paths


@pytest.fixture(params=SAMPLINGS)
def make_ranks(request, paths, device):
    """Makes every rank's loader, for a world and a global batch."""
    rows, options = SAMPLINGS[request.param]
    source = {"image": paths, "label": np.arange(LENGTH) // 20}
    subset = gpufeed.open(source, device=device).subset(rows)
    return lambda world, batch_size: ranks_of(
        subset, world, batch_size // world, seed=9, transforms=AUGMENT, **options
    )


def ranks_of(dataset, world, batch_size, **options):
    return [dataset.loader(batch_size, shard=(rank, world), **options) for rank in range(world)]


def valid_rows(batch):
    pixels = [image.tobytes() for image in batch["image"].numpy()]
    rows = zip(batch.indices.tolist(), batch["label"].numpy().tolist(), pixels, strict=True)
    return list(itertools.compress(rows, batch.valid))


def steps(loaders):
    """The valid rows of each global batch of an epoch. All ranks must make every step alike."""
    for step in zip(*loaders, strict=True):
        assert len({batch["image"].shape for batch in step}) == 1
        yield [row for batch in step for row in valid_rows(batch)]


def flat(steps):
    return [row for step in steps for row in step]


def valid_indices(loaders):
    return [index for loader in loaders for batch in loader for index in batch.indices[batch.valid]]


def test_a_step_has_the_same_valid_rows_at_any_world_size(make_ranks):
    alone = make_ranks(1, 12)
    expected = [list(steps(alone)), list(steps(alone))]
    assert expected[0] != expected[1]
    for world in (2, 4):
        loaders = make_ranks(world, 12)
        assert {len(loader) for loader in loaders} == {len(expected[0])}
        assert [list(steps(loaders)), list(steps(loaders))] == expected


def test_any_ranks_state_resumes_at_the_exact_sample_in_another_world(make_ranks):
    alone = make_ranks(1, 6)
    expected = [list(steps(alone)) for _ in range(3)]
    savers = make_ranks(2, 6)
    list(steps(savers))
    assert next(steps(savers)) == expected[1][0]
    assert savers[0].state_dict() == savers[1].state_dict()

    loaders = make_ranks(3, 6)
    for loader in loaders:
        loader.load_state_dict(json.loads(json.dumps(savers[1].state_dict())))
    assert [list(steps(loaders)), list(steps(loaders))] == [expected[1][1:], expected[2]]


@pytest.mark.parametrize("make_ranks", ["weights", "long", "all"], indirect=True)
def test_a_state_resumes_at_the_exact_sample_with_another_global_batch(make_ranks):
    (saver,) = make_ranks(1, 7)
    batches = steps([saver])
    list(itertools.islice(batches, 2))
    loaders = make_ranks(2, 10)
    for loader in loaders:
        loader.load_state_dict(saver.state_dict())
    assert flat(steps(loaders)) == flat(batches)


def test_rows_50_to_59_on_two_ranks_are_together_exactly_those(publish, device):
    subset = publish({"data": np.arange(100)}, device=device).subset(range(50, 60))
    loaders = ranks_of(subset, 2, 4)
    for _ in range(2):
        assert sorted(valid_indices(loaders)) == list(range(50, 60))


def test_fewer_files_than_ranks_give_every_rank_a_step(paths, device):
    loaders = ranks_of(gpufeed.open(paths[:2], device=device), 5, 1)
    assert [len(list(loader)) for loader in loaders] == [1] * 5
    assert sorted(valid_indices(loaders)) == [0, 1]


def test_each_good_sample_is_valid_once_and_each_bad_one_counted_once(paths, device):
    loaders = ranks_of(gpufeed.open(paths, device=device), 4, 7, on_error="skip")
    assert sorted(valid_indices(loaders)) == GOOD
    assert sum(loader.stats()["skipped"] for loader in loaders) == len(BAD)


def test_ranks_with_a_daemon_each_agree(paths, start_daemon):
    def loader(**options):
        dataset = gpufeed.open(paths, device="cpu").split([0.8, 0.2], seed=2)[0]
        return dataset.loader(on_error="skip", **options)

    alone = loader(batch_size=8)
    loaders = []
    for rank in range(2):
        start_daemon()
        loaders.append(loader(batch_size=4, shard=(rank, 2)))
        loaders[-1].load_state_dict(alone.state_dict())
    together = itertools.chain(*zip(*loaders, strict=True))
    assert valid_indices([together]) == valid_indices([alone])


@pytest.mark.parametrize(
    ("shard", "phrase"),
    [((-1, 2), "rank of shard must be at least 0"), ("auto", "must be at most 3, not 4")],
    ids=["negative", "environment"],
)
def test_a_rank_outside_the_world_is_refused(paths, monkeypatch, shard, phrase):
    monkeypatch.setenv("RANK", "4")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(gpufeed.ArgumentError, match=phrase):
        gpufeed.open(paths, device="cpu").loader(2, shard=shard)


# ---- Which states fit ----


def test_a_state_of_one_sampling_is_refused_by_every_other(publish):
    dataset = publish({"data": np.arange(12)}, device="cpu")
    loaders = [
        dataset.loader(2),
        dataset.loader(2, num_samples=6),
        dataset.loader(2, num_samples=8),
        dataset.loader(2, weights=np.ones(12)),
        dataset.loader(2, weights=[*np.ones(11), 2]),
        dataset.subset(range(6)).loader(2),
        dataset.subset(range(6)).loader(2, weights=np.ones(6)),
        dataset.subset(range(6, 12)).loader(2),
        dataset.subset(range(0, 12, 2)).loader(2),
        dataset.subset(slice(None, None, -1)).loader(2),
        dataset.subset([0, 1, 5]).loader(2),
        dataset.subset([1, 0, 5]).loader(2),
    ]
    for saver, loader in itertools.permutations(loaders, 2):
        with pytest.raises(gpufeed.ArgumentError) as caught:
            loader.load_state_dict({**saver.state_dict(), "epoch": 3})
        assert_says(caught, "subset, weights or num_samples differ")
        assert loader.state_dict()["epoch"] == 0


def test_a_state_of_other_content_of_the_same_shape_is_refused(publish):
    one, other = (publish({"data": noise(12, seed=seed)}, device="cpu") for seed in (0, 1))
    with pytest.raises(gpufeed.ArgumentError, match="its files or fields are others"):
        other.subset([3, 1]).loader(2).load_state_dict(one.subset([3, 1]).loader(2).state_dict())


def test_a_state_fits_the_same_rows_however_they_were_chosen(publish):
    dataset = publish({"data": np.arange(12)}, device="cpu")
    state = dataset.subset(range(2, 9, 3)).loader(2).state_dict()
    for rows in [[2, 5, 8], slice(2, 11, 3), np.isin(np.arange(12), [2, 5, 8])]:
        assert dataset.subset(rows).loader(2).state_dict() == state
    assert dataset.subset(np.arange(12)).loader(2).state_dict() == dataset.loader(2).state_dict()


def test_a_state_fits_num_samples_that_only_spells_out_the_default(publish):
    dataset = publish({"data": np.arange(12)}, device="cpu")
    saver, loader = dataset.loader(4), dataset.loader(4, num_samples=12)
    batches = iter(saver)
    next(batches)
    loader.load_state_dict(saver.state_dict())
    assert_same(np.array(valid_indices([loader])), valid_indices([batches]))


def test_a_run_that_a_bad_sample_ended_resumes_with_skip(paths):
    dataset = gpufeed.open(paths, device="cpu")
    saver = dataset.loader(2, shuffle=False)
    with pytest.raises(gpufeed.DataError):
        list(saver)
    loader = dataset.loader(2, shuffle=False, on_error="skip")
    loader.load_state_dict(saver.state_dict())
    assert valid_indices([loader]) == [row for row in GOOD if row >= 6]

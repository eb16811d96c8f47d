"""Which samples a loader hands over, and how loops use up epochs."""

import itertools
import json
import warnings

import numpy as np
import pytest

import gpufeed
from support import assert_same, epoch


@pytest.fixture
def numbers(publish, device):
    """Makes a dataset whose samples are their own indices."""
    return lambda length: publish({"number": np.arange(length)}, device=device)


@pytest.fixture
def dataset(numbers):
    return numbers(30)


@pytest.fixture
def orders(dataset):
    """The first epochs of the default seed, from a loader that is used plainly."""
    loader = dataset.loader(4)
    return [order(loader) for _ in range(4)]


def order(batches):
    return [number for batch in batches for number in values(batch)]


def values(batch):
    return batch["number"].numpy().tolist()


def take(batches, count):
    return order(itertools.islice(batches, count))


@pytest.mark.parametrize("length", [1, 2, 3, 16, 17, 1000, 65_537])
def test_each_epoch_holds_each_sample_once(numbers, length):
    loader = numbers(length).loader(max(length // 7, 1))
    for _ in range(3):
        assert_same(np.sort(epoch(loader, "number")), np.arange(length))


def test_each_loop_has_a_new_order(orders):
    assert len({tuple(one) for one in [*orders, range(30)]}) == 5


def test_without_shuffle_every_epoch_is_in_stored_order(dataset):
    loader = dataset.loader(4, shuffle=False)
    assert order(loader) == order(loader) == list(range(30))


def test_the_next_seed_does_not_repeat_the_next_epoch(dataset, orders):
    for seed in [1, 2, -1, 2**64 - 1]:
        assert order(dataset.loader(4, seed=seed)) not in orders


def test_the_shuffle_is_global(numbers):
    shuffled = epoch(numbers(10_000).loader(1000), "number")
    assert len(set(shuffled[:100] // 1000)) == 10
    assert abs(np.corrcoef(shuffled, np.arange(10_000))[0, 1]) < 0.04
    assert abs(np.corrcoef(shuffled[1:], shuffled[:-1])[0, 1]) < 0.04


def test_all_orders_of_a_few_samples_are_about_as_likely(numbers):
    loader = numbers(4).loader(4, device="cpu")
    _, counts = np.unique([order(loader) for _ in range(1200)], axis=0, return_counts=True)
    assert len(counts) == 24
    # A fair shuffle passes this bound on chi-squared 9,999 times in 10,000.
    assert ((counts - 50) ** 2 / 50).sum() < 57.1


@pytest.mark.parametrize(
    ("batch_size", "options", "sizes"),
    [
        (8, {}, [8, 8, 8, 6]),
        (8, {"drop_last": True}, [8, 8, 8]),
        (8, {"pad_last": True}, [8, 8, 8, 8]),
        (10, {"drop_last": True}, [10, 10, 10]),
        (10, {"pad_last": True}, [10, 10, 10]),
        (10**12, {}, [30]),
        (100, {"pad_last": True}, [100]),
    ],
    ids=str,
)
def test_len_counts_the_batches_that_come(dataset, batch_size, options, sizes):
    loader = dataset.loader(batch_size, **options)
    assert (len(loader), loader.batch_size, loader.dataset) == (len(sizes), batch_size, dataset)
    for _ in range(2):
        assert [len(batch["number"]) for batch in loader] == sizes


def test_drop_last_drops_the_end_of_each_order(dataset, orders):
    loader = dataset.loader(8, drop_last=True)
    assert [order(loader) for _ in orders] == [one[:24] for one in orders]


def test_padding_is_real_samples_marked_invalid(numbers):
    (batch,) = numbers(3).loader(8, pad_last=True)
    assert_same(batch.valid, np.arange(8) < 3)
    assert_same(batch.indices, [*values(batch)[:3], -1, -1, -1, -1, -1])
    assert set(values(batch)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("length", "world", "batch_size"), [(9, 2, 4), (5, 2, 4), (16, 2, 4), (1, 3, 2), (31, 4, 3)]
)
def test_ranks_make_equal_steps_and_cover_each_sample_once(numbers, length, world, batch_size):
    dataset = numbers(length)
    loaders = [dataset.loader(batch_size, shard=(rank, world)) for rank in range(world)]
    alone = dataset.loader(batch_size)
    for _ in range(2):
        steps = list(zip(*loaders, strict=True))
        assert len(steps) == len(loaders[0]) == -(-length // (world * batch_size))
        assert all(len({len(batch["number"]) for batch in step}) == 1 for step in steps)
        assert all(len(step[0]["number"]) for step in steps)
        valid = [batch["number"].numpy()[batch.valid] for step in steps for batch in step]
        assert np.concatenate(valid).tolist() == order(alone)


def test_drop_last_drops_the_incomplete_global_batch(dataset, orders):
    loaders = [dataset.loader(4, shard=(rank, 3), drop_last=True) for rank in range(3)]
    assert order(itertools.chain(*zip(*loaders, strict=True))) == orders[0][:24]


@pytest.mark.parametrize(
    ("variables", "shard"),
    [
        ({}, (0, 1)),
        ({"RANK": "1", "WORLD_SIZE": "3"}, (1, 3)),
        ({"SLURM_PROCID": "2", "SLURM_NTASKS": "5"}, (2, 5)),
        ({"RANK": "1", "WORLD_SIZE": "3", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, (1, 3)),
    ],
    ids=["none", "torchrun", "slurm", "torchrun-under-slurm"],
)
def test_an_automatic_shard_comes_from_the_environment(dataset, monkeypatch, variables, shard):
    for name in ["RANK", "WORLD_SIZE", "SLURM_PROCID", "SLURM_NTASKS"]:
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert order(dataset.loader(2, shard="auto")) == order(dataset.loader(2, shard=shard))


def test_an_iterator_claims_nothing_before_its_first_batch(dataset, orders):
    loader = dataset.loader(4)
    unused = iter(loader)
    assert order(loader) == orders[0]
    assert order(unused) == orders[1]


def test_a_new_iterator_ends_the_earlier(dataset, orders):
    loader = dataset.loader(4)
    earlier, later = iter(loader), iter(loader)
    assert take(earlier, 2) == orders[0][:8]
    assert take(later, 1) == orders[1][:4]
    assert order(earlier) == []
    assert order(later) == orders[1][4:]


def test_a_finished_iterator_stays_finished(dataset, orders):
    loader = dataset.loader(4)
    batches = iter(loader)
    assert [order(batches), order(batches), order(loader)] == [orders[0], [], orders[1]]


def test_abandoning_an_epoch_uses_it_up(dataset, orders):
    loader = dataset.loader(4)
    assert [values(next(iter(loader))) for _ in range(3)] == [one[:4] for one in orders[:3]]
    assert order(loader) == orders[3]


def test_stopping_at_the_last_batch_uses_up_one_epoch(dataset, orders):
    loader = dataset.loader(4)
    assert [take(loader, len(loader)) for _ in orders] == orders


def test_abandoning_a_sharded_epoch_warns(dataset):
    loader = dataset.loader(4, shard=(0, 2))
    take(loader, 1)
    with pytest.warns(UserWarning, match="epoch 0 was left unfinished.*set_epoch") as caught:
        next(iter(loader))
    assert caught[0].filename == __file__


def test_set_epoch_silences_that_warning(dataset, orders):
    loader = dataset.loader(4, shard=(0, 2))
    take(loader, 1)
    loader.set_epoch(1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert take(loader, 1) == orders[1][:4]


def test_set_epoch_goes_anywhere(dataset, orders):
    loader = dataset.loader(4)
    for number in [3, 0, 0, 1, 2, 2]:
        loader.set_epoch(number)
        assert order(loader) == orders[number]


def test_set_epoch_starts_an_abandoned_epoch_again(dataset, orders):
    loader = dataset.loader(4)
    batches = iter(loader)
    take(batches, 2)
    loader.set_epoch(0)
    assert order(batches) == []
    assert order(loader) == orders[0]


def test_peek_uses_nothing_up(dataset, orders):
    loader = dataset.loader(4)
    assert values(loader.peek()) == values(loader.peek()) == orders[0][:4]
    for batch in loader:
        following = (orders[0] + orders[1])[orders[0].index(values(batch)[-1]) + 1 :]
        assert values(loader.peek())[0] == following[0]
    assert order(loader) == orders[1]


def test_peek_after_an_abandoned_epoch_shows_the_next(dataset, orders):
    loader = dataset.loader(4)
    next(iter(loader))
    assert values(loader.peek()) == orders[1][:4]
    assert order(loader) == orders[1]


@pytest.mark.parametrize("batches", [0, 1, 5, 7])
def test_a_state_goes_on_after_the_last_batch_handed_over(dataset, orders, batches):
    loader = dataset.loader(4)
    order(loader)
    take(loader, batches)
    resumed = dataset.loader(4)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert [order(resumed), order(resumed)] == [orders[1][4 * batches :], orders[2]]


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_state_after_the_last_batch_starts_the_next_epoch(dataset, orders, drop_last):
    loader = dataset.loader(4, drop_last=drop_last)
    take(loader, len(loader))
    resumed = dataset.loader(4)
    resumed.load_state_dict(loader.state_dict())
    assert order(resumed) == orders[1]


def test_a_state_serves_other_batch_and_world_sizes(dataset, orders):
    saver = dataset.loader(2, shard=(1, 2))
    take(saver, 2)
    loaders = [dataset.loader(3, shard=(rank, 3)) for rank in range(3)]
    for loader in loaders:
        loader.load_state_dict(saver.state_dict())
    batches = itertools.chain(*zip(*loaders, strict=True))
    assert [index for batch in batches for index in batch.indices[batch.valid]] == orders[0][8:]


def test_a_state_too_late_for_a_whole_batch_starts_the_next_epoch(dataset, orders):
    saver = dataset.loader(4)
    take(saver, 7)
    loader = dataset.loader(10, drop_last=True)
    loader.load_state_dict(saver.state_dict())
    assert [order(loader), order(loader)] == orders[1:3]


def test_set_epoch_keeps_a_restored_place_within_that_epoch(dataset, orders):
    loader = dataset.loader(4)
    take(loader, 3)
    state = loader.state_dict()
    for number, expected in [(0, orders[0][12:]), (2, orders[2])]:
        loader.load_state_dict(state)
        loader.set_epoch(number)
        assert order(loader) == expected


@pytest.mark.parametrize("rows", [10, 100_000])
def test_a_state_tells_files_of_one_shape_apart(tmp_path, rows):
    for name, seed in [("fold", 0), ("copy", 0), ("other", 1)]:
        np.save(tmp_path / name, np.random.default_rng(seed).random(rows))
    fold, copy, other = (
        gpufeed.open(tmp_path / f"{name}.npy", device="cpu").loader(2)
        for name in ["fold", "copy", "other"]
    )
    copy.load_state_dict(fold.state_dict())
    with pytest.raises(gpufeed.ArgumentError, match="saved with data"):
        other.load_state_dict(fold.state_dict())


def test_a_state_for_other_data_or_another_order_is_refused(dataset, numbers):
    state = dataset.loader(4).state_dict()
    for loader, cause in [
        (numbers(31).loader(4), "data"),
        (dataset.loader(4, seed=1), "seed"),
        (dataset.loader(4, shuffle=False), "shuffle"),
    ]:
        with pytest.raises(ValueError, match=f"saved with {cause}"):
            loader.load_state_dict(state)


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"epoch": -1}, {"samples": 30}, {"epoch": None}]
)
def test_a_damaged_state_is_refused_and_moves_nothing(dataset, orders, change):
    loader = dataset.loader(4)
    with pytest.raises(ValueError, match=next(iter(change))):
        loader.load_state_dict({**loader.state_dict(), **change})
    assert order(loader) == orders[0]


def test_map_gives_a_new_loader_and_leaves_the_old(dataset, orders):
    loader = dataset.loader(4)
    sums = loader.map(values).map(sum)
    assert len(sums) == len(loader)
    assert sums.peek() == sum(orders[0][:4])
    assert list(sums) == [sum(orders[0][first : first + 4]) for first in range(0, 30, 4)]
    assert order(loader) == orders[0]


def test_a_loader_mapped_after_a_look_at_one_batch_has_a_whole_epoch(dataset, orders):
    loader = dataset.loader(4)
    next(iter(loader))
    assert order(loader.map(dict)) == orders[1]


def test_a_chosen_epoch_of_which_drop_last_leaves_nothing_is_empty(publish):
    dataset = publish({"data": np.arange(100)}, device="cpu")
    loader = dataset.loader(32, drop_last=True)
    loader.load_state_dict({**loader.state_dict(), "samples": 96})
    loader.set_epoch(0)
    assert list(loader) == []
    assert (loader.state_dict()["epoch"], len(list(loader))) == (1, 3)

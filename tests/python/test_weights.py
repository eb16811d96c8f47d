"""Drawing samples by weight, and epochs of another length than the data."""

import pickle

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, epoch, save_scenes, wait_until

DRAWS = 20_000
LABELS = np.array([5, 5, 5, 5, 5, 5, -2, -2, -2, 900])
IMPORTANCE = np.float32([0, 1, 2, 0, 0, 8, 0.5, 4, 3, 0])


@pytest.fixture
def dataset(publish):
    return publish({"row": np.arange(10), "label": LABELS, "importance": IMPORTANCE}, device="cpu")


def draws(dataset, weights, count=DRAWS, **options):
    loader = dataset.loader(5000, weights=weights, num_samples=count, **options)
    batches = list(loader)
    rows = np.concatenate([batch.indices for batch in batches])
    assert_same(epoch(batches, "row"), rows)
    assert len(rows) == count
    return rows


def assert_drawn_by(rows, weights):
    """Pearson's statistic is within four deviations of chance, on Wilson and Hilferty's scale."""
    weights = np.asarray(weights, np.float64)
    counts = np.bincount(rows, minlength=len(weights))
    assert not counts[weights == 0].any()
    expected = len(rows) * weights[weights > 0] / weights.sum()
    statistic = ((counts[weights > 0] - expected) ** 2 / expected).sum()
    freedom = len(expected) - 1
    variance = 2 / (9 * freedom)
    assert abs(np.cbrt(statistic / freedom) - 1 + variance) < 4 * np.sqrt(variance), counts


@pytest.mark.parametrize("seed", [0, 1])
def test_samples_come_as_often_as_they_weigh_and_never_at_zero(dataset, device, seed):
    assert_drawn_by(draws(dataset, IMPORTANCE, seed=seed, device=device), IMPORTANCE)


def test_a_draw_tells_nothing_of_the_next_or_of_the_next_epoch(dataset):
    loader = dataset.loader(DRAWS, weights=IMPORTANCE, num_samples=DRAWS)
    first, second = epoch(loader, "row"), epoch(loader, "row")
    pairs = np.outer(IMPORTANCE, IMPORTANCE).ravel()
    assert_drawn_by(10 * first[::2] + first[1::2], pairs)
    assert_drawn_by(10 * first + second, pairs)


@pytest.mark.parametrize("row", [0, 4, 9])
def test_the_only_sample_with_a_weight_fills_the_epoch(dataset, row):
    assert epoch(dataset.loader(4, weights=np.arange(10) == row), "row").tolist() == [row] * 10


def test_weights_in_any_form_or_scale_draw_alike(dataset):
    expected = draws(dataset, IMPORTANCE, 500)
    exact = IMPORTANCE.astype(np.float64)
    forms = ["importance", dataset["importance"], exact.tolist(), (2 * exact).astype(">u2")]
    # The sum of the first overflows, and the others are subnormal.
    for weights in [*forms, exact * 2.0**1020, exact * 2.0**-1070]:
        assert_same(draws(dataset, weights, 500), expected)


def test_a_field_of_weights_is_read_from_any_device(publish, device):
    dataset = publish({"row": np.arange(10), "importance": IMPORTANCE}, device=device)
    assert_same(draws(dataset, "importance", 500), draws(dataset, IMPORTANCE, 500))


def test_balanced_makes_classes_equal_and_samples_equal_within_them(dataset):
    assert_drawn_by(draws(dataset, "balanced"), [1] * 6 + [2] * 3 + [6])


def test_balanced_takes_a_folders_classes_without_reading_images(tmp_path, daemon):
    save_scenes(tmp_path / "common", 4, 8, 8)
    save_scenes(tmp_path / "rare", 1, 8, 8)
    dataset = gpufeed.open(tmp_path, device="cpu")
    before = daemon.dataset(tmp_path)["bytes_read"]
    loader = dataset.loader(DRAWS, weights="balanced", num_samples=DRAWS, fields=["label"])
    assert_drawn_by(loader.peek().indices, [1, 1, 1, 1, 4])
    assert daemon.dataset(tmp_path)["bytes_read"] == before


def test_balanced_finds_the_one_field_of_whole_numbers(publish):
    dataset = publish({"x": IMPORTANCE, "kind": ["a"] * 8 + ["b"] * 2}, device="cpu")
    loader = dataset.loader(DRAWS, weights="balanced", num_samples=DRAWS)
    assert_drawn_by(loader.peek().indices, [1] * 8 + [4] * 2)


def test_balanced_does_not_guess_between_fields(publish):
    dataset = publish({"age": np.arange(10), "kind": LABELS}, device="cpu")
    with pytest.raises(gpufeed.ArgumentError, match="no one field is plainly the label"):
        dataset.loader(4, weights="balanced")


@pytest.mark.parametrize(
    ("rows", "weights", "expected"),
    [
        ([8, 1, 6], [1, 2, 5], {8: 1, 1: 2, 6: 5}),
        (range(9, 0, -4), [3, 0, 1], {9: 3, 1: 1}),
        ([2, 7, 2], [1, 1, 3], {2: 4, 7: 1}),
        ([7, 0, 1, 5], "importance", {7: 4, 1: 1, 5: 8}),
        ([0, 6, 7, 8], "balanced", {0: 3, 6: 1, 7: 1, 8: 1}),
    ],
    ids=["list", "range", "repeats", "field", "balanced"],
)
def test_weights_are_those_of_the_subset(dataset, rows, weights, expected):
    assert_drawn_by(
        draws(dataset.subset(rows), weights), [expected.get(row, 0) for row in range(10)]
    )


def test_a_pickled_loader_keeps_its_weights_and_length(dataset):
    loader = dataset.loader(8, weights=IMPORTANCE, num_samples=30)
    assert_same(epoch(pickle.loads(pickle.dumps(loader)), "row"), epoch(loader, "row"))


def test_tables_of_weights_count_against_the_budget_while_their_loader_lives(start_daemon, publish):
    daemon = start_daemon("--host-memory", "16MiB")
    dataset = publish({"data": np.zeros(3_000_000, np.uint8)}, device="cpu")

    def used():
        return daemon.status()["memory"]["host"]["used"]

    before = used()
    with pytest.raises(gpufeed.BudgetError, match="rows and weights"):
        dataset.loader(4, weights=np.ones(len(dataset)))
    with dataset.subset(range(500_000)).loader(4, weights=np.ones(500_000)):
        assert used() >= before + 8 * 500_000
    wait_until(lambda: used() == before, "the table is given back")


# ---- num_samples ----


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"num_samples": 1}, [1]),
        ({"num_samples": 7}, [4, 3]),
        ({"num_samples": 7, "pad_last": True}, [4, 4]),
        ({"num_samples": 14}, [4, 4, 4, 2]),
        ({"num_samples": 14, "drop_last": True}, [4, 4, 4]),
        ({"weights": "importance"}, [4, 4, 2]),
    ],
    ids=str,
)
def test_len_counts_the_batches_of_an_epoch_of_any_length(dataset, options, sizes):
    loader = dataset.loader(4, **options)
    assert len(loader) == len(sizes)
    for _ in range(2):
        assert [len(batch.indices) for batch in loader] == sizes


def test_a_short_epoch_is_the_start_of_each_whole_one(dataset):
    short, whole = dataset.loader(4, num_samples=6), dataset.loader(4)
    for _ in range(3):
        assert_same(epoch(short, "row"), epoch(whole, "row")[:6])


def test_a_long_epoch_goes_through_the_data_in_a_new_order_each_time(dataset, device):
    loader = dataset.loader(7, num_samples=35, device=device)
    epochs = [epoch(loader, "row").tolist() for _ in range(2)]
    passes = [tuple(rows[first : first + 10]) for rows in epochs for first in (0, 10, 20)]
    assert all(sorted(rows) == list(range(10)) for rows in passes)
    assert len(set(passes)) == 6
    assert all(len(set(rows[30:])) == 5 for rows in epochs)


def test_a_long_epoch_without_shuffle_cycles(dataset):
    (batch,) = dataset.subset([8, 1, 6]).loader(100, shuffle=False, num_samples=7)
    assert batch.indices.tolist() == [8, 1, 6, 8, 1, 6, 8]


def test_an_endless_epoch_can_be_resumed_anywhere(dataset):
    loader = dataset.loader(10, num_samples=10**15)
    loader.load_state_dict({**loader.state_dict(), "samples": 10**15 - 10})
    assert len(loader) == 10**14
    assert sorted(epoch(loader, "row")) == list(range(10))


def with_weight(value):
    return {"weights": [1, 1, 1, value, 1, 1, 1, 1, 1, 1]}


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (with_weight(-0.5), "weight 3 is -0.5"),
        (with_weight(float("nan")), "weight 3 is nan"),
        (with_weight(float("inf")), "weight 3 is inf"),
        (with_weight(None), "one number for each sample"),
        (with_weight(1j), "not complex128"),
        ({"weights": "label"}, "weight 6 is -2"),
        ({"weights": np.zeros(10)}, "all weights are 0"),
        ({"weights": []}, "shape (0,), for 10 samples"),
        ({"weights": [1, 2, 3]}, "shape (3,), for 10 samples"),
        ({"weights": np.ones((10, 2))}, "(10, 2)"),
        ({"weights": "balance"}, "not 'balance'"),
        ({"weights": "importance", "shuffle": False}, "need shuffle"),
        ({"num_samples": 0}, "num_samples must be at least 1"),
        ({"num_samples": 1e6}, "num_samples must be a whole number"),
        ({"num_samples": 2**64 - 1}, "num_samples is at most"),
        ({"num_samples": 3, "drop_last": True}, "drop_last leaves nothing of 3 samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights_and_lengths_are_refused(dataset, options, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(4, **options)
    assert_says(caught, phrase)


def test_labels_that_are_no_classes_and_masked_weights_are_refused(publish):
    dataset = publish({"label": np.linspace(0, 1, 10)}, device="cpu")
    with pytest.raises(gpufeed.ArgumentError, match="make no classes"):
        dataset.loader(2, weights="balanced")
    with pytest.raises(gpufeed.ArgumentError, match="masked"):
        dataset.loader(2, weights=np.ma.masked_less(np.arange(10), 3))

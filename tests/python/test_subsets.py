"""Subsets and splits: which samples they have, and that they are views of one cache."""

import pickle
import tracemalloc

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, epoch, noise, pillow_pixels, run_python, save_scenes

LENGTH = 60
ROWS = np.arange(LENGTH)
VALUES = noise((LENGTH, 3), "int32")

CHOICES = {
    "list": [41, 3, 59, 0, 17],
    "repeats": [7, 7, 2, 7],
    "one-row-repeated": [5, 5, 5],
    "longer-than-the-data": [*range(LENGTH), 4, 4],
    "evenly-falling-list": [20, 10, 0],
    "narrow-unsigned": np.uint8([9, 6, 3]),
    "one": [59],
    "mask": ROWS % 7 < 2,
    "range": range(50, 60),
    "falling-range": range(30, -1, -6),
    "slice": slice(5, None, 11),
    "slice-from-the-end": slice(-4, 1000),
    "reversed": slice(None, None, -1),
}


@pytest.fixture
def dataset(publish):
    return publish({"value": VALUES, "row": ROWS}, device="cpu")


def rows_of(dataset):
    return dataset["row"].numpy().tolist()


def indices(batches):
    return [index for batch in batches for index in batch.indices.tolist()]


@pytest.mark.parametrize("name", CHOICES)
def test_a_subset_serves_the_rows_that_numpy_picks(dataset, device, name):
    subset = dataset.subset(CHOICES[name])
    rows = ROWS[CHOICES[name]].tolist()
    assert len(subset) == len(rows)
    for shuffle, arranged in [(False, list), (True, sorted)]:
        batches = list(subset.loader(8, shuffle=shuffle, device=device))
        assert arranged(indices(batches)) == arranged(rows)
        assert_same(epoch(batches, "value"), VALUES[indices(batches)])


@pytest.mark.parametrize("name", CHOICES)
def test_samples_and_fields_are_counted_within_a_subset(dataset, name):
    subset = dataset.subset(CHOICES[name])
    expected = VALUES[CHOICES[name]]
    assert_same(subset["value"].numpy(), expected)
    assert_same(subset["value"][::-2].numpy(), expected[::-2])
    for place in (0, -1):
        assert_same(subset[place]["value"], expected[place])
    with pytest.raises(gpufeed.SampleIndexError, match=f"among {len(expected)}"):
        subset[len(expected)]


@pytest.mark.parametrize("outer", ["list", "mask", "falling-range", "slice", "reversed"])
def test_subsets_of_subsets_keep_the_indices_of_the_dataset_as_opened(dataset, outer):
    rows = ROWS[CHOICES[outer]]
    for inner in [[4, 0, 0, 3], rows % 2 == 0, range(3, 0, -2), slice(None, None, -2)]:
        nested = dataset.subset(CHOICES[outer]).subset(inner)
        assert indices(nested.loader(4, shuffle=False)) == rows[inner].tolist()


def test_a_subset_is_shuffled_as_a_dataset_of_its_length(dataset, publish):
    rows = np.array([41, 3, 59, 0, 17, 8, 30])
    places = indices(publish({"row": rows}, device="cpu").loader(4, seed=3))
    assert indices(dataset.subset(rows).loader(4, seed=3)) == rows[places].tolist()


def test_padding_comes_from_the_subset(dataset):
    (batch,) = dataset.subset([41, 3, 17]).loader(16, pad_last=True)
    assert set(batch["row"].numpy().tolist()) == {41, 3, 17}


def test_a_subset_does_not_follow_later_changes_to_its_list(dataset):
    rows = np.array([41, 3, 17])
    subset = dataset.subset(rows)
    rows[:] = 0
    assert rows_of(subset) == [41, 3, 17]


@pytest.mark.parametrize(
    "nothing", [[], range(0), slice(9, 9), ROWS < 0], ids=["list", "range", "slice", "mask"]
)
def test_an_empty_subset_has_empty_fields_and_no_loader(dataset, nothing):
    subset = dataset.subset(nothing)
    assert len(subset) == len(subset.subset([])) == 0
    assert_same(subset["value"].numpy(), VALUES[:0])
    with pytest.raises(gpufeed.ArgumentError, match="no samples"):
        subset.loader(4)


def test_a_subset_has_its_own_names_and_all_the_classes(tmp_path):
    paths = save_scenes(tmp_path / "cat", 3, 8, 8) + save_scenes(tmp_path / "dog", 3, 16, 8)
    dataset = gpufeed.open(tmp_path, device="cpu")
    subset = dataset.subset([5, 3, 5, 4])
    names = [dataset.names[row] for row in (5, 3, 5, 4)]
    assert list(subset.names) == names
    assert (len(subset.names), subset.names[-1], subset.names[1:3]) == (4, names[-1], names[1:3])
    assert subset.classes == ["cat", "dog"]
    assert_same(subset[1]["image"], pillow_pixels(paths[3]))


def test_a_rising_range_is_a_read_only_view(dataset):
    part = np.asarray(dataset.subset([10, 20, 30])["value"])
    assert_same(part, VALUES[10:31:10])
    assert not part.flags.writeable
    assert part.strides[0] == 10 * VALUES.strides[0]


def test_a_subset_and_its_dataset_close_apart(dataset):
    kept, closed = dataset.subset([4, 2, 9]), dataset.subset([1])
    closed.close()
    assert rows_of(dataset) == ROWS.tolist()
    dataset.close()
    assert indices(kept.loader(2, shuffle=False)) == [4, 2, 9]


def test_subsets_their_fields_and_their_loaders_pickle(dataset, tmp_path):
    listed, ranged = dataset.subset([41, 3, 17]), dataset.subset(range(9, 0, -4))
    loader = listed.loader(1, shuffle=False)
    next(iter(loader))
    (tmp_path / "pickle").write_bytes(pickle.dumps((listed, ranged["row"], loader)))
    code = """
        import pathlib, pickle, sys
        subset, field, loader = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        print(*subset["row"].numpy(), *field.numpy(), *(batch.indices[0] for batch in loader))
    """
    assert run_python(code, tmp_path / "pickle").strip() == "41 3 17 9 5 1 3 17"


def test_subsets_read_their_own_files_into_the_one_cache(tmp_path, daemon, device):
    sizes = np.array([path.stat().st_size for path in save_scenes(tmp_path, 12, 16, 16)])
    dataset = gpufeed.open(tmp_path, device=device)
    before = daemon.dataset(tmp_path)["bytes_read"]
    for rows, read in [([0, 5, 6], [0, 5, 6]), ([6, 9], [0, 5, 6, 9]), (range(12), range(12))]:
        assert sorted(indices(dataset.subset(rows).loader(4))) == list(rows)
        assert daemon.dataset(tmp_path)["bytes_read"] - before == sizes[read].sum()


@pytest.mark.parametrize(
    ("choice", "kind", "phrase"),
    [
        ([3, 60], gpufeed.SampleIndexError, "no sample 60 among 60"),
        ([3, -1], gpufeed.SampleIndexError, "no sample -1 among 60"),
        (np.uint64([2**64 - 1]), gpufeed.SampleIndexError, f"no sample {2**64 - 1}"),
        (range(50, 61), gpufeed.SampleIndexError, "no sample 60"),
        (range(2**62), gpufeed.SampleIndexError, f"no sample {2**62 - 1}"),
        (range(5, -2, -1), gpufeed.SampleIndexError, "no sample -1"),
        (range(-1, 2**62), gpufeed.SampleIndexError, "no sample"),
        ([1.0, 2.0], gpufeed.ArgumentError, "float64"),
        ([[1, 2]], gpufeed.ArgumentError, "shape (1, 2)"),
        ([[1], [2, 3]], gpufeed.ArgumentError, "a list or an array"),
        ([True, False], gpufeed.ArgumentError, "a mask of 60"),
        (7, gpufeed.ArgumentError, "a list of whole numbers"),
        (slice(0, 9, 0), gpufeed.ArgumentError, "slice"),
        (slice(0, 0.8 * LENGTH), gpufeed.ArgumentError, "slice"),
    ],
    ids=lambda value: "" if isinstance(value, type | str) else str(value),
)
def test_a_bad_choice_of_rows_is_refused(dataset, choice, kind, phrase):
    with pytest.raises(kind) as caught:
        dataset.subset(choice)
    assert_says(caught, phrase)


def test_a_subset_cannot_reach_the_rows_that_it_left_out(dataset):
    with pytest.raises(gpufeed.SampleIndexError, match="no sample 10 among 10"):
        dataset.subset(range(10)).subset([10])


def test_a_subset_is_not_joined_as_if_it_were_whole(publish):
    subset = publish({"row": ROWS}, device="cpu").subset(slice(None, None, -1))
    with pytest.raises(gpufeed.ArgumentError, match="'row' is a subset"):
        gpufeed.open({"row": subset, "value": VALUES})


# ---- Billions of rows ----

BILLIONS = 5_000_000_000
MARKERS = {2**31: 101, 2**32: 102, 3 * 2**30: 103, BILLIONS - 1: 104}


@pytest.fixture
def tokens(tmp_path, start_daemon, device):
    """A sparse file of over 9 GiB, under budgets that hold no table of its rows."""
    array = np.lib.format.open_memmap(tmp_path / "tokens.npy", "w+", np.uint16, (BILLIONS,))
    array[list(MARKERS)] = list(MARKERS.values())
    array.flush()
    start_daemon("--host-memory", "128MiB", "--device-memory", "128MiB")
    return gpufeed.open(tmp_path / "tokens.npy", device=device)


def test_markers_past_2_to_the_31_and_32_reach_batches(tokens):
    for rows in [list(MARKERS), range(2**32, 0, -(2**30)), range(BILLIONS - 3, BILLIONS)]:
        (batch,) = tokens.subset(rows).loader(4, shuffle=False)
        assert batch.indices.tolist() == list(rows)
        assert batch["data"].numpy().tolist() == [MARKERS.get(row, 0) for row in rows]


def test_a_range_of_billions_of_rows_is_shuffled_without_a_table(tokens):
    tracemalloc.start()
    try:
        subset = pickle.loads(
            pickle.dumps(tokens.subset(range(1, BILLIONS)).subset(slice(2, None)))
        )
        loader = subset.loader(64, prefetch=1)
        drawn = loader.peek().indices
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20
    assert (len(subset), subset[-1]["data"]) == (BILLIONS - 3, 104)
    assert len(set(drawn)) == 64
    assert set(drawn // (BILLIONS // 5)) == {0, 1, 2, 3, 4}


def test_a_state_resumes_past_2_to_the_32(tokens):
    loader = tokens.loader(2, shuffle=False, prefetch=1)
    loader.load_state_dict({**loader.state_dict(), "samples": 2**32 - 1})
    batch = next(iter(loader))
    assert (batch.indices.tolist(), batch["data"].numpy().tolist()) == (
        [2**32 - 1, 2**32],
        [0, 102],
    )
    assert loader.state_dict()["samples"] == 2**32 + 1


def test_what_needs_a_table_of_billions_is_refused(tokens):
    with pytest.raises(gpufeed.ArgumentError, match="not 5,000,000,000"):
        tokens.split([0.9, 0.1])
    with pytest.raises(gpufeed.ArgumentError, match="weights are for at most"):
        tokens.loader(4, weights="data")


# ---- Splits ----


@pytest.fixture
def labelled(publish):
    return lambda labels: publish({"row": np.arange(len(labels)), "label": labels}, device="cpu")


def class_counts(parts, classes):
    return np.array([np.bincount(part["label"].numpy(), minlength=classes) for part in parts])


@pytest.mark.parametrize(
    ("fractions", "sizes"),
    [
        ([0.8, 0.2], [48, 12]),
        ([0.7, 0.2, 0.1], [42, 12, 6]),
        (np.float32([0.7, 0.2, 0.1]), [42, 12, 6]),
        ([1 / 7] * 7, [9, 9, 9, 9, 8, 8, 8]),
        ([0.004, 0.996], [0, 60]),
        ([0, 1], [0, 60]),
        ([1.0], [60]),
        ([50, 1, 9], [50, 1, 9]),
        (np.array([0, 60]), [0, 60]),
    ],
    ids=str,
)
@pytest.mark.parametrize("stratify", [None, ROWS % 4], ids=["plain", "stratified"])
def test_parts_have_their_sizes_and_each_sample_once(dataset, fractions, sizes, stratify):
    parts = [rows_of(part) for part in dataset.split(fractions, stratify=stratify)]
    assert [len(part) for part in parts] == sizes
    assert all(part == sorted(part) for part in parts)
    assert sorted(row for part in parts for row in part) == ROWS.tolist()


def test_the_seed_alone_settles_a_split(dataset):
    firsts = [
        tuple(rows_of(dataset.split([0.5, 0.5], seed=seed)[0])) for seed in (0, 1, -1, 2**63, 0)
    ]
    assert len(set(firsts)) == 4
    assert firsts[0] == firsts[-1] == tuple(rows_of(dataset.split([0.5, 0.5])[0]))


def test_all_splits_of_a_few_samples_are_about_as_likely(dataset):
    few = dataset.subset(range(5))
    chosen = [rows_of(few.split([2, 3], seed=seed)[0]) for seed in range(500)]
    _, counts = np.unique(chosen, axis=0, return_counts=True)
    assert len(counts) == 10
    # A fair choice passes this bound on chi-squared 9,999 times in 10,000.
    assert ((counts - 50) ** 2 / 50).sum() < 33.7


def test_a_split_of_a_subset_stays_within_it(dataset):
    parts = dataset.subset(range(59, 29, -1)).split([20, 10], stratify=np.arange(30) < 15)
    assert sorted(rows_of(parts[0]) + rows_of(parts[1])) == list(range(30, 60))
    assert [sum(row >= 45 for row in rows_of(part)) for part in parts] == [10, 5]


def test_each_part_has_its_exact_share_of_classes_that_divide(labelled):
    dataset = labelled(np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [200, 30, 10])))
    for seed in range(5):
        parts = dataset.split([0.7, 0.2, 0.1], seed=seed, stratify="label")
        assert class_counts(parts, 3).tolist() == [[140, 21, 7], [40, 6, 2], [20, 3, 1]]


@pytest.mark.parametrize("tenths", [[8, 2], [8, 1, 1], [7, 2, 1], [1, 1, 8]], ids=str)
def test_a_part_has_the_whole_of_its_share_of_a_class_and_at_most_one_more(labelled, tenths):
    sizes = np.arange(1, 40)
    dataset = labelled(np.repeat(np.arange(len(sizes)), sizes))
    for seed in range(20):
        parts = dataset.split(np.divide(tenths, 10), seed=seed, stratify="label")
        excess = class_counts(parts, len(sizes)) - np.outer(tenths, sizes) // 10
        assert set(excess.ravel().tolist()) <= {0, 1}, f"seed {seed}"


def test_a_class_of_one_falls_in_either_part_by_the_seed(labelled):
    dataset = labelled(np.arange(8))
    seen = {
        row
        for seed in range(40)
        for row in rows_of(dataset.split([0.75, 0.25], seed=seed, stratify="label")[1])
    }
    assert seen == set(range(8))


def test_labels_in_any_form_stratify_alike(labelled):
    labels = ROWS % 3
    words = np.array(["ant", "bee", "cat"])[labels]
    dataset = labelled(labels)
    expected = rows_of(dataset.split([0.2, 0.8], stratify="label")[0])
    assert expected != rows_of(dataset.split([0.2, 0.8])[0])
    forms = [dataset["label"], labels - 1.5, labels[:, None], words.tolist()]
    for stratify in [*forms, words.astype(object), np.tril(np.ones((3, 3)))[labels]]:
        assert rows_of(dataset.split([0.2, 0.8], stratify=stratify)[0]) == expected


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"fractions": [0.8, 0.1]}, "add up to 1, or as counts to 60, not to 0.9"),
        ({"fractions": [50, 20]}, "not to 70"),
        ({"fractions": []}, "add up to 1"),
        ({"fractions": [1.5, -0.5]}, "0 or more"),
        ({"fractions": [float("nan"), 1]}, "nan"),
        ({"fractions": 0.2}, "0.2 alone does not say which part it is for"),
        ({"stratify": True}, 'write stratify="label"'),
        ({"fractions": 2}, "a list of numbers"),
        ({"fractions": ["train", "test"]}, "a list of numbers"),
        ({"seed": None}, "seed must be a whole number"),
        ({"stratify": "labels"}, "no field 'labels'"),
        ({"stratify": [0, 1]}, "stratify has the shape (2,), for 60 samples"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_bad_split_is_refused(dataset, arguments, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.split(**{"fractions": [0.5, 0.5], **arguments})
    assert_says(caught, phrase)

"""Samples that cannot be read: stand-ins with on_error="skip", and errors without."""

import itertools
import os
import warnings

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import assert_same, assert_says, epoch, noise, pillow_pixels, save_scenes

pytestmark = pytest.mark.filterwarnings("ignore:skipped a bad sample")

LENGTH = 24
BAD = [2, 3, 11, 23]
GOOD = sorted(set(range(LENGTH)) - set(BAD))


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


def empty(path):
    os.truncate(path, 0)


class Pictures:
    """Image files, which are opened beside their rows' numbers so that a stand-in is known."""

    def __init__(self, folder, bad=()):
        self.paths = save_scenes(folder, LENGTH, 40, 48)
        self.pixels = np.stack([pillow_pixels(path) for path in self.paths])
        for row, damage in zip(bad, itertools.cycle([empty, halve])):
            damage(self.paths[row])

    def open(self, device="cpu"):
        return gpufeed.open({"image": self.paths, "row": np.arange(LENGTH)}, device=device)


@pytest.fixture
def pictures(tmp_path):
    return Pictures(tmp_path, BAD)


def indices(batches):
    return np.concatenate([batch.indices for batch in batches])


def two_epochs(dataset, batch_size=6, **options):
    """Each row's index, number and augmented pixels, side by side."""
    transforms = {"image": [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]}
    with dataset.loader(batch_size, on_error="skip", transforms=transforms, **options) as loader:
        batches = [*loader, *loader]
    images = epoch(batches, "image")
    return np.column_stack(
        [indices(batches), epoch(batches, "row"), images.reshape(len(images), -1)]
    )


def test_an_empty_and_a_truncated_file_get_whole_stand_ins_that_are_marked(pictures, device):
    batches = list(pictures.open(device).loader(5, shuffle=False, on_error="skip"))
    rows = epoch(batches, "row")
    assert indices(batches).tolist() == [-1 if row in BAD else row for row in range(LENGTH)]
    assert np.flatnonzero(np.concatenate([batch.valid for batch in batches])).tolist() == GOOD
    assert rows[GOOD].tolist() == GOOD
    assert set(rows[BAD]) <= set(GOOD)
    assert_same(epoch(batches, "image"), pictures.pixels[rows])


def test_a_sample_is_bad_if_any_of_its_fields_is(tmp_path, device):
    images, masks = Pictures(tmp_path / "images", [1, 5]), Pictures(tmp_path / "masks", [5, 9])
    source = {"row": np.arange(LENGTH), "image": images.paths, "mask": masks.paths}
    loader = gpufeed.open(source, device=device).loader(LENGTH, shuffle=False, on_error="skip")
    (batch,) = loader
    assert np.flatnonzero(~batch.valid).tolist() == [1, 5, 9]
    assert loader.stats()["skipped"] == 3
    assert_same(batch["image"].numpy(), images.pixels[batch["row"].numpy()])
    assert_same(batch["mask"].numpy(), masks.pixels[batch["row"].numpy()])


def test_a_bad_file_of_a_field_that_is_left_out_does_not_count(pictures):
    loader = pictures.open().loader(5, fields=["row"], on_error="skip")
    assert sorted(indices(loader)) == list(range(LENGTH))


def test_good_samples_keep_their_places_and_their_crops(pictures, tmp_path):
    damaged, intact = two_epochs(pictures.open()), two_epochs(Pictures(tmp_path / "intact").open())
    is_good = np.isin(intact[:, 0], GOOD)
    assert_same(damaged[:, 0] >= 0, is_good)
    assert_same(damaged[is_good], intact[is_good])


def test_threads_and_the_cache_do_not_change_stand_ins(pictures, start_daemon, device):
    results = []
    for threads in ["1", "8"]:
        start_daemon("--threads", threads)
        dataset = pictures.open(device)
        if threads == "8":
            list(dataset.subset(GOOD[::2]).loader(4))
        results += [two_epochs(dataset), two_epochs(dataset)]
    for result in results[1:]:
        assert_same(result, results[0])


@pytest.mark.parametrize(("batch_size", "prefetch"), [(1, 1), (7, 2), (LENGTH, None)])
def test_batches_and_groups_do_not_change_stand_ins(tmp_path, device, batch_size, prefetch):
    # With most samples bad, the rows of a group need different numbers of attempts.
    dataset = Pictures(tmp_path, range(4, LENGTH)).open(device)
    assert_same(two_epochs(dataset, batch_size, prefetch=prefetch), two_epochs(dataset))


def test_the_world_size_does_not_change_stand_ins(pictures, device):
    dataset = pictures.open(device)
    ranks = [two_epochs(dataset, 2, shard=(rank, 3)) for rank in range(3)]
    together = np.stack([rows.reshape(8, 2, -1) for rows in ranks], axis=1)
    assert_same(together.reshape(2 * LENGTH, -1), two_epochs(dataset))


@pytest.mark.parametrize(
    ("rows", "weights", "allowed"),
    [([2, 20, 3, 7], None, {20, 7}), (range(2, 7), [5, 5, 1, 0, 1], {4, 6})],
    ids=["subset", "weights"],
)
def test_stand_ins_are_samples_that_the_loader_may_draw(pictures, rows, weights, allowed):
    subset = pictures.open().subset(rows)
    (batch,) = subset.loader(100, weights=weights, num_samples=100, on_error="skip")
    assert set(batch["row"].numpy()[~batch.valid]) == allowed


def test_skipped_counts_the_batches_handed_over_and_not_those_made_ahead(pictures):
    loader = pictures.open().loader(6, shuffle=False, on_error="skip")
    counts = [loader.stats()["skipped"] for _ in range(2) for _ in loader]
    assert counts == [2, 3, 3, 4, 6, 7, 7, 8]


def test_a_peek_does_not_count_a_bad_sample_twice(pictures):
    loader = pictures.open().loader(6, shuffle=False, on_error="skip")
    loader.peek()
    list(loader)
    assert loader.stats()["skipped"] == len(BAD)


def test_bad_samples_in_padding_are_replaced_and_not_counted(pictures):
    loader = pictures.open().loader(20, shuffle=False, pad_last=True, on_error="skip")
    batches = list(loader)
    assert_same(epoch(batches, "image"), pictures.pixels[epoch(batches, "row")])
    assert loader.stats()["skipped"] == len(BAD)


def test_the_first_bad_sample_is_warned_of_by_name_and_no_other(pictures):
    loader = pictures.open().loader(2, shuffle=False, on_error="skip")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counts = [len(caught) for _ in range(2) for _ in loader]
    assert counts == [0] + [1] * (LENGTH - 1)
    assert caught[0].filename == __file__
    assert f"{pictures.paths[2]}: " in str(caught[0].message)
    assert "empty" in str(caught[0].message)


def test_data_that_is_all_bad_is_an_error_for_each_batch(tmp_path, device):
    dataset = Pictures(tmp_path, range(LENGTH)).open(device).subset(range(4))
    batches = iter(dataset.loader(2, on_error="skip"))
    for _ in range(2):
        with pytest.raises(gpufeed.DataError) as caught:
            next(batches)
        assert_says(caught, "stand-ins were all bad", tmp_path)
    assert list(batches) == []


def test_a_wrong_transform_is_not_skipped(tmp_path):
    paths = save_scenes(tmp_path / "small", 1, 8, 8) + save_scenes(tmp_path / "large", 1, 16, 16)
    with pytest.raises(gpufeed.ArgumentError, match="one size"):
        gpufeed.open(paths, device="cpu").loader(2, on_error="skip").peek()


def test_without_skip_only_the_rank_and_step_with_the_sample_fail(pictures, device):
    dataset = pictures.open(device)
    order = epoch(dataset.loader(6, fields=["row"]), "row").reshape(4, 2, 3)
    for rank in range(2):
        batches = iter(dataset.loader(3, shard=(rank, 2)))
        for rows in order[:, rank]:
            bad = [row for row in rows if row in BAD]
            if bad:
                with pytest.raises(gpufeed.DataError) as caught:
                    next(batches)
                assert_says(caught, pictures.paths[bad[0]], 'on_error="skip"')
            else:
                assert_same(next(batches).indices, rows)
        assert list(batches) == []


def test_without_skip_a_bad_sample_does_not_fail_the_batch_that_it_would_pad(tmp_path):
    batches = iter(Pictures(tmp_path, [0]).open().loader(20, shuffle=False, pad_last=True))
    with pytest.raises(gpufeed.DataError, match=r"0000\.jpg"):
        next(batches)
    last = next(batches)
    assert last.indices[last.valid].tolist() == [20, 21, 22, 23]


def test_an_unknown_on_error_is_refused(pictures):
    with pytest.raises(gpufeed.ArgumentError, match='"raise" or "skip", not \'ignore\''):
        pictures.open().loader(2, on_error="ignore")


# ---- Files that change in the middle of an epoch ----

CHANGES = {
    "vanished": (os.unlink, gpufeed.NotFoundError, "No such file"),
    "shrunk": (halve, gpufeed.DataError, "changed since the dataset was opened"),
    "emptied": (empty, gpufeed.DataError, "changed since the dataset was opened"),
}


def begin_epoch(dataset, batch_size, **options):
    """So little is made ahead that the end of the data is still unread."""
    batches = iter(dataset.loader(batch_size, shuffle=False, prefetch=1, **options))
    next(batches)
    return batches


@pytest.mark.parametrize("change", CHANGES)
def test_an_image_lost_in_mid_epoch_gets_a_stand_in(tmp_path, device, change):
    pictures = Pictures(tmp_path)
    batches = begin_epoch(pictures.open(device), 2, on_error="skip")
    CHANGES[change][0](pictures.paths[20])
    rest = list(batches)
    assert indices(rest).tolist() == [*range(2, 20), -1, 21, 22, 23]
    assert_same(epoch(rest, "image"), pictures.pixels[epoch(rest, "row")])


@pytest.mark.parametrize("change", CHANGES)
def test_an_image_lost_in_mid_epoch_fails_its_own_batch(tmp_path, device, change):
    damage, kind, cause = CHANGES[change]
    pictures = Pictures(tmp_path)
    batches = begin_epoch(pictures.open(device), 2)
    damage(pictures.paths[20])
    assert_same(epoch(itertools.islice(batches, 9), "image"), pictures.pixels[2:20])
    with pytest.raises(kind) as caught:
        next(batches)
    assert_says(caught, pictures.paths[20], cause)
    assert_same(epoch(batches, "image"), pictures.pixels[22:])


def test_an_array_that_shrinks_in_mid_epoch_gives_no_other_bytes(tmp_path, device):
    # Each row is a chunk of its own, so none is read with another.
    array = noise((16, 256 << 10))
    np.save(tmp_path / "array.npy", array)
    dataset = gpufeed.open({"data": tmp_path / "array.npy", "row": np.arange(16)}, device=device)
    batches = begin_epoch(dataset, 4, on_error="skip")
    halve(tmp_path / "array.npy")
    rest = list(batches)
    assert not rest[-1].valid.any()
    assert_same(epoch(rest, "data"), array[epoch(rest, "row")])


def test_a_file_that_comes_back_is_good_again(tmp_path):
    pictures = Pictures(tmp_path / "pictures")
    loader = pictures.open().loader(2, shuffle=False, prefetch=1, on_error="skip")
    (tmp_path / "pictures" / "0012.jpg").rename(tmp_path / "away")
    assert 12 not in indices(loader)
    (tmp_path / "away").rename(pictures.paths[12])
    assert indices(loader).tolist() == list(range(LENGTH))

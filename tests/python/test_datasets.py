"""ds[i], ds[name], views of the cache, pickling and closing."""

import gc
import pickle

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import (
    assert_same,
    assert_says,
    assert_serves,
    epoch,
    noise,
    pillow_pixels,
    run_python,
    save_jpeg,
    save_scenes,
    scene,
)

ARRAYS = {"image": noise((50, 3, 5)), "label": np.arange(50)}
SLICES = [slice(None), slice(7, 20), slice(-5, None), slice(3, 40, 4), slice(9, 9), slice(45, 99)]
PICKS = [slice(None, None, -3), [4, 4, -1, 0], [], np.arange(50) % 3 == 0, np.uint8([49, 2])]


@pytest.fixture
def path(tmp_path):
    np.savez(tmp_path / "arrays.npz", **ARRAYS)
    return tmp_path / "arrays.npz"


@pytest.fixture
def dataset(path, device):
    return gpufeed.open(path, device=device)


@pytest.fixture
def on_host(path):
    return gpufeed.open(path, device="cpu")


def test_a_dataset_describes_itself(dataset, device):
    assert len(dataset) == 50
    assert dict(dataset.fields) == {"image": ((3, 5), np.uint8), "label": ((), np.int64)}
    assert (dataset.classes, dataset.names) == (None, None)
    assert dataset.device.startswith(device)
    assert "label" in dataset
    assert "mask" not in dataset


@pytest.mark.parametrize("index", [0, 49, -1, -50, np.int32(7)])
def test_a_number_gives_one_sample(dataset, index):
    sample = dataset[index]
    assert list(sample) == list(ARRAYS)
    for name, array in ARRAYS.items():
        assert_same(sample[name], array[index])


def test_a_sample_is_a_copy(dataset):
    dataset[0]["image"][:] = 0
    assert_same(dataset[0]["image"], ARRAYS["image"][0])


@pytest.mark.parametrize("index", [50, -51, 2**70])
def test_a_sample_out_of_range_is_an_index_error(on_host, index):
    with pytest.raises(IndexError, match=f"no sample {index} among 50"):
        on_host[index]


def test_iterating_gives_each_sample(on_host):
    assert [sample["label"] for sample in on_host] == list(range(50))


def test_an_unknown_field_is_a_key_error(on_host):
    with pytest.raises(KeyError, match="no field 'mask'; the dataset has 'image', 'label'"):
        on_host["mask"]


def test_a_field_describes_itself(dataset):
    field = dataset["image"]
    assert (field.shape, field.dtype, field.ndim, len(field)) == ((50, 3, 5), np.uint8, 3, 50)


def test_rows_of_a_field_are_picked_as_in_numpy(dataset):
    for key in SLICES + PICKS:
        assert_same(dataset["image"][key].numpy(), ARRAYS["image"][key], key)
    assert_same(dataset["image"][-2], ARRAYS["image"][-2])


def test_picks_of_picks_compose(dataset):
    assert_same(dataset["label"][40:4:-3][[1, -1, 2]][1:].numpy(), np.array([7, 34]))


@pytest.mark.parametrize("key", [(0, 1), 1.5, [[0]], [True, False], "x", None], ids=str)
def test_a_field_is_indexed_by_rows_alone(on_host, key):
    with pytest.raises(gpufeed.ArgumentError, match=r"by rows alone|rows are chosen by"):
        on_host["image"][key]


def test_a_field_larger_than_one_read_is_copied_whole(publish, device):
    arrays = {"wide": noise((70_001, 131)), "narrow": noise(70_001, "int16")}
    dataset = publish(arrays, device=device)
    for name, array in arrays.items():
        assert_same(dataset[name].numpy(), array)


def test_images_of_one_size_make_one_array(tmp_path, device):
    paths = save_scenes(tmp_path, 35, 16, 24)
    field = gpufeed.open(tmp_path, device=device)["image"]
    assert field.shape == (35, None, None, 3)
    assert_same(field.numpy(), [pillow_pixels(path) for path in paths])


@pytest.mark.parametrize("count", [1, 16])
def test_images_of_several_sizes_make_no_array(tmp_path, count):
    save_scenes(tmp_path, count, 16, 24)
    save_jpeg(tmp_path / "other.jpg", scene(9, 9))
    with pytest.raises(gpufeed.ArgumentError) as caught:
        gpufeed.open(tmp_path, device="cpu")["image"].numpy()
    assert_says(caught, "'image'", "(9, 9, 3)", "Resize")


@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack])
def test_a_rising_slice_is_a_read_only_view(on_host, take):
    for key in SLICES:
        view = take(on_host["image"][key])
        assert_same(view, ARRAYS["image"][key], key)
        assert view.size == 0 or not view.flags.writeable


def test_a_view_lies_in_the_cache_of_its_device(path, dataset, daemon, device):
    field = dataset["image"][7:20]
    assert field.__dlpack_device__()[0] == (1 if device == "cpu" else 2)
    name = "__array_interface__" if device == "cpu" else "__cuda_array_interface__"
    _, is_read_only = getattr(field, name)["data"]
    assert is_read_only
    assert_same(field._view().numpy(), ARRAYS["image"][7:20])
    tier = "host_bytes" if device == "cpu" else "device_bytes"
    assert daemon.dataset(path)[tier] >= ARRAYS["image"].nbytes


@pytest.mark.real_gpu
def test_torch_takes_a_view_on_the_gpu(path):
    import torch

    field = gpufeed.open(path, device="cuda")["image"]
    for key in SLICES:
        assert_same(torch.from_dlpack(field[key]).cpu().numpy(), ARRAYS["image"][key], key)


def test_a_view_outlives_its_dataset_and_the_daemon(path, start_daemon):
    daemon = start_daemon()
    with gpufeed.open(path, device="cpu") as dataset:
        view = np.asarray(dataset["image"])
    del dataset
    gc.collect()
    daemon.kill()
    assert_same(view, ARRAYS["image"])


@pytest.mark.parametrize("key", [[3, 1], slice(None, None, -1)], ids=str)
def test_scattered_rows_are_no_view(dataset, key):
    with pytest.raises(BufferError, match=r"'image' are not a rising slice.*numpy\(\)"):
        dataset["image"][key].__dlpack__()


def test_image_files_are_no_view(tmp_path, device):
    save_scenes(tmp_path, 2)
    with pytest.raises(gpufeed.ViewError, match="'image' is cached as image files"):
        gpufeed.open(tmp_path, device=device)["image"].__dlpack__()


@pytest.mark.gpu
def test_numpy_is_told_that_it_cannot_map_the_gpu(path):
    dataset = gpufeed.open(path, device="cuda")
    for array in (dataset["image"], dataset.loader(4).peek()["image"]):
        with pytest.raises(gpufeed.ArgumentError, match=r"cuda:\d+; numpy\(\) makes a copy"):
            np.asarray(array)


def test_a_pickle_holds_no_data_and_works_in_another_process(publish, device):
    array = noise((1000, 100))
    dataset = publish({"data": array}, device=device)
    pickled = pickle.dumps((dataset, dataset["data"][5:9], dataset.loader(10, seed=4)))
    assert len(pickled) < 2000
    code = """
        import pickle, sys
        dataset, field, loader = pickle.loads(bytes.fromhex(sys.argv[1]))
        print(len(dataset), field.numpy().sum(), loader.peek()["data"].numpy().sum())
    """
    first = array[dataset.loader(10, seed=4).peek().indices]
    expected = [1000, array[5:9].sum(), first.sum()]
    assert list(map(int, run_python(code, pickled.hex()).split())) == expected


def test_a_pickle_outlives_its_dataset_and_keeps_its_fields(path, device):
    with gpufeed.open(path, fields={"target": "label"}, device=device) as dataset:
        pickled = pickle.dumps(dataset)
    assert_serves(pickle.loads(pickled), {"target": ARRAYS["label"]}, device)


def test_a_pickle_of_a_relative_path_works_from_another_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with gpufeed.open(path.name, device="cpu") as dataset:
        pickled = pickle.dumps(dataset)
    monkeypatch.chdir("/")
    assert_serves(pickle.loads(pickled), ARRAYS, "cpu")


def test_a_joined_dataset_pickles(on_host):
    joined = gpufeed.open({"x": on_host["image"], "y": np.arange(50) * 2}, device="cpu")
    expected = {"x": ARRAYS["image"], "y": np.arange(50) * 2}
    assert_serves(pickle.loads(pickle.dumps(joined)), expected, "cpu")


def test_a_pickle_of_data_that_has_changed_is_refused(path, start_daemon):
    daemon = start_daemon()
    pickled = pickle.dumps(gpufeed.open(path, device="cpu"))
    daemon.kill()
    start_daemon()
    np.savez(path, image=noise((40, 3, 5)), label=np.arange(40))
    with pytest.raises(gpufeed.DataError, match=r"arrays\.npz is no longer the data"):
        pickle.loads(pickled)


def test_a_pickled_loader_goes_on_from_its_place(dataset):
    loader = dataset.loader(8, seed=3, transforms={"image": [T.RandomHorizontalFlip()]})
    batches = iter(loader)
    next(batches)
    twin = pickle.loads(pickle.dumps(loader))
    assert_same(epoch(twin, "image"), epoch(batches, "image"))


def test_a_batchs_array_does_not_pickle(on_host):
    with pytest.raises(gpufeed.ArgumentError, match=r"numpy\(\)"):
        pickle.dumps(on_host.loader(4).peek()["image"])


@pytest.mark.parametrize(
    "use",
    [
        lambda dataset: dataset[0],
        lambda dataset: dataset.loader(4),
        lambda dataset: dataset["label"][0],
    ],
    ids=["sample", "loader", "field"],
)
def test_a_closed_dataset_says_so(on_host, use):
    on_host.close()
    on_host.close()
    with pytest.raises(gpufeed.ArgumentError, match="the dataset is closed"):
        use(on_host)


def test_a_loader_outlives_its_dataset(dataset):
    with dataset:
        loader = dataset.loader(8, shuffle=False)
    assert_same(epoch(loader, "image"), ARRAYS["image"])


def test_a_loader_that_has_outlived_its_dataset_can_be_mapped(dataset):
    with dataset:
        loader = dataset.loader(50, shuffle=False)
    ((labels,),) = loader.tuples("label")
    assert_same(labels.numpy(), ARRAYS["label"])

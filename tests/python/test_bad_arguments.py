"""A wrong argument is refused at once, by name."""

import numpy as np
import pytest
from torchvision.transforms import v2

import gpufeed
from gpufeed import transforms as T
from support import assert_says, assert_serves, has_gpu, noise, save_jpeg, scene

ARRAYS = {
    "image": noise((10, 6, 8, 3)),
    "label": np.arange(10),
    "vector": noise((10, 5), "float32"),
    "mask": noise((10, 6, 8), "int64"),
    "wave": noise((10, 4), "complex64"),
    "volume": noise((10, 4, 5, 6, 2), "int16"),
    "empty": np.zeros((10, 0, 3), "float32"),
}
TO_FLOAT = T.ToDtype("float32")


@pytest.fixture
def dataset(publish):
    dataset = publish(ARRAYS, device="cpu")
    yield dataset
    assert_serves(dataset, ARRAYS, "cpu")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1, not 0"),
        ({"batch_size": -4}, "batch_size must be at least 1"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"batch_size": 2**63, "pad_last": True}, "batch_size must be from 1 to"),
        ({"batch_size": 11, "drop_last": True}, "drop_last leaves nothing of 10 samples"),
        ({"seed": "1"}, "seed must be a whole number"),
        ({"seed": 2**64}, "seed must be at most"),
        ({"shard": (2, 2)}, "rank of shard must be at most 1"),
        ({"shard": (0, 0)}, "world of shard must be at least 1"),
        ({"shard": (0, 2**31)}, "world"),
        ({"shard": 1}, "shard must be (rank, world)"),
        ({"fields": []}, "fields is empty"),
        ({"fields": ["images"]}, "no field 'images'"),
        ({"fields": ["label", "label"]}, "'label' is given twice"),
        ({"fields": 3}, "fields"),
        ({"framework": "pytorch"}, "framework must be 'tensorflow', 'jax', 'torch'"),
        ({"framework": np}, "framework must be 'tensorflow', 'jax', 'torch'"),
        ({"device": "gpu"}, "gpu"),
        ({"device": "cuda:x"}, "cuda:x"),
        ({"device": "cuda:-1"}, "cuda:-1"),
        ({"prefetch": 0}, "prefetch must be at least 1"),
        ({"prefetch": 10**9}, "prefetch is at most"),
        ({"transforms": [T.Resize(4)]}, "by field, as in {'image': [...]}"),
        ({"transforms": {"images": [T.Resize(4)]}}, "no field 'images'"),
        ({"transforms": {"vector": [T.Normalize({}, 1)]}}, "Normalize: mean must be numbers"),
        ({"transforms": {"image": [abs]}}, "loader.map(function)"),
        ({"transforms": {"image": [T.ChannelsFirst]}}, "ChannelsFirst"),
        ({"transforms": {"image": [T.Resize(4)]}, "fields": ["label"]}, "not among fields"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_bad_option_of_a_loader(dataset, options, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(**{"batch_size": 2, **options})
    assert_says(caught, phrase)


@pytest.mark.parametrize(
    ("field", "chain", "phrase"),
    [
        ("label", [T.Resize(4)], "not ()"),
        ("label", [T.CenterCrop(4)], "not 2 of shape ()"),
        ("vector", [T.CenterCrop((4, 4))], "not 2 of shape (5,)"),
        ("vector", [T.RandomHorizontalFlip()], "not (5,)"),
        ("vector", [T.ChannelsFirst()], "two or more axes"),
        ("vector", [T.Normalize([0, 0], 1)], "mean has 2 values"),
        ("vector", [T.Normalize(0, 0)], "std cannot be 0"),
        ("vector", [T.Normalize(float("nan"), 1)], "mean cannot be nan"),
        ("vector", [T.Normalize([], 1)], "mean"),
        ("image", [T.Normalize(0.5, 0.5)], "takes floats, not uint8"),
        ("image", [TO_FLOAT, T.Normalize(0, [1] * 4)], "shape (6, 8, 3)"),
        ("image", [T.Resize(0)], "size must be from 1"),
        ("image", [T.Resize(2.5)], "whole numbers"),
        ("image", [T.Resize((1, 2, 3))], "(height, width)"),
        ("image", [T.Resize(None)], "size must be given"),
        ("image", [T.Resize(8, max_size=4)], "max_size must be greater"),
        ("image", [T.Resize(4, interpolation="lanczos")], "not 'lanczos'"),
        ("image", [T.Resize(4, interpolation="bicubic", antialias=False)], "antialias"),
        ("image", [T.CenterCrop(10**9)], "size must be from 1"),
        ("image", [T.RandomResizedCrop(4, scale=(1, 0.5))], "scale must be (least, most)"),
        ("image", [T.RandomResizedCrop(4, ratio=(0, 1))], "ratio must be from"),
        ("image", [T.RandomHorizontalFlip(1.5)], "p must be from 0 to 1"),
        ("image", [T.ToDtype("float")], "'float' is not a type"),
        ("image", [T.ChannelsFirst(), T.ChannelsFirst()], "twice"),
        ("mask", [T.Resize(4)], "cannot interpolate int64"),
        ("wave", [TO_FLOAT], "complex"),
        ("wave", [T.RandomFlip()], "complex"),
        ("empty", [T.RandomFlip()], "not of shape (0, 3)"),
        ("empty", [T.Standardize()], "not of shape (0, 3)"),
        ("empty", [T.Reshape(-1)], "as many elements"),
        ("image", [T.RandomCrop(7)], "(6, 8, 3) is smaller than the crop; pass pad_if_needed"),
        ("image", [T.Pad(-3)], "leaves nothing"),
        ("image", [T.Pad(2**15)], "padding must be from"),
        ("image", [T.Pad((1, 2, 3))], "(left, top, right, bottom)"),
        ("image", [T.Pad(1, fill=256)], "256, which is no uint8"),
        ("image", [T.Pad(1, fill=(1, 2))], "one for each channel"),
        ("image", [T.Pad(1, padding_mode="wrap")], "or 'symmetric', not 'wrap'"),
        ("image", [TO_FLOAT, T.Normalize(0.5, 1), T.ColorJitter(1)], "before Normalize"),
        ("image", [TO_FLOAT, T.ColorJitter(1)], "needs scale=True"),
        ("image", [TO_FLOAT, T.Clip(0, 9), T.ToDtype("float16"), T.RandAugment()], "scale=True"),
        ("image", [T.ChannelsFirst(), T.Reshape((3, -1))], "must come before ChannelsFirst"),
        ("image", [T.RandomResize(4, 4)], "max_size must be from 5"),
        ("image", [T.RandomApply([T.CenterCrop(2)])], "change the shape"),
        ("image", [T.RandomApply([TO_FLOAT])], "only transforms of geometry and colour"),
        ("image", [T.ChannelsFirst("last")], "memory_format must be"),
        ("image", [T.ToDtype({"images": "int8"})], "not 'images'"),
        ("volume", [T.RandomCrop(5)], "smaller than the crop"),
        ("volume", [T.RandomCrop((2, 2))], "one for each of `axes`"),
        ("volume", [T.RandomCrop((2, 2), axes=(0, 1, 2))], "one for each of `axes`"),
        ("volume", [T.RandomFlip((1, 1))], "axes has 1 twice"),
        ("volume", [T.RandomFlip(4)], "axes must be from 0 to 3"),
        ("volume", [T.RandomFlip(())], "1 to 4 of a sample's first axes"),
        ("volume", [T.Resize(4)], "not (4, 5, 6, 2)"),
        ("volume", [T.RandomForegroundCrop(2, p=2)], "p must be from 0 to 1"),
        ("volume", [T.RandomFlip(), T.RandomForegroundCrop(2)], "must come before"),
        ("volume", [T.Standardize()], "takes floats, not int16"),
        ("volume", [T.Clip()], "give min, max or both"),
        ("volume", [T.Clip(2, 1)], "min no more than max"),
        ("image", [T.Clip(256)], "no uint8 is from 256 to inf"),
        ("image", [T.Clip(-9, -1)], "no uint8 is from -9 to -1"),
        ("volume", [T.Clip(0.5)], "whole numbers for int16"),
        ("vector", [T.Clip(float("nan"))], "not nan"),
        ("vector", [T.Clip(10**400)], "min must be numbers"),
        ("vector", [T.Reshape((2, -1))], "as many elements"),
        ("vector", [T.Reshape((-1, -1))], "one -1"),
        ("vector", [T.Reshape([1] * 30 + [5])], "axes"),
        ("vector", [T.ToDtype("int32", scale=True)], "cannot scale float32 to int32"),
        ("vector", [T.ToDtype("complex64")], "not a type that it makes"),
        ("vector", [T.OneHot(3)], "takes integers"),
        ("label", [T.Standardize(per_channel=True)], "takes floats"),
        ("label", [T.OneHot()], "num_classes must be given"),
        ("label", [T.OneHot(9)], "there is a label 9"),
        ("label", [T.OneHot(0)], "num_classes"),
        ("label", [T.OneHot(2**21)], "num_classes must be from 1 to"),
        ("label", [T.OneHot(10, smoothing=1)], "less than 1"),
    ],
    ids=lambda value: type(value[-1]).__name__ if isinstance(value, list) else "",
)
def test_a_transform_that_does_not_fit(dataset, field, chain, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(2, transforms={field: chain})
    assert_says(caught, f"field '{field}'", type(chain[-1]).__name__, phrase)


DEEP = [T.CenterCrop(2**24), T.Reshape((1, 1, -1))]


def nested(depth):
    return T.RandomApply([nested(depth - 1)]) if depth else T.RandomFlip()


@pytest.mark.parametrize(
    ("field", "chain", "phrase"),
    [
        ("image", [T.Resize(60_000)], "limit"),
        ("image", [T.Resize(5)] * 100, "more than 16 passes"),
        ("image", [T.RandomFlip()] * 33, "at most 32 steps"),
        ("image", [T.RandomApply([T.RandomFlip()] * 33)], "at most 32 steps"),
        ("vector", [T.Normalize(0, 2)] * 65, "at most 64 transforms"),
        ("vector", [*DEEP, T.RandomFlip(), T.Normalize(0, 2)], "a value for each channel"),
        ("vector", [*DEEP, T.Pad(1, fill=1)], "a value for each channel"),
        ("image", [nested(5)], "at most 4 deep"),
        ("volume", [T.Pad(16_000)], "limit"),
        ("volume", [T.CenterCrop(2**24)], "limit"),
        ("volume", [T.Pad(20), T.OneHot(2**20)], "limit"),
    ],
    ids=lambda value: type(value[-1]).__name__ if isinstance(value, list) else "",
)
def test_a_chain_past_the_limits(dataset, field, chain, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(2, transforms={field: chain})
    assert_says(caught, f"field '{field}'", phrase)


def test_the_limit_on_channels_is_for_all_fields_together(dataset):
    chain = [T.Reshape(-1), T.CenterCrop(2**21 + 1), T.Reshape((1, 1, -1)), T.Pad((1, 0), fill=1)]
    with pytest.raises(gpufeed.ArgumentError, match="4194306 are past a loader's limit"):
        dataset.loader(1, transforms={"image": chain, "vector": chain})


def test_samples_that_must_be_measured_limit_the_batch(dataset):
    chain = [T.RandomRotation(9, expand=True), *[T.RandomFlip()] * 27, T.CenterCrop(1)]
    with pytest.raises(gpufeed.ArgumentError, match="sizes that vary, batch_size is at most 32768"):
        dataset.loader(2**16, pad_last=True, fields=["image"], transforms={"image": chain})


@pytest.mark.parametrize(
    ("stranger", "phrase"),
    [
        (v2.Resize(4), "use gpufeed.transforms.Resize"),
        (v2.Compose([v2.Resize(4)]), "use gpufeed.transforms.Compose"),
        (T.Compose([v2.ToImage()]), "ChannelsFirst()"),
        (v2.AutoAugment(), "TrivialAugmentWide or RandAugment"),
        (v2.ElasticTransform(), "loader.map(function)"),
        (lambda image: image, "loader.map(function)"),
    ],
    ids=lambda value: "" if isinstance(value, str) else type(value).__name__,
)
def test_a_transform_that_is_not_ours_is_told_what_to_use(dataset, stranger, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(2, transforms={"image": [stranger]})
    assert_says(caught, "field 'image'", phrase)


@pytest.mark.parametrize(
    ("transforms", "phrases"),
    [
        ({("image", "image"): []}, ["'image' is twice"]),
        ({("image", "mask"): [], ("mask", "volume"): []}, ["'mask' is twice"]),
        ({("image", "masks"): []}, ["no field 'masks'"]),
        ({("image", "label"): [T.RandomCrop(2)]}, ["field 'label'", "RandomCrop"]),
        ({("mask", "image"): [T.Pad(1, fill=-1)]}, ["field 'image'", "no uint8", "a dict"]),
        ({("image", "mask"): [T.Reshape(-1)]}, ["field 'mask'", "Reshape", "its own name"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_fields_that_cannot_share_transforms(dataset, transforms, phrases):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(2, transforms=transforms)
    assert_says(caught, *phrases)


@pytest.mark.parametrize(
    ("chain", "phrases"),
    [
        ([], ["1.jpg", "field 'image'", "Resize((height, width))"]),
        ([T.Resize(8), T.RandomFlip()], ["1.jpg", "field 'image'", "Resize((height, width))"]),
        ([T.RandomCrop(15)], ["1.jpg", "RandomCrop", "(12, 30, 3)", "Resize"]),
        ([T.Reshape(-1)], ["field 'image'", "Reshape", "Resize"]),
    ],
    ids=["plain", "shorter side", "crop", "reshape"],
)
def test_images_of_different_sizes_suggest_resize(tmp_path, chain, phrases):
    save_jpeg(tmp_path / "0.jpg", scene(20, 20))
    save_jpeg(tmp_path / "1.jpg", scene(12, 30))
    dataset = gpufeed.open(tmp_path, device="cpu")
    with pytest.raises(gpufeed.Error) as caught:
        list(dataset.loader(2, shuffle=False, transforms={"image": chain}))
    assert_says(caught, *phrases)


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (np.arange(3), "dict of arrays"),
        ({}, "dict of arrays"),
        ({1: np.arange(3)}, "name must be a string"),
        ({"": np.arange(3)}, "name cannot be ''"),
        ({"x": np.array([{}, []], object)}, "'x' holds Python objects"),
        ({"x": [[1, 2], [3]]}, "'x'"),
        ({"x": None}, "'x'"),
        ({"x": np.float32(3)}, "'x' is a scalar"),
        ({"x": np.zeros((0, 3))}, "no samples"),
        ({"x": np.zeros(3, "datetime64[s]")}, "'x' has the type datetime64[s]"),
        ({"x": np.zeros(3, [("a", "u1"), ("b", "f4")])}, "'x'"),
        ({"x": np.zeros([1] * 30)}, "'x' has too many axes"),
        ({"x": np.ma.masked_less(np.arange(3), 1)}, "'x' is masked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_not_published(request, data, phrase):
    name = f"refused-{request.node.callspec.indices['data']}"
    with pytest.raises(gpufeed.Error) as caught:
        gpufeed.publish(name, data, device="cpu")
    assert isinstance(caught.value, ValueError)
    assert_says(caught, phrase)
    with pytest.raises(gpufeed.NotFoundError):
        gpufeed.open(name)


@pytest.mark.parametrize(
    "name", ["", "a/b", "a\0b", "n" * 1000, None], ids=lambda name: repr(name)[:9]
)
def test_a_bad_name_to_publish(name):
    with pytest.raises(gpufeed.ArgumentError, match="name"):
        gpufeed.publish(name, ARRAYS, device="cpu")


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        (None, "cannot open a NoneType"),
        (np.arange(3), '{"data": array}'),
        ("", "the source cannot be ''"),
        ([], "at least one file"),
        ([1, 2], "a path must be a string"),
        ({}, "needs a field"),
        ({"x": 3}, "not a source or an array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_source(source, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        gpufeed.open(source, device="cpu")
    assert_says(caught, phrase)


def test_a_gpu_that_is_not_there_is_an_error_and_no_fallback(dataset):
    with pytest.raises(gpufeed.DeviceError, match=r"GPU|CUDA"):
        dataset.loader(2, device="cuda:63" if has_gpu() else "cuda")


def test_cupy_is_refused_on_the_cpu(dataset):
    with pytest.raises(gpufeed.DeviceError, match="CuPy needs a GPU"):
        dataset.loader(2, framework="cupy")


@pytest.mark.parametrize("options", [{}, {"fields": ["image"]}], ids=["unknown", "left-out"])
def test_tuples_of_a_field_that_batches_lack(dataset, options):
    name = "label" if options else "labels"
    with pytest.raises(gpufeed.ArgumentError, match=f"'{name}'"):
        dataset.loader(2, **options).tuples("image", name)


def test_a_bad_rank_in_the_environment(dataset, monkeypatch):
    monkeypatch.setenv("RANK", "first")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(gpufeed.ArgumentError, match="RANK and WORLD_SIZE are 'first' and '2'"):
        dataset.loader(2, shard="auto")

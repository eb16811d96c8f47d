"""What new users write, by habit or by a slip, gets a message with the cause and the way out."""

import json
import pickle
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import assert_same, assert_says, noise, run_python, save_scenes, wait_until

IMAGES = noise((6, 4, 4, 3))


@pytest.fixture
def ds(daemon):
    return gpufeed.open({"image": IMAGES, "label": np.arange(6)}, device="cpu")


def attempt(code, ds, error):
    loader = ds.loader(2)
    names = {"gpufeed": gpufeed, "T": T, "np": np, "ds": ds, "loader": loader}
    with pytest.raises(error) as caught:
        exec(code, {**names, "batch": loader.peek()})
    return caught


@pytest.mark.parametrize(
    ("code", "cause", "way_out"),
    [
        ("gpufeed.open('x', image_size=(8, 8))", "no 'image_size'", "T.Resize"),
        ("gpufeed.open('x', validation_split=0.2)", "no 'validation_split'", "ds.split"),
        ("gpufeed.open('x', class_names=['a'])", "no 'class_names'", "classes="),
        ("gpufeed.open('x', batch_size=8)", "no 'batch_size'", "ds.loader"),
        ("gpufeed.open('x', clases=['a'])", "no option 'clases'", "classes"),
        ("gpufeed.open('x', device='gpu')", "'gpu' is not a device", '"cuda:N"'),
        ("gpufeed.open('x', device='cuda0')", "'cuda0' is not a device", '"cuda:N"'),
        ("gpufeed.open('s3://bucket/train')", "is a URL", "download or mount"),
        ("gpufeed.open((np.ones(3), np.ones(3)))", "cannot open a tuple", "a dict such as"),
        ("ds.loader(2, num_workers=4)", "no 'num_workers'", "leave it out"),
        ("ds.loader(2, sampler=None)", "no 'sampler'", 'shard="auto"'),
        ("ds.loader(2, collate_fn=print)", "no 'collate_fn'", "loader.map"),
        ("ds.loader(2, fields={'image': 'label'})", "does not rename", "open(fields="),
        (
            "class Small(T.Resize): ...\nds.loader(2, transforms={'image': [Small(2)]})",
            "not one of gpufeed.transforms",
            "loader.map",
        ),
        ("ds.loader(2, shufle=True)", "no 'shufle'", "it takes batch_size, shuffle, seed"),
        ("ds.loader(2, shuffle='False')", "not 'False'", "shuffle must be True or False"),
        ("ds.loader(2, shuffle=None)", "not None", "shuffle must be True or False"),
        ("ds.loader(2, drop_last='no')", "not 'no'", "drop_last must be True or False"),
        ("ds.loader(2, pad_last=8)", "not 8", "pad_last must be True or False"),
        ("ds.stats('image', scale=255)", "not 255", "scale must be True or False"),
        ("gpufeed.publish('x', {'x': [1]}, replace='no')", "not 'no'", "replace must be True or"),
        ("ds.split([3, 3], random_state=1)", "no 'random_state'", "seed="),
        ("ds[:3]", "not slice", "ds.subset"),
        ("np.asarray(ds)", "not one array", "ds[name], of 'image', 'label'"),
        ("ds['label'] == 1", "no arithmetic", "ds['label'].numpy()"),
        ("ds['image'][:, 0]", "by rows alone", "numpy()"),
        ("np.asarray(ds['label'][[2, 0]])", "not a rising slice", "labels need that"),
        ("loader[0]", "DataLoader", "loop over it"),
        ("np.asarray(loader)", "not an array", "gpufeed.keras.feed"),
        ("loader.tuples()", "names of fields", 'tuples("image", "label")'),
        ("loader.tuples(['image', 'label'])", "names of fields", 'tuples("image", "label")'),
        ("batch['images']", "no field 'images'", "'image', 'label'"),
        ("batch[0]", "is a dict", "loader.tuples('image', 'label')"),
        ("ds.close(); ds[0]", "dataset is closed", "open it again"),
        ("loader.close(); list(loader)", "loader is closed", "make another"),
    ],
)
def test_a_wrong_call(ds, code, cause, way_out):
    assert_says(attempt(code, ds, gpufeed.Error), cause, way_out)


@pytest.mark.parametrize(
    ("code", "way_out"),
    [
        ("gpufeed.DataLoader", "ds.loader"),
        ("T.ToTensor", 'ToDtype("float32", scale=True) and ChannelsFirst()'),
        ("T.RandomPerspective", "loader.map"),
        ("ds.class_names", "ds.classes"),
        ("ds.batch", "ds.loader"),
        ("ds['label'].max", "numpy()"),
        ("loader.take", "peek()"),
        ("batch['image'].cuda", 'framework="torch"'),
    ],
)
def test_an_attribute_of_another_library(ds, code, way_out):
    missing = code.rpartition(".")[2]
    assert_says(attempt(code, ds, AttributeError), f"no attribute {missing!r}", way_out)


@pytest.mark.parametrize("false", [0, np.False_], ids=repr)
def test_a_flag_may_be_a_number_or_numpys(ds, false):
    assert ds.loader(6, shuffle=false).peek().indices.tolist() == list(range(6))


def test_a_dataset_in_a_data_loader_works_with_a_warning(ds):
    torch = pytest.importorskip("torch")
    with pytest.warns(UserWarning, match="one sample at a time.*ds.loader"):
        (batch,) = torch.utils.data.DataLoader(ds, batch_size=6)
    assert_same(batch["image"].numpy(), IMAGES)


def test_arrays_on_the_host_convert_when_asked_directly(ds):
    """As TensorFlow asks."""
    assert_same(ds.loader(6, shuffle=False).peek()["image"].__array__(), IMAGES)
    assert_same(ds["image"].__array__("float32"), IMAGES.astype("float32"))


@pytest.mark.parametrize(
    "derive",
    [lambda loader: loader.tuples("label"), lambda loader: loader.map(lambda batch: batch)],
    ids=["tuples", "map"],
)
def test_a_new_loader_for_each_epoch_warns_if_it_repeats_a_shuffle(ds, derive):
    shuffled, ordered, numbered = ds.loader(2), ds.loader(2, shuffle=False), ds.loader(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        list(derive(shuffled))
        for epoch in range(2):
            list(derive(ordered))
            numbered.set_epoch(epoch)
            list(derive(numbered))
    with pytest.warns(UserWarning, match="repeats epoch 0.*before the loop"):
        derive(shuffled)


@pytest.mark.skipif(not find_spec("sklearn"), reason="scikit-learn is not installed")
def test_a_pipeline_with_no_network_needs_no_keras():
    output = run_python("""
        import sys, gpufeed
        sys.modules.update(keras=None, scikeras=None)
        print(gpufeed.sklearn.ToDevice())
        try:
            gpufeed.sklearn.KerasClassifier
        except gpufeed.FrameworkError as error:
            print(error)
    """)
    assert output.startswith("ToDevice()\ngpufeed.sklearn.KerasClassifier needs the package scik")


def test_folders_of_splits_are_not_quietly_taken_for_classes(tmp_path):
    for folder in ("pets/Train/cat", "pets/val/cat", "vehicles/train", "vehicles/car"):
        save_scenes(tmp_path / folder, 1, 8, 8)
    with pytest.warns(UserWarning, match="Train, val are taken for classes.*each by itself"):
        gpufeed.open(tmp_path / "pets")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert gpufeed.open(tmp_path / "vehicles").classes == ["car", "train"]
        assert gpufeed.open(tmp_path / "pets", classes=["val", "Train"]).classes == ["val", "Train"]


def test_names_are_not_indexed_by_an_array(tmp_path):
    save_scenes(tmp_path, 2, 8, 8)
    with pytest.raises(gpufeed.ArgumentError, match=r"ds.subset\(indices\).names"):
        gpufeed.open(tmp_path).names[np.arange(2)]


def test_a_folder_beside_an_array_is_refused_after_pickling_too(tmp_path):
    save_scenes(tmp_path, 2, 8, 8)
    folder = pickle.loads(pickle.dumps(gpufeed.open(tmp_path)))
    with pytest.raises(gpufeed.ArgumentError, match="is in sorted order"):
        gpufeed.open({"image": folder, "label": [1, 0]}, device="cpu")


def test_a_warning_spells_a_name_as_it_is(tmp_path):
    save_scenes(tmp_path, 1, 8, 8)
    (tmp_path / "café").symlink_to("nowhere")
    with pytest.warns(UserWarning, match="café"):
        gpufeed.open(tmp_path)


def test_a_loader_that_two_threads_share(ds, daemon):
    loader = ds.loader(2)

    def is_refused():
        try:
            loader.stats()
        except gpufeed.ArgumentError as error:
            return "give each thread its own" in str(error)
        return False

    with ThreadPoolExecutor() as pool:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            batch = pool.submit(next, iter(loader))
            wait_until(is_refused, "the second thread is refused")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    assert len(batch.result().indices) == 2


def test_a_transform_that_is_called_says_where_it_goes():
    with pytest.raises(AttributeError, match=r"runs in the daemon.*transforms="):
        T.Resize(2)(IMAGES[0])


def test_mistakes_with_a_folder_of_images(tmp_path):
    save_scenes(tmp_path / "cat", 1, 8, 8)
    save_scenes(tmp_path / "dog", 1, 8, 16)
    with pytest.raises(gpufeed.DataError, match=r"cat: it is a folder.*open the one above"):
        gpufeed.open(tmp_path / "*")
    with pytest.raises(gpufeed.ArgumentError, match=r"field 'image' one by one"):
        gpufeed.open(tmp_path)["image"].numpy()
    with pytest.raises(gpufeed.ArgumentError, match=r"window= is for tokens"):
        gpufeed.open(tmp_path, window=3)


@pytest.mark.parametrize("spelling", ["fields=x,y", "fields=[x,y]"])
def test_a_list_on_the_command_line_may_have_brackets(daemon, tmp_path, spelling):
    np.savez(tmp_path / "all.npz", x=IMAGES, y=np.arange(6), z=np.arange(2))
    report = daemon.command("inspect", tmp_path / "all.npz", "--option", spelling, "--json")
    assert [field["name"] for field in json.loads(report)["fields"]] == ["x", "y"]

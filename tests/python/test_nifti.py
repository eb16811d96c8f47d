"""NIfTI and Analyze files give what nibabel reads from them, bit for bit."""

import gzip
import random
import struct

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, assert_serves, noise, samples
from test_outside_data import assert_is_expected, expectations

DTYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8", "c8", "c16"]
VOXELS = noise((9, 8, 7), "i2")


def saved(path, array, kind="Nifti1Image", order="<", comment=None, **members):
    """Stores the array as it is. The `members` go into the header afterwards, unchecked."""
    import nibabel

    kind = getattr(nibabel, kind)
    header = kind.header_class(endianness=order)
    header.set_data_dtype(array.dtype)
    if comment:
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment))
    path.parent.mkdir(exist_ok=True)
    kind(array, None, header).to_filename(path)
    if members:
        with nibabel.openers.Opener(path) as file:
            content = bytearray(file.read())
        stored = np.ndarray((), header.structarr.dtype, content)
        for name, value in members.items():
            stored[name] = value
        with nibabel.openers.Opener(path, "wb") as file:
            file.write(content)
    return path


def with_channels(array):
    return array.reshape(*(*array.shape, 1, 1)[:3], -1)


def nibabels(path, scaled=True):
    import nibabel

    voxels = nibabel.load(path).dataobj
    with np.errstate(invalid="ignore"):
        return with_channels(np.asanyarray(voxels) if scaled else voxels.get_unscaled())


def volume(path, **options):
    return gpufeed.open(path, device="cpu", **options)[0]["volume"]


def assert_same_bits(actual, expected, what=""):
    expected = expected.astype(expected.dtype.newbyteorder("="))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    assert_same(*(np.frombuffer(array.tobytes(), "u1") for array in [actual, expected]), what)


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_files_equal_nibabel(tmp_path, dtype):
    generator = random.Random(dtype)
    for number, ending in enumerate([".nii", ".nii.gz", ".hdr", ".hdr.gz"] * 2):
        shape = [generator.choice([1, 2, 3, 5, 11]) for _ in range(generator.randint(1, 4))]
        shape[generator.randrange(len(shape))] = generator.choice([7, 64, 67, 130])
        slope, intercept = generator.uniform(-3, 3), generator.uniform(-999, 999)
        slope, intercept = generator.choice([(slope, intercept), (slope, 0), (1, intercept)])
        path = saved(
            tmp_path / f"{number}{ending}",
            noise(shape, dtype, number),
            f"Nifti{generator.choice('12')}{'Image' if 'nii' in ending else 'Pair'}",
            order=generator.choice("<>"),
            comment=generator.choice([None, b"words" * 300]),
            **({"scl_slope": slope, "scl_inter": intercept} if number < 4 else {}),
        )
        assert_same_bits(volume(path), nibabels(path), path)
        if number < 4:
            assert_same_bits(volume(path, scaled=False), nibabels(path, scaled=False), path)


@pytest.mark.parametrize("slope", [0, np.nan, np.inf])
def test_a_slope_that_is_unset_means_no_scaling(tmp_path, slope):
    path = saved(tmp_path / "a.nii", VOXELS, scl_slope=slope, scl_inter=5)
    assert_same(volume(path), VOXELS[..., None])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_zeros_and_infinities_scale_as_in_nibabel(tmp_path, dtype):
    numbers = [0.0, -0.0, np.inf, -np.inf, 1.5]
    array = np.array([[(one, other) for one in numbers] for other in numbers], "f4").view(dtype)
    for number, (slope, intercept) in enumerate([(2, 0), (-2, 0), (1, 3), (-2, 3)]):
        path = saved(tmp_path / f"{number}.nii", array, scl_slope=slope, scl_inter=intercept)
        found, expected = (
            np.ascontiguousarray(read(path)).view("f8") for read in [volume, nibabels]
        )
        assert_same(np.isnan(found), np.isnan(expected))
        assert_same_bits(found[~np.isnan(found)], expected[~np.isnan(found)])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "members",
    [
        {},
        {"scl_slope": 0.3, "scl_inter": 7},
        {"scl_slope": 0.3, "scl_inter": np.nan},
        {"scl_slope": 0, "cal_min": 0.1, "cal_max": 9.7, "glmin": -300, "glmax": 4000},
    ],
)
def test_analyze_is_scaled_as_spm_does(tmp_path, order, members):
    path = saved(tmp_path / "a.hdr", VOXELS, "Spm2AnalyzeImage", order, **members)
    assert_same_bits(volume(path), nibabels(path))


@pytest.mark.parametrize("names", ["RGB", "RGBA"])
def test_colours_are_channels_and_are_never_scaled(tmp_path, names):
    colours = noise((70, 5, 66, len(names)))
    records = colours.view([(name, "u1") for name in names])[..., 0]
    assert_same(volume(saved(tmp_path / "a.nii.gz", records, scl_slope=2)), colours)


def test_the_components_of_vectors_are_channels(tmp_path):
    vectors = noise((4, 5, 6, 1, 3), "f4")
    assert_same(volume(saved(tmp_path / "a.nii", vectors)), vectors[:, :, :, 0])


@pytest.mark.filterwarnings("ignore:Using large vector Freesurfer hack")
@pytest.mark.parametrize("vertices", [40000, 163842])
def test_freesurfers_surfaces(tmp_path, vertices):
    surface = noise((vertices, 1, 1, 2))
    assert_same(volume(saved(tmp_path / "a.nii", surface)), surface)


def test_voxels_are_found_wherever_they_begin(tmp_path):
    assert_same(volume(saved(tmp_path / "zero.nii", VOXELS, vox_offset=0)), VOXELS[..., None])

    path = saved(tmp_path / "odd.nii", VOXELS, vox_offset=355.5)
    path.write_bytes(path.read_bytes()[:352] + b"pad" + VOXELS.tobytes("F") + b"surplus")
    assert_same(volume(path), VOXELS[..., None])

    path = saved(tmp_path / "pair.hdr", VOXELS, "Nifti1Pair", vox_offset=16)
    path.with_suffix(".img").write_bytes(bytes(16) + VOXELS.tobytes("F"))
    assert_same(volume(path), VOXELS[..., None])


def test_an_img_whose_voxels_look_like_gzip(tmp_path):
    array = np.frombuffer(gzip.compress(b"words"), "u1").reshape(-1, 1, 1, 1)
    path = saved(tmp_path / "a.hdr", array, "Nifti1Pair")
    assert_same(volume(path), array)
    assert_same(volume(path.with_suffix(".img")), array)


def test_gzip_of_several_members_and_with_a_surplus(tmp_path):
    content = saved(tmp_path / "a.nii", VOXELS).read_bytes()
    parts = [content[:100], b"", content[100:900], content[900:] + b"surplus", b""]
    (tmp_path / "b.nii.gz").write_bytes(b"".join(map(gzip.compress, parts)) + bytes(50))
    assert_same(volume(tmp_path / "b.nii.gz"), VOXELS[..., None])


def test_folders_are_classes(tmp_path, device):
    volumes = noise((5, 6, 5, 4, 2), "i2")
    names = ["ill/a.nii", "ill/b.nii.gz", "well/a.NII", "well/b.nii.gz", "well/c.nii"]
    for name, array in zip(names, volumes, strict=True):
        saved(tmp_path / name.lower(), array).rename(tmp_path / name)
    (tmp_path / "ill/a.json").write_text("{}")
    dataset = gpufeed.open(tmp_path, device=device)
    assert list(dataset.classes) == ["ill", "well"]
    assert [str(name)[-len(end) :] for name, end in zip(dataset.names, names, strict=True)] == names
    assert_serves(dataset, {"volume": volumes, "label": np.array([0, 0, 1, 1, 1])}, device, 2)


def test_files_may_differ_in_shape_and_type(tmp_path, device):
    paths = [
        saved(tmp_path / "a.nii", noise((3, 4, 5), "u1")),
        saved(tmp_path / "b.nii.gz", noise((6, 4, 5), "i2"), order=">", scl_slope=0.5, scl_inter=0),
        saved(tmp_path / "c.nii", noise((3, 4, 2), "f4"), "Nifti2Image"),
    ]
    dataset = gpufeed.open(tmp_path, device=device)
    assert dataset.fields["volume"].shape == (None, None, None, 1)
    for path, found in zip(paths, samples(dataset, device, field="volume"), strict=True):
        assert_same(found, nibabels(path).astype("f8"), path)


def test_a_folder_of_pairs(tmp_path):
    volumes = noise((3, 6, 5, 4, 1), "i2")
    for name, array in zip(["a.hdr", "b.hdr.gz", "c.hdr"], volumes, strict=True):
        saved(tmp_path / name, array, "Nifti1Pair")
    assert_serves(gpufeed.open(tmp_path, device="cpu"), {"volume": volumes}, "cpu")


def assert_refused(path, *phrases):
    with pytest.raises(gpufeed.DataError) as caught:
        volume(path)
    assert_says(caught, path.name, *phrases)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"dim": [0, 9, 8, 7, 1, 1, 1, 1]}, "gives 0 axes"),
        ({"dim": [8, 9, 8, 7, 1, 1, 1, 1]}, "gives 8 axes"),
        ({"dim": [3, 9, -8, 7, 1, 1, 1, 1]}, "axis 2 a size of -8"),
        ({"dim": [4, 9, 8, 7, 0, 1, 1, 1]}, "axis 4 a size of 0"),
        ({"dim": [5, 3, 4, 7, 2, 3, 1, 1]}, "two axes beyond x, y and z, of 2 and 3"),
        ({"dim": [4, 3, 4, 7, 2, 1, 1, 1], "datatype": 128}, "two axes beyond x, y and z"),
        ({"dim": [3, 2048, 1024, 1025, 1, 1, 1, 1]}, "past the limit of 4"),
        ({"dim": [4, 32767, 32767, 32767, 32767, 1, 1, 1]}, "past the limit of 4"),
        ({"datatype": 1}, "single bits"),
        ({"datatype": 1536}, "128-bit floats"),
        ({"datatype": 77}, "unknown datatype 77"),
        ({"vox_offset": 100}, "voxels at byte 100"),
        ({"vox_offset": 0, "comment": b"words"}, "voxels at byte 0"),
        ({"vox_offset": 2**31}, "the limit of 1"),
        ({"vox_offset": 9000}, "cut off"),
        ({"scl_slope": 2, "scl_inter": np.nan}, "pass scaled=False"),
    ],
)
@pytest.mark.parametrize("kind", ["Nifti1Image", "Nifti2Image"])
def test_a_bad_header_is_named_with_the_cause(tmp_path, kind, members, cause):
    assert_refused(saved(tmp_path / "a.nii", VOXELS, kind, **members), cause)


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]


def enlarged(content):
    return content[:42] + struct.pack("<3h", 999, 999, 99) + content[48:]


DAMAGES = {
    "header.nii": (lambda content: content[:200], "header is cut off after 200 bytes"),
    "short.nii": (lambda content: content[:-1], "cut off after 54351 of the 54352 bytes"),
    "magic.nii": (lambda content: flipped(content, 345), "does not begin like one"),
    "short.nii.gz": (lambda content: gzip.compress(content)[:-99], "cut off"),
    "trailer.nii.gz": (lambda content: gzip.compress(content)[:-3], "cut off"),
    "within.nii.gz": (lambda content: gzip.compress(content[:-9]), "54343 of the 54352 bytes"),
    "flipped.nii.gz": (lambda content: flipped(gzip.compress(content), 50000), "damaged"),
    "long.nii.gz": (lambda content: gzip.compress(content + bytes(65537)), "holds more than"),
    "promise.nii.gz": (lambda content: gzip.compress(enlarged(content)), "bytes can hold"),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, name):
    damage, cause = DAMAGES[name]
    content = saved(tmp_path / "good.nii", noise((30, 30, 30), "i2")).read_bytes()
    (tmp_path / name).write_bytes(damage(content))
    assert_refused(tmp_path / name, cause)


def test_half_a_pair_is_refused(tmp_path):
    path = saved(tmp_path / "a.hdr", VOXELS, "Nifti1Pair")
    path.with_suffix(".img").write_bytes(bytes(100))
    assert_refused(path, ".img", "cut off after 100 of the 1008 bytes")
    assert_refused(path.rename(tmp_path / "b.nii"), "voxels are in another file")


def test_other_peoples_files(outside_data):
    for path, row in expectations(outside_data, "nifti"):
        if row["shape"] != "-":
            found = volume(path, scaled=row["field"] != "unscaled")
            assert_is_expected(found if row["shape"].count(",") == 3 else found.squeeze(3), row)

"""Every kind of image, in every mode, against Pillow and against what was written."""

import csv
import hashlib
import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import gpufeed
from image_writers import bmp, bmp_rows, png, png_chunk, tiff
from support import assert_same, assert_says, noise, samples, scene

PALETTE = noise((256, 3), seed=9)
ORIENTATION = 0x112


def saved(image, kind, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, kind, **options
    )
    return file.getvalue()


def picture(mode, seed):
    """Random pixels in one of Pillow's modes, of a random size."""
    size = tuple(np.random.default_rng(seed).integers(1, 40, 2).tolist())
    image = Image.frombytes(mode, size, noise(4 * size[0] * size[1], seed=seed).tobytes())
    if mode in ("P", "PA"):
        image.putpalette(PALETTE.tobytes())
    return image


def levels(shape, bits, seed=0):
    return (noise(shape, "uint16", seed) >> (16 - bits)).astype("uint16" if bits > 8 else "uint8")


def by_pillow(content, mode="RGB"):
    return np.atleast_3d(Image.open(io.BytesIO(content)).convert(mode))


@pytest.fixture
def store(tmp_path):
    """Puts contents in files, whose names say nothing true about their kind."""
    paths = (tmp_path / f"{number:04}.JPEG" for number in itertools.count())

    def store(contents):
        chosen = list(itertools.islice(paths, len(contents)))
        for path, content in zip(chosen, contents, strict=True):
            path.write_bytes(content)
        return chosen

    return store


@pytest.fixture
def check(store):
    """Asserts that the contents, opened with the options, give the arrays."""

    def check(contents, arrays, device="cpu", **options):
        paths = store(contents)
        decoded = samples(gpufeed.open(paths, device=device, **options), device)
        for path, actual, expected in zip(paths, decoded, arrays, strict=True):
            assert_same(actual, expected, (path.name, options))

    return check


@pytest.fixture
def check_like_pillow(check):
    def check_like_pillow(contents, device="cpu"):
        check(contents, [by_pillow(content) for content in contents], device)
        check(contents, [by_pillow(content, "L") for content in contents], device, mode="gray")

    return check_like_pillow


@pytest.fixture
def refusal(store):
    def refusal(content, **options):
        (path,) = store([content])
        with pytest.raises(gpufeed.DataError) as caught:
            gpufeed.open([path], device="cpu", **options)[0]
        assert_says(caught, path)
        return str(caught.value)

    return refusal


WRITTEN_BY_PILLOW = [
    ("JPEG", "L RGB CMYK", {}),
    ("PNG", "1 L LA P RGB RGBA", {}),
    ("PNG", "L P", {"transparency": 3}),
    ("WEBP", "RGB RGBA", {}),
    ("WEBP", "RGB RGBA", {"lossless": True, "exact": True}),
    ("BMP", "1 L P RGB RGBA", {}),
    ("PPM", "1 L RGB", {}),
    ("TIFF", "1 L LA P PA RGB RGBA CMYK", {}),
    ("TIFF", "L RGB", {"big_tiff": True}),
    ("TIFF", "1 P RGB YCbCr", {"compression": "tiff_lzw", "strip_size": 200}),
    ("TIFF", "L RGBA", {"compression": "tiff_adobe_deflate", "tiffinfo": {317: 2}}),
    ("TIFF", "L CMYK", {"compression": "packbits"}),
    ("TIFF", "L RGB YCbCr", {"compression": "jpeg"}),
    ("TIFF", "1", {"compression": "group4"}),
    ("TIFF", "1 L", {"tiffinfo": {262: 0}}),
]


@pytest.mark.filterwarnings("ignore:Palette images")
def test_a_mixture_of_all_that_pillow_writes_equals_pillow(check_like_pillow, device):
    seeds = itertools.count()
    contents = [
        saved(picture(mode, next(seeds)), kind, **options)
        for kind, modes, options in WRITTEN_BY_PILLOW
        for mode in modes.split() * 2
    ]
    check_like_pillow([saved(scene(90, 120), "JPEG"), *contents], device)


@pytest.mark.parametrize(
    ("mode", "kinds"),
    [
        ("1", "PNG BMP TIFF PPM"),
        ("L", "PNG BMP TIFF PPM JPEG"),
        ("P", "PNG BMP TIFF"),
        ("LA", "PNG TIFF"),
        ("RGB", "PNG BMP TIFF PPM JPEG WEBP"),
        ("RGBA", "PNG TIFF WEBP"),
        ("CMYK", "TIFF JPEG"),
        ("I;16", "PNG TIFF PPM"),
        ("I", "TIFF"),
    ],
)
def test_native_mode_keeps_channels_and_depth(check, mode, kinds):
    contents = [saved(picture(mode, seed), kind) for seed, kind in enumerate(kinds.split() * 2)]
    dtype = {"I;16": "uint16", "I": "int32"}.get(mode, "uint8")
    images = [Image.open(io.BytesIO(content)) for content in contents]
    arrays = [np.where(image, 1, 0) if mode == "1" else np.array(image) for image in images]
    check(contents, [array.astype(dtype) for array in arrays], mode="native")


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_that_could_be_indexed_is_native_too(check, device, mode):
    content = saved(Image.fromarray(scene(90, 120)).convert(mode), "JPEG")
    check([content], [np.array(Image.open(io.BytesIO(content)))], device, mode="native")


@pytest.mark.parametrize(
    ("first", "other", "phrases"),
    [
        ("L", "RGB", ["is uint8 (None, None, 3)", "first is uint8 (None, None),"]),
        ("RGB", "L", ["is uint8 (None, None),", "first is uint8 (None, None, 3)"]),
        ("I;16", "L", ["is uint8 (None, None),", "first is uint16 (None, None),"]),
    ],
)
def test_native_mode_refuses_an_image_unlike_the_first(store, first, other, phrases):
    unlike = Image.fromarray(scene(90, 120)).convert(other)
    paths = store([saved(picture(first, 0), "PNG"), saved(unlike, "JPEG")])
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(paths, mode="native", device="cpu")[1]
    assert_says(caught, paths[1], *phrases, 'pass mode="rgb"')


def test_sixteen_bits_are_scaled_and_not_clipped(check):
    gray = noise((9, 11), "uint16")
    contents = [saved(gray, "PNG"), saved(gray, "TIFF"), tiff(gray, order=">"), tiff(~gray, 0)]
    high = (gray >> 8).astype(np.uint8)[..., None]
    check(contents, [high] * 4, mode="gray")
    check(contents, [high.repeat(3, 2)] * 4)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "MPO"])
def test_the_first_frame_is_read(check_like_pillow, kind):
    first, second = (Image.fromarray(scene(20, 30, seed)) for seed in (1, 2))
    check_like_pillow([saved(first, kind, save_all=True, append_images=[second])])


def test_a_first_frame_that_is_smaller_than_its_canvas_keeps_its_place(check, check_like_pillow):
    frames = np.zeros((2, 30, 40, 4), np.uint8)
    frames[:, 8:20, 12:26] = noise((2, 12, 14, 4)) | 1
    options = {"save_all": True, "append_images": [Image.fromarray(frames[1])], "lossless": True}
    content = saved(frames[0], "WEBP", **options)
    assert content[content.index(b"ANMF") + 8] == 12 // 2
    check_like_pillow([content])
    check([content], [frames[0]], mode="native")


# ---- PNG


@pytest.mark.parametrize(
    ("colour_type", "channels", "depths"),
    [
        (0, (), [1, 2, 4, 8]),
        (3, (), [1, 2, 4, 8]),
        (2, (3,), [16]),
        (4, (2,), [16]),
        (6, (4,), [16]),
    ],
)
def test_png_of_every_depth(check, check_like_pillow, colour_type, channels, depths):
    # The palette is too short for some of the indices.
    before = png_chunk(b"gAMA", struct.pack(">I", 20000))
    before += png_chunk(b"PLTE", PALETTE[:2].tobytes()) if colour_type == 3 else b""
    arrays, contents = [], []
    for bits, size, interlaced in itertools.product(depths, [(3, 1), (10, 13)], [False, True]):
        arrays.append(levels(size + channels, bits, len(arrays)))
        contents.append(png(arrays[-1], bits, colour_type, interlaced, before))
    check(contents, arrays, mode="native")
    check_like_pillow(contents)


def test_png_metadata_of_any_size_is_passed_over(check):
    pixels = noise((4, 5, 3))
    before = png_chunk(b"tEXt", b"history\0" + bytes(9_000_000))
    before += png_chunk(b"iCCP", b"not a profile")
    check([png(pixels, 8, 2, before=before) + b"appended"], [pixels], exif=True)


# ---- BMP


def test_bmp_palettes_under_every_header(check, check_like_pillow):
    arrays, contents = [], []
    for bits, version in itertools.product([1, 4, 8], [12, 40, 64, 108, 124]):
        arrays.append(levels((5, 11), bits, version))
        is_top_down = version == 108
        rows = bmp_rows(arrays[-1] if is_top_down else arrays[-1][::-1], bits)
        height = -5 if is_top_down else 5
        contents.append(bmp(rows, 11, height, bits, version, palette=PALETTE[: 2**bits]))
    check(contents, arrays, mode="native")
    check_like_pillow(contents)


def test_bmp_variants_that_pillow_does_not_read(check):
    indices = levels((5, 11), 2)
    words = noise((5, 11), "uint16")
    nibbles = np.stack([words >> shift & 15 for shift in (8, 4, 0)], -1).astype(np.uint8)
    contents = [
        bmp(bmp_rows(indices, 2), 11, -5, 2, palette=PALETTE[:4]),
        bmp(bmp_rows(indices[::-1], 4), 11, 5, 4, 16, palette=PALETTE[:4]),
        bmp(bmp_rows(words, 16), 11, -5, 16, 40, 6, masks=(0xF00, 0xF0, 0xF, 0xF000)),
    ]
    check(contents, [PALETTE[indices], PALETTE[indices], 17 * nibbles])


def test_bmp_bit_fields(check, check_like_pillow):
    cases = [
        (16, 40, ()),
        (16, 40, (0xF800, 0x7E0, 0x1F)),
        (16, 124, (0x7C00, 0x3E0, 0x1F, 0)),
        (32, 40, ()),
        (32, 52, (0xFF000000, 0xFF0000, 0xFF00)),
        (32, 56, (0, 0, 0, 0)),
        (32, 108, (0xFF000000, 0xFF00, 0xFF, 0xFF0000)),
    ]
    contents = []
    for bits, version, masks in cases:
        rows = bmp_rows(noise((20, 21), f"uint{bits}"), bits)
        contents.append(bmp(rows, 21, 20, bits, version, 3 if masks else 0, masks=masks))
    check_like_pillow(contents)
    check(contents[-2:], [by_pillow(content, "RGBA") for content in contents[-2:]], mode="native")


RLE8 = bmp(
    bytes.fromhex("0207 0003 01020300 0000 0109 0002 0201 0404 0000 0001"), 5, 4, 8, 40, 1, PALETTE
)
RLE4 = bmp(bytes.fromhex("05ab 0000 0005 12345000 0000 01f0 0001"), 5, 4, 4, 40, 2, PALETTE[:16])


def test_bmp_run_lengths(check):
    eight = [[7, 7, 1, 2, 3], [9, 0, 0, 0, 0], [0, 0, 0, 4, 4], [0] * 5]
    four = [[10, 11, 10, 11, 10], [1, 2, 3, 4, 5], [15, 0, 0, 0, 0], [0] * 5]
    indices = np.array([eight, four], np.uint8)[:, ::-1]
    check([RLE8, RLE4], indices, mode="native")
    check([RLE8, RLE4], PALETTE[indices])


# ---- PNM


def pnm(array, brightest, is_text, blank=b"\n"):
    magic = (2 if is_text else 5) + (array.ndim == 3)
    header = [b"P%d" % magic, b"# 1 2", b"%d %d" % array.shape[1::-1], b"%d" % brightest]
    body = array.astype(array.dtype.newbyteorder(">")).tobytes()
    return blank.join([*header, b" \t".join(b"%d" % n for n in array.flat) if is_text else body])


@pytest.mark.parametrize("brightest", [1, 6, 100, 255, 1000, 65535])
def test_pnm_of_any_maximum(check, check_like_pillow, brightest):
    dtype = "uint8" if brightest < 256 else "uint16"
    array = (noise((9, 7, 3), "uint32") % (brightest + 1)).astype(dtype)
    contents = [pnm(array, brightest, is_text) for is_text in (False, True)]
    check_like_pillow(contents)
    contents += [pnm(array, brightest, is_text, b"\r\n") for is_text in (False, True)]
    check(contents, [array] * 4, mode="native")
    gray = [pnm(array[..., 0], brightest, is_text) for is_text in (False, True)]
    check(gray, [by_pillow(contents[0])[..., :1]] * 2, mode="gray")


def test_a_text_bitmap_needs_no_blanks(check_like_pillow):
    check_like_pillow([b"P1\n3 2\n101\n# a remark\n0 01", b"P1 1 1 0\n"])


@pytest.mark.parametrize(
    "text",
    [
        b"BMW makes cars, and so do others.",
        b"P1 is the most urgent kind of ticket",
        b"P2 10 20 30 apples",
        b"P4 2019 12\nresults of the quarter",
        b"P6 640 480 255 is how such a header reads",
        b"GIF89a is a format with a long history",
        b"The new WEBP format",
    ],
)
def test_text_does_not_pass_for_an_image(tmp_path, text):
    (tmp_path / "note").write_bytes(text)
    with pytest.raises(gpufeed.DataError, match="none of the formats"):
        gpufeed.open(tmp_path / "note")


def test_a_file_with_no_ending_is_told_by_its_content(tmp_path):
    letters = np.full((30, 40), ord("e"), np.uint8)
    contents = [saved(letters, kind) for kind in ("PPM", "BMP", "PNG", "TIFF")]
    contents += [pnm(letters, 255, True), saved(letters, "TIFF", big_tiff=True)]
    contents.append(contents[0].replace(b"\n", b"\n" + b"# a long story\n" * 99, 1))
    for number, content in enumerate(contents):
        (tmp_path / str(number)).write_bytes(content)
        dataset = gpufeed.open(tmp_path / str(number), mode="native", device="cpu")
        assert_same(dataset[0]["image"], letters, number)


# ---- TIFF

LAYOUTS = [
    {"order": order, "tile": tile, "planar": planar}
    for order, tile, planar in itertools.product("<>", [None, (16, 32)], [False, True])
]


@pytest.mark.parametrize(
    ("dtype", "channels"),
    [
        ("uint8", 5),
        ("int8", 2),
        ("uint16", 13),
        ("int16", 3),
        ("uint32", 2),
        ("float16", 2),
        ("float32", 4),
        ("float64", 2),
    ],
)
def test_tiff_bands_in_every_layout(check, dtype, channels):
    bands = noise((19, 37, channels), dtype)
    check([tiff(bands, **layout) for layout in LAYOUTS], [bands] * len(LAYOUTS), mode="native")


@pytest.mark.parametrize("bits", [1, 2, 4, 12, 14])
def test_tiff_samples_that_are_not_whole_bytes(check, bits):
    array = levels((19, 37, 3), bits)
    contents = [tiff(array, 2, bits, **layout) for layout in LAYOUTS]
    check(contents, [array] * len(LAYOUTS), mode="native")
    check(contents[:1], [np.rint(array / (2**bits - 1) * 255).astype(np.uint8)])


def test_tiff_colours_equal_pillow(check_like_pillow):
    colour_map = {320: noise(3 * 16, "uint16").tolist()}
    check_like_pillow(
        [
            tiff(noise((19, 37, 3)), 2, tile=(16, 16), planar=True),
            tiff(noise((19, 37, 3), "uint16"), 2),
            tiff(noise((19, 37, 4)), 2, tags={338: [1]}),
            tiff(noise((19, 37, 5)), 2, tags={338: [0, 0]}),
            tiff(noise((19, 37, 4), "uint16"), 5, order=">"),
            tiff(noise((19, 37, 3)), 6, tags={530: [1, 1]}),
            tiff(levels((19, 37), 4), 0, 4),
            tiff(levels((19, 37), 4), 3, 4, tags=colour_map),
            tiff(noise((19, 37)).astype("int32")),
            tiff(noise((19, 37)).astype("float32")),
            tiff(noise((19, 37)), tags={274: [99], 65000: [1]}),
        ]
    )


def test_tiff_of_any_type_converts_if_its_values_fit_a_byte(check):
    pixels = noise((9, 11, 3)) >> 1
    types = ["i1", "i2", "i4", "i8", "u4", "u8", "f2", "f4", "f8"]
    check([tiff(pixels.astype(dtype), 2) for dtype in types], [pixels] * len(types))


@pytest.mark.parametrize(
    "description",
    [
        '{"shape": [3, 40, 50]}',
        '{"crop": {"shape": [1]}, "axes": "ZYX", "shape": [1, 3, 40, 50]}',
        "ImageJ=1.11a\nimages=3\nslices=3\n",
        '<?xml version="1.0"?><OME><Image><Pixels SizeC="3" SizeZ="1" SizeT="1"/></Image></OME>',
    ],
)
def test_tiff_pages_that_are_one_array_are_refused(check, refusal, description):
    stack = noise((3, 40, 50))
    rest = [Image.fromarray(page) for page in stack[1:]]
    whole = saved(stack[0], "TIFF", save_all=True, append_images=rest, description=description)
    first = saved(stack[0], "TIFF", description=description)
    for content, mode in [(whole, "rgb"), (whole, "native"), (first + stack[1:].tobytes(), "rgb")]:
        message = refusal(content, mode=mode)
        assert "one array in 3 pages" in message
        assert 'planarconfig="contig"' in message
    check([first], stack[:1], mode="native")


@pytest.mark.parametrize(
    "description", ['{"shape": [9, 11, 3]}', "ImageJ=1\nimages=1\n", "images=2"]
)
def test_tiff_pages_that_stand_alone_give_the_first(check, description):
    pixels = noise((9, 11, 3))
    rest = [Image.fromarray(~pixels)]
    check(
        [saved(pixels, "TIFF", save_all=True, append_images=rest, description=description)],
        [pixels],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tiff(np.full((2, 2), 0.5, "float32")), "float32 numbers that 8 bits cannot"),
        (tiff(np.full((2, 2), np.nan, "float32")), "float32 numbers that 8 bits cannot"),
        (tiff(np.full((2, 2), -1, "int16")), "int16 numbers that 8 bits cannot"),
        (tiff(np.full((2, 2), 256, "uint32")), "uint32 numbers that 8 bits cannot"),
        (tiff(np.full((2, 2), 2**32, "int64")), "int64 numbers that 8 bits cannot"),
        (tiff(noise((2, 2, 13), "uint16")), "13 channels of uint16 are not gray, RGB or CMYK"),
        (tiff(noise((2, 2, 3)), 8), "3 channels of uint8 are not gray, RGB or CMYK"),
    ],
    ids=["fraction", "nan", "negative", "large", "vast", "bands", "lab"],
)
def test_what_has_no_rgb_points_to_native_mode(refusal, content, cause):
    assert f'{cause}; pass mode="native"' in refusal(content)


# ---- Orientation


def exif_of(orientation, endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x10F] = "a maker, whose tag comes first"
    exif[ORIENTATION] = orientation
    return exif.tobytes()


def transposed(content, mode):
    return np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert(mode))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("PNG", "RGBA", {}),
        ("WEBP", "RGB", {}),
        ("TIFF", "L", {"compression": "tiff_lzw"}),
        ("TIFF", "YCbCr", {"compression": "tiff_lzw"}),
    ],
)
def test_orientation_is_applied_only_if_asked(check, kind, mode, options):
    image = Image.fromarray(scene(35, 50)).convert(mode)
    contents = [saved(image, kind, exif=exif_of(n, "<>"[n % 2]), **options) for n in range(1, 9)]
    check(contents, [by_pillow(contents[0])] * 8)
    check(contents, [transposed(content, "RGB") for content in contents], exif=True)
    native = mode.replace("YCbCr", "RGB")
    check(contents, [transposed(content, native) for content in contents], exif=True, mode="native")


def test_orientation_of_jpeg(check, device):
    contents = [saved(scene(90, 120), "JPEG", exif=exif_of(n, "<>"[n % 2])) for n in range(10)]
    check(contents, [by_pillow(contents[0])] * 10, device)
    check(contents, [transposed(content, "RGB") for content in contents], device, exif=True)


def test_orientation_wherever_pillow_finds_it(check):
    pixels = scene(6, 9)
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    exif = exif_of(6)
    profile = b"\nexif\n%8d\n%s\n" % (len(exif), exif.hex("\n", -36).encode())
    chunks = [
        png_chunk(b"eXIf", exif[6:]),
        png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0en\0\0" + xmp),
        png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(xmp)),
        png_chunk(b"tEXt", b"Raw profile type exif\0" + profile),
        png_chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile)),
    ]
    contents = [png(pixels, 8, 2, after=chunk) for chunk in chunks]
    contents += [
        saved(pixels, "JPEG", xmp=b"<tiff:Orientation>8</tiff:Orientation>"),
        saved(pixels, "JPEG", xmp=xmp, exif=exif_of(5)),
        saved(pixels, "WEBP", xmp=xmp),
        saved(pixels, "TIFF", tiffinfo={700: xmp}, compression="tiff_lzw"),
    ]
    turned = [transposed(content, "RGB") for content in contents]
    assert {array.shape for array in turned} == {(9, 6, 3)}
    check(contents, turned, exif=True)


def test_exif_that_is_cut_off_turns_nothing(check):
    pixels = scene(6, 9)
    chunks = [png_chunk(b"eXIf", exif_of(6)[6:][:size]) for size in range(0, 34, 3)]
    check([png(pixels, 8, 2, before=c) for c in chunks], [pixels] * len(chunks), exif=True)


# ---- Bad files

SCENE = scene(24, 32)
WHOLE = {
    "png": saved(SCENE, "PNG"),
    "webp": saved(SCENE, "WEBP"),
    "bmp": saved(SCENE, "BMP"),
    "rle": RLE8,
    "tiff": saved(SCENE, "TIFF"),
    "lzw": saved(SCENE, "TIFF", compression="tiff_lzw"),
    "ppm": saved(SCENE, "PPM"),
    "text": pnm(SCENE // 26, 9, True),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_that_is_cut_off_anywhere_is_refused(store, kind):
    whole = WHOLE[kind]
    sizes = [1, 3, 9, 13, 17, 30, 60, len(whole) // 2, len(whole) - 5, len(whole) - 1]
    paths = store([whole, *(whole[:size] for size in sizes)])
    dataset = gpufeed.open(paths, device="cpu")
    assert dataset[0]["image"].ndim == 3
    for index in range(1, len(paths)):
        with pytest.raises(gpufeed.DataError, match=f"{paths[index].name}.*replace or remove"):
            dataset[index]


def spoiled(content, place, count=8):
    return content[:place] + b"\xff" * count + content[place + count :]


def with_riff_size(content):
    return content[:4] + struct.pack("<I", len(content) - 8) + content[8:]


DOT = np.zeros((1, 1), np.uint8)
VAST = "20000 x 20000, past the limit of 250000000 pixels"
VAST_CANVAS = b"RIFF....WEBPVP8X\x0a\0\0\0\2\0\0\0" + (19999).to_bytes(3, "little") * 2
TIFF_JPEG = saved(SCENE, "TIFF", compression="jpeg")
BAD = {
    "gif": (saved(SCENE, "GIF"), "a GIF image, which is not read; convert it"),
    "avif": (b"\0\0\0\x1cftypavif" + bytes(20), "an AVIF image"),
    "heic": (b"\0\0\0\x18ftypheic" + bytes(20), "a HEIC image"),
    "jxl": (b"\xff\x0a" + bytes(20), "a JPEG XL image"),
    "boxed jxl": (b"\0\0\0\x0cJXL \r\n\x87\n", "a JPEG XL image"),
    "png header": (WHOLE["png"][:20], "PNG data ends within its header"),
    "png rows": (png(SCENE, 8, 2, size=(32, 25)), "Not enough image data"),
    "png spoiled": (spoiled(WHOLE["png"], 500), "PNG data is damaged"),
    "png pixels": (png(DOT, 8, 0, size=(20000, 20000)), VAST),
    "png side": (png(DOT, 8, 0, size=(1000001, 1)), "limit of 1000000 pixels a side"),
    "webp half": (WHOLE["webp"][:100], f"ends at byte 100 of {len(WHOLE['webp'])}"),
    "webp chunk": (with_riff_size(WHOLE["webp"][:100]), "WebP data is damaged"),
    "webp pixels": (with_riff_size(VAST_CANVAS), VAST),
    "bmp half": (WHOLE["bmp"][: 54 + 96 * 10], "BMP data ends at row 10 of 24"),
    "bmp version": (bmp(bytes(4), 1, 1, 24, 41), "no known version"),
    "bmp of jpeg": (bmp(bytes(4), 1, 1, 24, 40, 4), "24 bits a pixel and compression 4"),
    "bmp masks": (bmp(bytes(4), 1, 1, 16, 40, 3, masks=(5, 2, 8)), "not side by side"),
    "bmp empty": (bmp(b"", 0, 1, 24), "0 x 1 and has no pixels"),
    "bmp pixels": (bmp(b"\0\1", 20000, 20000, 8, 40, 1, PALETTE), VAST),
    "pnm half": (b"P5 2 3 255\nabc", "PNM data ends at row 1 of 3"),
    "pnm maximum": (b"P5 1 1 65536\nab", "header is not valid"),
    "pnm sample": (b"P2 1 1 7\n8", "above the header's maximum"),
    "pnm word": (b"P2 1 1 7\nx", "not a number"),
    "pnm pixels": (b"P4 20000 20000\n", VAST),
    "tiff half": (WHOLE["tiff"][:1000], "TIFF data ends in strip 1 of 1"),
    "tiff spoiled": (spoiled(tiff(SCENE, 2), 12), "TIFF data is damaged"),
    "tiff jpeg": (TIFF_JPEG[:99] + b"\xff\xd9" + TIFF_JPEG[101:], "premature end"),
    "tiff codec": (tiff(DOT, tags={259: [34712]}), "compression 34712"),
    "tiff depth": (tiff(DOT, tags={258: [24]}), "real samples of 24 bits"),
    "tiff complex": (tiff(DOT, tags={258: [64], 339: [6]}), "complex samples"),
    "tiff pixels": (tiff(DOT, tags={256: [20000], 257: [20000], 278: [20000]}), VAST),
    "tiff channels": (tiff(DOT, tags={277: [4097]}), "4097 channels, past the limit of 4096"),
    "tiff bytes": (
        tiff(DOT, tags={256: [15000], 257: [15000], 278: [15000], 277: [9]}),
        "past the limit of 2000000000 bytes",
    ),
    "tiff wide tiles": (tiff(DOT, tile=(16, 16), tags={322: [2**20]}), "far larger"),
    "tiff tiles": (tiff(DOT, tile=(16, 16), tags={322: [32768], 323: [32768]}), "far larger"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_image_is_named_with_its_cause(daemon, refusal, name):
    content, cause = BAD[name]
    logged = len(daemon.log())
    assert cause in refusal(content)
    printed = daemon.log()[logged:]
    assert "libpng" not in printed
    assert "TIFF:" not in printed


def test_pixels_are_charged_to_the_budget(start_daemon, store):
    start_daemon("--host-memory", "64M")
    paths = store([png(DOT, 8, 2, size=(10000, 10000))])
    with pytest.raises(gpufeed.Error, match="larger --host-memory"):
        gpufeed.open(paths, device="cpu")[0]


# ---- Other people's files


@pytest.mark.parametrize("folder", ["png", "webp", "bmp", "tiff"])
def test_files_of_other_writers_are_what_pillow_sees(outside_data, folder):
    with (outside_data / "formats/EXPECTED.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    rows = [row for row in rows if row["path"].startswith(f"{folder}/")]
    assert rows
    for row in rows:
        path = outside_data / "formats" / row["path"]
        mode = "native" if row["field"] == "native" else "rgb"
        array = gpufeed.open(path, mode=mode, device="cpu")[0]["image"]
        if "clips" in row["note"]:
            high = (np.array(Image.open(path)) >> 8).astype(np.uint8)
            assert_same(array, np.dstack([high] * 3), path)
        else:
            shape = ",".join(map(str, array.shape))
            found = (shape, array.dtype.name, hashlib.sha256(array).hexdigest())
            assert found == (row["shape"], row["dtype"], row["sha256"]), path

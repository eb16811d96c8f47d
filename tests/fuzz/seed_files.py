"""Writes small seeds for the fuzzer of files, with each format's own writer.

    seed_files.py FOLDER [TARGET...]

Each target gets a folder of its name. Those of formats hold bundles, as bundle.h describes.
"""

import io
import json
import shutil
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

TARGETS = {}
ROWS = np.arange(5 * 4 * 3).reshape(5, 4, 3)


def target(make_seeds):
    """Takes a generator of seeds, which is given an empty folder to write in."""
    TARGETS[make_seeds.__name__.removesuffix("_seeds")] = make_seeds
    return make_seeds


def bundle(folder, request, gzipped=()):
    """Takes all files out of the folder. The harness compresses those that are `gzipped`."""
    parts = [request.encode()]
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        name = str(path.relative_to(folder))
        parts += [f"\n==> {name}{'.gz' * (name in gzipped)}\n".encode(), path.read_bytes()]
    shutil.rmtree(folder)
    folder.mkdir()
    return b"".join(parts)


def picture(mode="RGB", height=7, width=9):
    y, x, channel = np.mgrid[:height, :width, :3]
    pixels = (x * (3 + 2 * channel) + y * 5 + x * y % 7 * 4).astype(np.uint8)
    if mode == "I;16":
        return Image.fromarray(pixels[..., 0] * np.uint16(257))
    image = Image.fromarray(pixels)
    return image.quantize(5) if mode == "P" else image.convert(mode)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@target
def jpeg_seeds(folder):
    """A thumbnail is never indexed, so these are larger than the others."""
    codings = [
        {},
        {"optimize": True},
        {"progressive": True},
        {"restart_marker_blocks": 3},
        {"restart_marker_blocks": 4},
        {"restart_marker_rows": 1},
    ]
    for coding in codings:
        yield encoded(picture("L", 81, 90), "JPEG", quality=20, **coding)
        for subsampling in range(3):
            image = picture("RGB", 53, 75)
            yield encoded(image, "JPEG", quality=20, subsampling=subsampling, **coding)
    yield encoded(picture("CMYK"), "JPEG")
    yield encoded(picture(), "JPEG", keep_rgb=True)


@target
def images_seeds(folder):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation
    for kind in ["JPEG", "PNG", "WEBP", "TIFF"]:
        yield encoded(picture(), kind, exif=exif)
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]:
        yield encoded(picture(mode), "PNG", compress_level=0)
    yield encoded(picture("P"), "PNG", transparency=1)
    for mode in ["1", "L", "P", "RGB", "RGBA"]:
        yield encoded(picture(mode), "BMP")
    # Pillow writes no run lengths: a run, an end of line, some literals, a move and the end.
    plain = encoded(picture("P"), "BMP")
    (start,) = struct.unpack_from("<I", plain, 10)
    yield plain[:30] + b"\1" + plain[31:start] + b"\x09\1\0\0\0\4\1\2\3\4\0\2\1\1\0\1"
    for mode in ["1", "L", "P", "RGBA", "CMYK", "YCbCr", "I;16", "I", "F"]:
        yield encoded(picture(mode), "TIFF")
    for mode in ["L", "RGB", "I;16"]:
        yield encoded(picture(mode), "PPM")
    for compression in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]:
        yield encoded(picture(), "TIFF", compression=compression)
    yield encoded(picture("1"), "TIFF", compression="group4")
    yield encoded(picture(), "TIFF", big_tiff=True)
    yield encoded(picture("RGBA"), "WEBP", lossless=True)
    yield encoded(picture(), "WEBP", save_all=True, append_images=[picture("L")])
    yield encoded(picture("L"), "JPEG")
    yield encoded(picture("CMYK"), "JPEG")


def numpy_arrays():
    records = np.zeros((3, 2), [("x", ">f4", (2,)), ("y", "u1"), ("z", [("w", "<i2")])])
    plain = [ROWS.astype(dtype) for dtype in ["u1", ">i2", "?", "c8", "U1"]]
    return [*plain, np.asfortranarray(ROWS, "f4"), records, np.asfortranarray(records)]


@target
def npy_seeds(folder):
    for array in numpy_arrays():
        np.save(folder / "a.npy", array)
        yield bundle(folder, "a.npy")
    np.save(folder / "a.npy", ROWS)
    yield bundle(folder, "a.npy.gz", gzipped=["a.npy"])
    np.save(folder / "a.npy", ROWS[:2].astype("u1"))
    np.save(folder / "b.npy", np.asfortranarray(ROWS, ">i2"))
    yield bundle(folder, ".")
    np.save(folder / "a.npy", ROWS[:2].astype("u1"))
    np.save(folder / "b.npy", np.asfortranarray(ROWS, ">i2"))
    yield bundle(folder, ". stack=true", gzipped=["b.npy"])


@target
def npz_seeds(folder):
    for save in [np.savez, np.savez_compressed]:
        for array in numpy_arrays()[-3:]:
            save(folder / "a.npz", data=array, label=np.arange(len(array), dtype="u1"))
            yield bundle(folder, "a.npz")


@target
def idx_seeds(folder):
    for code, dtype in [(0x08, "u1"), (0x0B, ">i2"), (0x0D, ">f4")]:
        content = struct.pack(">xxBB3I", code, 3, *ROWS.shape) + ROWS.astype(dtype).tobytes()
        for name in ["a.idx", "a.idx.gz"]:
            (folder / name).write_bytes(content)
            yield bundle(folder, name)


@target
def nifti_seeds(folder):
    import nibabel

    colours = ROWS.astype("u1").view([(name, "u1") for name in "RGB"])
    for kind in [nibabel.Nifti1Image, nibabel.Nifti2Image]:
        for array in [ROWS.astype("i2"), ROWS.astype("c8").reshape(5, 2, 2, 1, 3), colours]:
            for order in "<>":
                header = kind.header_class(endianness=order)
                header.set_data_dtype(array.dtype)
                image = kind(array, None, header)
                image.header.set_slope_inter(*((1, 0) if array is colours else (0.5, 3)))
                image.to_filename(folder / "a.nii")
                yield bundle(folder, "a.nii")
        kind(ROWS.astype("u1"), None).to_filename(folder / "a.nii")
        yield bundle(folder, "a.nii.gz scaled=false", gzipped=["a.nii"])
    for name, array in [("one/a.nii.gz", ROWS.astype("u1")), ("two/b.nii", ROWS.T.astype("f4"))]:
        (folder / name).parent.mkdir()
        nibabel.Nifti1Image(array, None).to_filename(folder / name)
    yield bundle(folder, ".")


@target
def pairs_seeds(folder):
    import nibabel

    for kind in [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.Spm2AnalyzeImage]:
        for request, gzipped in [("a.hdr", []), ("a.img", []), (".", ["a.hdr", "a.img"])]:
            kind(ROWS.astype("i2"), None).to_filename(folder / "a.hdr")
            yield bundle(folder, request, gzipped)


@target
def safetensors_seeds(folder):
    from safetensors.numpy import save_file

    for dtype in ["?", "i2", "f4"]:
        tensors = {"data": ROWS.astype(dtype), "label": np.arange(5), "step": np.array(1)}
        save_file(tensors, folder / "a.safetensors", {"format": "np"})
        yield bundle(folder, "a.safetensors")
    for name, dtype in [("a", "u1"), ("b", "f2")]:
        save_file({"data": ROWS.astype(dtype)}, folder / f"{name}.safetensors")
    yield bundle(folder, ".")


@target
def tokens_seeds(folder):
    tokens = np.arange(40, dtype="<u2").tobytes()
    (folder / "a.bin").write_bytes(tokens)
    yield bundle(folder, "a.bin dtype=uint16 window=4 stride=3")
    for name in ["a.bin", "b.bin"]:
        header = struct.pack("<3i", 20240520, 1, 40).ljust(1024, b"\0")
        (folder / name).write_bytes(header + tokens)
    yield bundle(folder, ". window=4")
    for request in ["a.bin", "a.idx"]:
        index = struct.pack("<9sQBQQ2i2q3q", b"MMIDIDX", 1, 8, 2, 3, 15, 25, 0, 30, 0, 1, 2)
        (folder / "a.idx").write_bytes(index)
        (folder / "a.bin").write_bytes(tokens)
        yield bundle(folder, f"{request} window=4")


@target
def webdataset_seeds(folder):
    import webdataset

    members = [
        {"png": encoded(picture(), "PNG"), "cls": 3},
        {"npy": ROWS.astype(">i2"), "txt": "words"},
    ]
    layouts = [("USTAR_FORMAT", 1), ("GNU_FORMAT", 30), ("PAX_FORMAT", 30)]
    for layout, depth in layouts:
        for sample, name in zip(members, ["a.tar", "a.tar.gz"], strict=True):
            file = io.BytesIO()
            with webdataset.TarWriter(file, format=layout, mtime=0) as writer:
                for key in "ab":
                    writer.write({"__key__": "v1.0/" * depth + key, **sample})
            used = -(-len(file.getvalue().rstrip(b"\0")) // 512) * 512
            (folder / name).write_bytes(file.getvalue()[: used + 1024])
            yield bundle(folder, name)


@target
def tfrecord_seeds(folder):
    import tensorflow as tf

    def write(name, make_features):
        with tf.io.TFRecordWriter(str(folder / name)) as writer:
            for row in range(3):
                example = tf.train.Example(features={"feature": make_features(row)})
                writer.write(example.SerializeToString(deterministic=True))

    def numbers(row):
        return {
            "tokens": {"int64_list": {"value": [-1, 300, *range(row)]}},
            "point": {"float_list": {"value": [0.5, row]}},
            "text": {"bytes_list": {"value": [b"word" * row]}},
            "names": {"bytes_list": {"value": [b"cat", b""][:row]}},
        }

    def pictures(row):
        return {
            "image": {"bytes_list": {"value": [encoded(picture(width=3 + row), "PNG")]}},
            "label": {"int64_list": {"value": [row % 2]}},
        }

    for make_features in [numbers, pictures]:
        for gzipped in [[], ["a.tfrecord"]]:
            write("a.tfrecord", make_features)
            yield bundle(folder, ".", gzipped)

    # As TensorFlow Datasets leaves a folder.
    for split in ["train", "test"]:
        write(f"a-{split}.tfrecord-00000-of-00001", pictures)
    splits = [{"name": split, "shardLengths": ["3"]} for split in ["train", "test"]]
    features = {
        "image": {"image": {"dtype": "uint8"}},
        "label": {"classLabel": {"numClasses": "2"}},
    }
    (folder / "dataset_info.json").write_text(json.dumps({"name": "a", "splits": splits}))
    (folder / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))
    (folder / "label.labels.txt").write_text("cat\ndog\n")
    yield bundle(folder, ". split=train")


@target
def zarr_seeds(folder):
    import numcodecs
    import zarr
    from zarr import codecs

    def write(version, name=None, dtype="<i2", chunks=(4, 2, 3), **options):
        array = zarr.create_array(
            folder,
            name=name,
            shape=ROWS.shape,
            dtype=dtype,
            chunks=chunks,
            zarr_format=version,
            **options,
        )
        array[:4] = ROWS[:4]
        return bundle(folder, ".")

    compressors = [numcodecs.Blosc, numcodecs.Zstd, numcodecs.GZip, numcodecs.Zlib, numcodecs.LZ4]
    for compressor in compressors:
        yield write(2, compressors=compressor())
    filters = [numcodecs.Delta("<i2"), numcodecs.Shuffle(2)]
    yield write(2, compressors=None, filters=filters)
    yield write(2, "group/array", ">f4", compressors=None, order="F", fill_value=np.nan)
    for compressor in [codecs.BloscCodec, codecs.ZstdCodec, codecs.GzipCodec, codecs.Crc32cCodec]:
        yield write(3, compressors=compressor())
    filters = [codecs.TransposeCodec(order=(2, 0, 1))]
    yield write(3, "group/array", "c8", compressors=None, filters=filters)
    yield write(3, shards=(4, 4, 3))
    # Without the index's checksum, which the harness does not mend.
    for place in ["start", "end"]:
        sharding = codecs.ShardingCodec(
            chunk_shape=(2, 2, 3), index_codecs=[codecs.BytesCodec()], index_location=place
        )
        yield write(3, compressors=None, serializer=sharding)
    for version, name in [(2, "a.zarr"), (3, "b")]:
        zarr.create_array(folder / name, data=ROWS, chunks=(3, 2, 3), zarr_format=version)
    yield bundle(folder, ".")


@target
def hdf5_seeds(folder):
    import h5py
    import hdf5plugin

    chunked = {"chunks": (2, 2, 3)}
    layouts = [
        {},
        {"chunks": ROWS.shape, "compression": "lzf"},
        {**chunked, "compression": "gzip", "shuffle": True, "fletcher32": True},
        {**chunked, "maxshape": (None, 4, 3), "fillvalue": 7},
        {**chunked, "maxshape": (None, None, 3), **hdf5plugin.LZ4()},
    ]
    for version in ["earliest", "latest"]:
        for layout in layouts:
            with h5py.File(folder / "a.h5", "w", libver=version) as file:
                file.create_dataset("group/array", data=ROWS.astype(">i2"), **layout)
            yield bundle(folder, "a.h5")
        # More links than a group keeps in its own header.
        with h5py.File(folder / "a.h5", "w", libver=version) as file:
            file["flags"] = ROWS > 9
            file["records"] = np.zeros(5, [("x", "f4"), ("y", "u1")])
            file["soft"] = h5py.SoftLink("/flags")
            for number in range(8):
                file[f"link{number}"] = file["flags"]
        yield bundle(folder, "a.h5")


def main(folder, *names):
    if unknown := set(names) - set(TARGETS):
        sys.exit(f"there is no target {min(unknown)}; there are {', '.join(TARGETS)}")
    warnings.simplefilter("ignore")
    for name in names or TARGETS:
        seeds = Path(folder, name)
        seeds.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            for number, seed in enumerate(TARGETS[name](Path(scratch))):
                (seeds / f"{number:02}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])

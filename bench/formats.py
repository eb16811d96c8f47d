"""A cold read of each format, beside its usual Python reader.

Each run has a new daemon, and counts from `open` to the last batch of one epoch, in stored order,
on the device. The peers have the same cores. "Reading alone" is the ceiling that storage sets:
threads read the files' bytes and do nothing with them. All rates are of decoded bytes. It needs the
writers that the tests use.
"""

import io
import mmap
import os
import statistics
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

import gpufeed
from common import daemon, parser_for, save

CORES = len(os.sched_getaffinity(0))
SHARDS = max(CORES, 8)
BATCH_SIZE = 64
SIDE = 192
READERS = 32
PIECE_BYTES = 4 << 20
Batches = Iterable[NDArray[Any]]


@dataclass(frozen=True)
class Case:
    source: Path
    name: str
    peer: str
    read: Callable[[], Batches]
    options: dict[str, Any] = field(default_factory=dict)
    batch_size: int = BATCH_SIZE


def make_pictures(count: int) -> NDArray[np.uint8]:
    """Waves with some grain, which compress about as photographs do."""
    generator = np.random.default_rng(0)
    y, x = np.mgrid[:SIDE, :SIDE][..., None]
    pictures = np.empty((count, SIDE, SIDE, 3), np.uint8)
    for picture in pictures[:256]:
        across, down = generator.uniform(0.01, 0.1, (2, 3))
        waves = 128 + 100 * np.sin(x * across) * np.cos(y * down)
        picture[:] = waves + generator.integers(0, 4, waves.shape)
    pictures[:] = np.resize(pictures[:256], pictures.shape)
    return pictures


def encoded(picture: NDArray[np.uint8], kind: str) -> bytes:
    content = io.BytesIO()
    Image.fromarray(picture).save(content, kind)
    return content.getvalue()


def threaded(function: Callable[[Any], NDArray[Any]], items: Iterable[Any]) -> Batches:
    with ThreadPoolExecutor(CORES) as pool:
        yield from pool.map(function, items)


def in_batches(items: Any, size: int = BATCH_SIZE) -> Iterator[Any]:
    return (items[first : first + size] for first in range(0, len(items), size))


def decoded(files: Iterable[Any]) -> NDArray[np.uint8]:
    return np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])


def images(kind: str) -> Callable[[Path, NDArray[np.uint8]], Case]:
    def make(folder: Path, pictures: NDArray[np.uint8]) -> Case:
        contents = [encoded(picture, kind) for picture in pictures[:256]]
        paths = [folder / f"{number:06}.{kind}" for number in range(len(pictures))]
        for number, path in enumerate(paths):
            path.write_bytes(contents[number % 256])
        return Case(folder, "image", "Pillow", lambda: threaded(decoded, in_batches(paths)))

    return make


def webdataset_shards(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    import webdataset

    paths = [str(folder / f"{shard:03}.tar") for shard in range(SHARDS)]
    for path, share in zip(paths, np.array_split(pictures, SHARDS), strict=True):
        with tarfile.open(path, "w") as archive:
            for number, picture in enumerate(share):
                content = encoded(picture, "jpeg")
                member = tarfile.TarInfo(f"{Path(path).stem}-{number}.jpg")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    def read_shard(path: str) -> NDArray[np.uint8]:
        samples = webdataset.WebDataset(path, shardshuffle=False)
        return decoded(io.BytesIO(sample["jpg"]) for sample in samples)

    return Case(folder, "jpg", "webdataset", lambda: threaded(read_shard, paths))


def tfrecord_shards(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    paths = [str(folder / f"{shard:03}.tfrecord") for shard in range(SHARDS)]
    for path, share in zip(paths, np.array_split(pictures, SHARDS), strict=True):
        with tf.io.TFRecordWriter(path) as writer:
            for picture in share:
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(encoded(picture, "jpeg"))
                writer.write(example.SerializeToString())

    def parse(record: Any) -> Any:
        features = tf.io.parse_single_example(
            record, {"image": tf.io.FixedLenFeature((), "string")}
        )
        return tf.io.decode_jpeg(features["image"], dct_method="INTEGER_ACCURATE")

    def read() -> Any:
        records = tf.data.TFRecordDataset(paths).map(parse, num_parallel_calls=CORES)
        return records.batch(BATCH_SIZE).prefetch(2).as_numpy_iterator()

    return Case(folder, "image", "tf.data", read)


def zarr_store(version: int) -> Callable[[Path, NDArray[np.uint8]], Case]:
    def make(folder: Path, pictures: NDArray[np.uint8]) -> Case:
        import numcodecs
        import zarr

        options = {"compressors": numcodecs.Blosc()} if version == 2 else {}
        chunks = (8, SIDE, SIDE, 3)
        zarr.create_array(folder, data=pictures, chunks=chunks, zarr_format=version, **options)

        def read() -> Batches:
            array = zarr.open_array(folder, mode="r")
            return (array[first : first + 256] for first in range(0, len(pictures), 256))

        return Case(folder, "data", "zarr", read)

    return make


def table_file(kind: str) -> Callable[[Path, NDArray[np.uint8]], Case]:
    def make(folder: Path, pictures: NDArray[np.uint8]) -> Case:
        import pandas

        numbers = np.random.default_rng(0).integers(0, 10**5, (len(pictures) * 256, 16)) / 100
        path = folder / f"table.{kind}"
        getattr(pandas.DataFrame(numbers).add_prefix("x"), f"to_{kind}")(path, index=False)

        def read() -> Batches:
            frame = getattr(pandas, f"read_{kind}")(path)
            return in_batches(frame.drop(columns="x0").to_numpy(np.float32), 4096)

        return Case(path, "features", "pandas", read, {"label": "x0"}, batch_size=4096)

    return make


def hdf5_file(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    import h5py

    with h5py.File(folder / "data.h5", "w") as file:
        file.create_dataset("data", data=pictures, chunks=(8, SIDE, SIDE, 3), compression=1)
    return Case(
        folder / "data.h5",
        "data",
        "h5py",
        lambda: in_batches(h5py.File(folder / "data.h5")["data"]),
    )


def nifti_files(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    import nibabel

    volumes = pictures[..., 0].reshape(-1, BATCH_SIZE, SIDE, SIDE).astype(np.int16)
    paths = [folder / f"{number:04}.nii.gz" for number in range(len(volumes))]
    for path, volume in zip(paths, volumes, strict=True):
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), path)

    def read_file(path: Path) -> NDArray[Any]:
        return np.ascontiguousarray(nibabel.load(path).dataobj)[None, ..., None]

    return Case(folder, "volume", "nibabel", lambda: threaded(read_file, paths), batch_size=1)


def safetensors_file(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    from safetensors.numpy import load_file, save_file

    path = folder / "data.safetensors"
    save_file({"data": pictures}, path)
    return Case(path, "data", "safetensors", lambda: [load_file(path)["data"]])


def npy_files(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    paths = [folder / f"{shard:03}.npy" for shard in range(SHARDS)]
    for path, share in zip(paths, np.array_split(pictures, SHARDS), strict=True):
        np.save(path, share)

    def read() -> Batches:
        yield from in_batches(np.concatenate(list(map(np.load, paths))))

    return Case(folder, "data", "NumPy", read)


def npz_file(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    path = folder / "data.npz"
    np.savez(path, data=pictures)
    return Case(path, "data", "NumPy", lambda: in_batches(np.load(path)["data"]))


def token_file(folder: Path, pictures: NDArray[np.uint8]) -> Case:
    path = folder / "train.bin"
    pictures.tofile(path)

    def read() -> Batches:
        tokens = np.memmap(path, np.uint16, "r")
        for starts in in_batches(range(0, len(tokens) - 1023, 1024)):
            yield np.stack([tokens[start : start + 1024] for start in starts])

    return Case(path, "tokens", "numpy.memmap", read, {"window": 1024, "dtype": "uint16"})


CASES = {
    "png": images("png"),
    "webp": images("webp"),
    "bmp": images("bmp"),
    "tiff": images("tiff"),
    "webdataset": webdataset_shards,
    "tfrecord": tfrecord_shards,
    "zarr2-blosc": zarr_store(2),
    "zarr3-zstd": zarr_store(3),
    "hdf5-gzip": hdf5_file,
    "nifti-gzip": nifti_files,
    "safetensors": safetensors_file,
    "npy": npy_files,
    "npz": npz_file,
    "tokens": token_file,
    "csv": table_file("csv"),
    "parquet": table_file("parquet"),
}


def ours(case: Case, device: str) -> Iterator[torch.Tensor]:
    dataset = gpufeed.open(case.source, fields=[case.name], device=device, **case.options)
    for batch in dataset.loader(case.batch_size, shuffle=False, framework="torch"):
        yield batch[case.name]


def theirs(case: Case, device: str) -> Iterator[torch.Tensor]:
    for batch in case.read():
        yield torch.from_numpy(batch).to(device)


def files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*")))


def seconds_for(batches: Iterator[torch.Tensor], device: str) -> float:
    began = time.perf_counter()
    for _ in batches:
        pass
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began


def huge_buffer() -> mmap.mmap:
    buffer = mmap.mmap(-1, PIECE_BYTES, mmap.MAP_PRIVATE)
    buffer.madvise(mmap.MADV_HUGEPAGE)
    buffer.write(bytes(PIECE_BYTES))
    return buffer


def seconds_to_read(folder: Path, is_warm: bool) -> float:
    """Cold files are read past the page cache, whose new pages can cost more than the disk."""
    flags = os.O_RDONLY | (0 if is_warm else os.O_DIRECT)
    sizes = {path: path.stat().st_size for path in files_in(folder)}
    pieces = [(path, offset) for path in sizes for offset in range(0, sizes[path], PIECE_BYTES)]
    remaining = iter(pieces)

    def read_pieces(buffer: mmap.mmap) -> None:
        for path, offset in remaining:
            descriptor = os.open(path, flags)
            wanted = min(sizes[path] - offset, PIECE_BYTES)
            blocks = memoryview(buffer)[: wanted + -wanted % mmap.PAGESIZE]
            assert os.preadv(descriptor, [blocks], offset) == wanted
            os.close(descriptor)

    buffers = [huge_buffer() for _ in range(READERS)]
    with ThreadPoolExecutor(READERS) as pool:
        began = time.perf_counter()
        list(pool.map(read_pieces, buffers))
        return time.perf_counter() - began


def whole(batches: Iterator[torch.Tensor]) -> NDArray[Any]:
    return np.concatenate([batch.cpu().numpy().copy() for batch in batches])


def leave_page_cache(folder: Path) -> None:
    os.sync()
    for path in files_in(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def compare(case: Case, runs: int, folder: Path, device: str, is_warm: bool) -> dict[str, Any]:
    before = os.sync if is_warm else partial(leave_page_cache, folder)
    expected = whole(theirs(case, device))
    with daemon():
        assert np.array_equal(whole(ours(case, device)), expected)
    seconds: dict[str, list[float]] = {"gpufeed": [], case.peer: [], "reading alone": []}
    for _ in range(runs):
        with daemon():
            # A daemon that has been running has started its context on the GPU.
            gpufeed.publish("start", {"data": np.zeros(1)}, device=device)
            before()
            seconds["gpufeed"].append(seconds_for(ours(case, device), device))
        before()
        seconds[case.peer].append(seconds_for(theirs(case, device), device))
        before()
        seconds["reading alone"].append(seconds_to_read(folder, is_warm))
    rates = {
        name: sorted(round(expected.nbytes / run / 1e6) for run in runs)
        for name, runs in seconds.items()
    }
    ratio = statistics.median(rates["gpufeed"]) / statistics.median(rates[case.peer])
    return {"MB/s": rates, "ratio": round(ratio, 2)}


def main() -> None:
    parser = parser_for(__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cpu", "cuda"), default=default)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--batches", type=int, default=64, help="of 7 MB each")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--warm", action="store_true", help="leave the files in the page cache")
    arguments = parser.parse_args()

    pictures = make_pictures(arguments.batches * BATCH_SIZE)
    results = {}
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            case = CASES[name](Path(folder), pictures)
            results[name] = compare(
                case, arguments.runs, Path(folder), arguments.device, arguments.warm
            )
        print(name, results[name], flush=True)
    save(arguments.output, "formats-warm" if arguments.warm else "formats", results)


if __name__ == "__main__":
    main()

"""Records for test_tfrecord.py. As a program, it has TensorFlow write them into a folder."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path

import numpy as np

from shard_support import encoded
from support import noise, scene


def photograph(number):
    """A record as ImageNet's usual shards have it."""
    boxes = (1, 0, 0, 3, 1, 2, 0, 1, 1)[number]
    return {
        "image/encoded": [encoded(scene(9 + number, 20, number), "JPEG" if number else "PNG")],
        "image/class/label": np.int64([number + 1]),
        "image/class/text": [b"tench, Tinca tinca"[: 2 * number]],
        "image/object/bbox/xmin": noise(boxes, "float32", number),
        "image/object/bbox/label": np.full(boxes, number),
    }


def numbers(seed):
    generator = np.random.default_rng(seed)
    record = {}
    for dtype in ("int64", "float32"):
        for count in (1, 8, 17, 300):
            record[f"{dtype}/{count}"] = noise(count, dtype, seed)
        record[f"{dtype}/any"] = noise(generator.integers(40), dtype, seed)
    record["int64/300"] >>= generator.integers(64, size=300)
    record["raw"] = [
        noise(700_000 if seed == 20 else generator.integers(30_000), seed=seed).tobytes()
    ]
    return record


def clip(number):
    """A SequenceExample's context and lists."""
    steps = (0, 3, 1, 20)[number]
    lists = {
        "frames": noise((steps, 3), "float32", number),
        "tokens": noise((steps, 1), "int64", number),
        "ragged": [np.arange(step) for step in range(steps)],
        "words": [[b"word" * (step % 3) + b"s" * (step // 2)] for step in range(steps)],
    }
    return {"id": np.int64([number]), "tags": [b"a", b"b"][:number]}, lists


def described(number):
    """A record as TensorFlow Datasets stores the features that test_tfrecord.py describes."""
    return {
        "image": [encoded(scene(8, 8, number), "PNG")],
        "label": np.int64([number % 2]),
        "grid": np.arange(6) - number,
        "one": np.float32([number]),
        "flag": np.int64([number % 2]),
        "hash": np.int64([-1 - number]),
        "half": np.float32([number / 4]),
        "raw": [noise((number, 2), "int16").tobytes()],
        "objects/bbox": noise(4 * number, "float32"),
        "objects/label": np.int64([1]),
        "misfit": np.arange(3),
    }


def write_all(folder):
    # The writer and the messages load in a second, and the rest of the package takes many more.
    sys.modules["tensorflow"] = module_from_spec(find_spec("tensorflow"))
    import_module("tensorflow.python.pywrap_tensorflow")
    from tensorflow.core.example.example_pb2 import Example, SequenceExample
    from tensorflow.core.util.event_pb2 import Event
    from tensorflow.python.lib.io.tf_record import TFRecordWriter

    def feature(values):
        if isinstance(values, list):
            return {"bytes_list": {"value": values}}
        return {
            "float_list" if values.dtype.kind == "f" else "int64_list": {"value": values.tolist()}
        }

    def features(record):
        return {"feature": {name: feature(values) for name, values in record.items()}}

    def example(record):
        return Example(features=features(record))

    def sequence(number):
        context, lists = clip(number)
        lists = {name: {"feature": list(map(feature, steps))} for name, steps in lists.items()}
        return SequenceExample(context=features(context), feature_lists={"feature_list": lists})

    def write(name, messages, compression=""):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with TFRecordWriter(str(folder / name), compression) as writer:
            for message in messages:
                writer.write(message.SerializeToString())

    for shard, rows in enumerate([[0], [1, 2], [3, 4, 5, 6]]):
        write(f"imagenet/train-{shard:05}-of-00003", (example(photograph(row)) for row in rows))
    write("imagenet/validation-00000-of-00001", (example(photograph(row)) for row in (7, 8)))
    for compression in ("", "GZIP", "ZLIB"):
        write(f"numbers{compression}.tfrecord", map(example, map(numbers, range(40))), compression)
    for shard, rows in enumerate([[0], [1, 2, 3]]):
        write(f"clips/{shard}.tfrecords", map(sequence, rows))
    for name, rows in [
        ("train.tfrecord-00000-of-00002", [1]),
        ("train.tfrecord-00001-of-00002", [0, 2, 3]),
        ("train-extra.tfrecord-00000-of-00001", [4]),
    ]:
        write(f"toy/1.0.0/toy-{name}", map(example, map(described, rows)))
    write("events.tfrecord", [Event(wall_time=1.5, step=3)])


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))

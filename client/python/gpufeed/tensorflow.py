"""A loader as a tf.data.Dataset, for code that needs one."""

from collections.abc import Iterator
from typing import Any

from gpufeed._checks import require
from gpufeed._errors import ArgumentError
from gpufeed._loader import Loader
from gpufeed._options import LEGACY_DEFAULT_STREAM

tf = require("tensorflow", "gpufeed.tensorflow")

__all__ = ["dataset"]


def dataset(loader: Loader) -> Any:
    """A tf.data.Dataset of dicts, in which each pass is the loader's next epoch.

    If the loader pads or skips, the dicts also have `valid`.

    This copies. tf.data works in host memory, so each batch is copied there, and TensorFlow copies
    it to the GPU again. `gpufeed.keras.feed` and `framework="tensorflow"` do neither.
    """
    if not isinstance(loader, Loader) or loader._reader.steps:
        raise ArgumentError(
            "this takes a loader as `Dataset.loader` makes it; use the tf.data.Dataset's own map"
        )
    # tf.data calls from threads of its own, where a fence on all streams could break XLA's graph
    # captures. None is needed, since nothing on the GPU reads these batches.
    source = loader._sibling(None, stream=LEGACY_DEFAULT_STREAM)

    has_mask = loader._options.has_invalid_rows()
    if has_mask and b"valid" in loader._options.fields:
        raise ArgumentError("the key 'valid' is needed to mark padding; rename that field")
    passes = 0

    def batches() -> Iterator[dict[str, Any]]:
        nonlocal passes
        own = passes = passes + 1
        for batch in source:
            mask = {"valid": batch.valid} if has_mask else {}
            yield {name: array.numpy() for name, array in batch.items()} | mask
            if own != passes:
                raise ArgumentError(
                    "a later pass over this dataset has ended this one, as in a zip of it with "
                    "itself; take all fields in one map, or make a dataset of another loader"
                )

    def varies(name: str) -> bool:
        # With one sample to a batch, images need not agree in size.
        is_alone = loader.batch_size == 1 and None in loader.dataset.fields[name].shape
        return is_alone or loader.dataset._is_padded(name)

    signature = {
        name: tf.TensorSpec(
            [None] * len(array.shape) if varies(name) else [None, *array.shape[1:]],
            tf.as_dtype(str(array.dtype)),
        )
        for name, array in source.peek().items()
    }
    if has_mask:
        signature["valid"] = tf.TensorSpec([None], tf.bool)
    return tf.data.Dataset.from_generator(batches, output_signature=signature)

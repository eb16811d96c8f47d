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

    This copies. tf.data works in host memory, so each batch is copied there, and TensorFlow copies
    it to the GPU again. `gpufeed.keras.feed` and `framework="tensorflow"` do neither.
    """
    if not isinstance(loader, Loader) or loader._steps:
        raise ArgumentError(
            "this takes a loader as `Dataset.loader` makes it; use the tf.data.Dataset's own map"
        )
    # tf.data calls from threads of its own, where a fence on all streams could break XLA's graph
    # captures. None is needed, since nothing on the GPU reads these batches.
    source = loader._sibling(None, stream=LEGACY_DEFAULT_STREAM)

    def batches() -> Iterator[dict[str, Any]]:
        for batch in source:
            yield {name: array.numpy() for name, array in batch.items()}

    # With one sample to a batch, images need not agree in size.
    signature = {
        name: tf.TensorSpec(
            [None] * len(array.shape)
            if loader.batch_size == 1 and None in loader.dataset.fields[name].shape
            else [None, *array.shape[1:]],
            tf.as_dtype(str(array.dtype)),
        )
        for name, array in source.peek().items()
    }
    return tf.data.Dataset.from_generator(batches, output_signature=signature)

"""Loaders as input to Keras's fit, evaluate and predict, on every back end, with no copy."""

from typing import Any

from gpufeed._checks import require
from gpufeed._errors import ArgumentError, warn
from gpufeed._loader import Loader
from gpufeed._options import SHUFFLE_BY_DEFAULT

require("keras", "gpufeed.keras")

from gpufeed.keras._batches import Batches, ClassWeight, Names, warn_of_shuffle  # noqa: E402

__all__ = ["feed"]


def feed(
    loader: Loader,
    x: Names,
    y: Names | None = None,
    *,
    sample_weight: Names | None = None,
    class_weight: ClassWeight = None,
) -> Any:
    """What to pass to `fit`, `evaluate` or `predict` as `x`, or to `fit` as `validation_data`.

    A fit of N epochs sees exactly the loader's next N epochs, and moves the loader past them.

    Args:
        loader: Its batches reach the back end's tensors whatever its `framework` is.
        x: The field that is the model's input, or a list or dict of fields.
        y: The same for the targets.
        sample_weight: The same for the weights. Rows that are not valid weigh zero in any case.
        class_weight: A dict from class to weight, or "balanced", for a `y` of one field.
    """
    if not isinstance(loader, Loader):
        raise ArgumentError(f"feed takes a loader, as in feed(ds.loader(128), ...), not {loader!r}")
    batches = Batches(loader, x, y, sample_weight, class_weight)
    if y is None and loader._options.shuffle is SHUFFLE_BY_DEFAULT:
        warn_of_shuffle()
    try:
        from gpufeed.keras._adapter import Adapter
    except ImportError as error:
        from gpufeed.keras._fallback import Fallback

        warn(
            f"this Keras has no data adapter that gpufeed knows ({error}), so batches go through "
            "a PyDataset, which may copy them; upgrade gpufeed"
        )
        return Fallback(batches)
    return Adapter(batches)

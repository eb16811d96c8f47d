"""Splits and weights, which are worked out here from a dataset's labels."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpufeed._checks import whole
from gpufeed._errors import ArgumentError
from gpufeed._field import Field
from gpufeed._rows import check_listable, host_array

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

WEIGHTS_MAX = 20_000_000


def _values(dataset: Dataset, what: str, given: Any) -> NDArray[Any]:
    """One value for each sample, from an array or from a field."""
    given = dataset[given] if isinstance(given, str) else given
    values = given.numpy() if isinstance(given, Field) else host_array(what, given)
    if values.shape[:1] != (len(dataset),):
        raise ArgumentError(f"{what} has the shape {values.shape}, for {len(dataset)} samples")
    return values


def _label_field(dataset: Dataset, advice: str) -> str:
    if "label" in dataset.fields:
        return "label"
    candidates = [
        name
        for name, (shape, dtype) in dataset.fields.items()
        if not shape and not isinstance(dtype, str) and dtype.kind in "biu"
    ]
    if len(candidates) != 1:
        raise ArgumentError(f"no one field is plainly the label; {advice}")
    return candidates[0]


def _classes(labels: NDArray[Any]) -> NDArray[np.intp]:
    """Numbers the distinct labels, which may be rows, in sorted order."""
    rows = labels.reshape(len(labels), math.prod(labels.shape[1:]))
    if rows.dtype == object:
        rows = rows.astype(str)
    if rows.shape[1] == 1:
        return np.unique(rows[:, 0], return_inverse=True)[1]
    return np.unique(rows, axis=0, return_inverse=True)[1].reshape(-1)


def sample_weights(dataset: Dataset, weights: Any) -> bytes:
    """As float64. The daemon checks the values."""
    if len(dataset) > WEIGHTS_MAX:
        raise ArgumentError(f"weights are for at most {WEIGHTS_MAX:,} samples")
    if isinstance(weights, str) and weights == "balanced":
        label = _label_field(dataset, 'rename it "label" with fields=, or give the weights')
        classes = _classes(dataset[label].numpy())
        weights = 1 / np.bincount(classes)[classes]
    elif isinstance(weights, str) and weights not in dataset:
        raise ArgumentError(f'weights must be "balanced", a field or an array, not {weights!r}')
    values = _values(dataset, "weights", weights)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ArgumentError(f"weights must be one number for each sample, not {values.dtype}")
    return values.astype(np.float64).tobytes()


def _sizes(fractions: Any, length: int) -> list[int]:
    if isinstance(fractions, float) and 0 < fractions < 1:
        fractions = [fractions, 1 - fractions]
    shares = host_array("fractions", fractions)
    if shares.ndim != 1 or shares.dtype.kind not in "iuf" or not (shares >= 0).all():
        raise ArgumentError(f"fractions must be a list of numbers of 0 or more, not {fractions!r}")
    if all(isinstance(share, numbers.Integral) for share in fractions) and shares.sum() == length:
        return [int(share) for share in shares]
    if not math.isclose(shares.sum(), 1, abs_tol=1e-6):
        raise ArgumentError(
            f"fractions must add up to 1, or as counts to {length}, not to {shares.sum():g}"
        )
    exact = shares.astype(np.float64) / math.fsum(shares) * length
    sizes = np.floor(exact).astype(np.int64)
    sizes[np.argsort(sizes - exact, kind="stable")[: length - sizes.sum()]] += 1
    return [int(size) for size in sizes]


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64, since NumPy's generators may change and a split must not."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def split_places(
    dataset: Dataset, fractions: Any, seed: int, stratify: Any
) -> list[NDArray[np.int64]]:
    """Shuffles the samples, class by class, and deals each part its share at even intervals."""
    check_listable(len(dataset))
    sizes = _sizes(fractions, len(dataset))
    key = _mix(np.array([whole("seed", seed, -(2**63)) % 2**64], np.uint64))
    left = np.argsort(_mix(key ^ _mix(np.arange(len(dataset), dtype=np.uint64))))
    if stratify is True:
        stratify = _label_field(dataset, "give stratify the field's name")
    if stratify is not None and stratify is not False:
        classes = _classes(_values(dataset, "stratify", stratify)).astype(np.uint64)
        left = left[np.argsort(_mix(~key ^ _mix(classes))[left], kind="stable")]

    parts = []
    for size in sizes:
        dealt = np.arange(len(left) + 1, dtype=np.int64) * size // max(len(left), 1)
        is_taken = np.diff(dealt) > 0
        parts.append(np.sort(left[is_taken]).astype(np.int64))
        left = left[~is_taken]
    return parts

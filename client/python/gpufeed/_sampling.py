"""Splits and weights, which are worked out here from a dataset's labels."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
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


def _label_field(dataset: Dataset) -> str:
    if "label" in dataset.fields:
        return "label"
    candidates = [
        name
        for name, (shape, dtype) in dataset.fields.items()
        if not shape and not isinstance(dtype, str) and dtype.kind in "biu"
    ]
    if len(candidates) != 1:
        raise ArgumentError(
            'no one field is plainly the label; rename it "label" with fields=, or give the weights'
        )
    return candidates[0]


def _classes(labels: NDArray[Any]) -> NDArray[np.intp]:
    """Numbers the distinct labels, which may be rows, in sorted order."""
    rows = labels.reshape(len(labels), math.prod(labels.shape[1:]))
    if rows.dtype == object:
        rows = rows.astype(str)
    if rows.shape[1] == 1:
        distinct, classes = np.unique(rows[:, 0], return_inverse=True)
    else:
        distinct, classes = np.unique(rows, axis=0, return_inverse=True)
    if rows.dtype.kind == "f" and len(distinct) > len(rows) / 2 and (distinct % 1).any():
        raise ArgumentError("the labels are continuous, so they make no classes; bin them")
    return classes.reshape(-1)


def sample_weights(dataset: Dataset, weights: Any) -> bytes:
    """As float64. The daemon checks the values."""
    if len(dataset) > WEIGHTS_MAX:
        raise ArgumentError(f"weights are for at most {WEIGHTS_MAX:,} samples")
    if isinstance(weights, str) and weights == "balanced":
        classes = _classes(dataset[_label_field(dataset)].numpy())
        weights = 1 / np.bincount(classes)[classes]
    elif isinstance(weights, str) and weights not in dataset:
        raise ArgumentError(f'weights must be "balanced", a field or an array, not {weights!r}')
    values = _values(dataset, "weights", weights)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ArgumentError(
            "weights must be one number for each sample, "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values.astype(np.float64).tobytes()


def _sizes(fractions: Any, length: int) -> list[int]:
    shares = host_array("fractions", fractions)
    if not shares.ndim:
        raise ArgumentError(
            f"{fractions!r} alone does not say which part it is for; give a list of numbers, one "
            "for each part, as in train, validation = ds.split([0.8, 0.2])"
        )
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


def _quotas(counts: NDArray[np.intp], sizes: list[int], ties: NDArray[np.uint64]) -> Iterator[Any]:
    """For each part, how many it takes of each class: its share, rounded down or up.

    What rounding down leaves over goes first to the classes with the most of that, which by
    Ryser's theorem makes all sums come out.
    """
    total = max(sum(sizes), 1)
    left_over = counts - sum(counts * size // total for size in sizes)
    for size in sizes:
        quota, remainder = np.divmod(counts * size, total)
        raised = np.lexsort((ties, -remainder, -left_over))[: size - quota.sum()]
        quota[raised] += 1
        left_over[raised] -= 1
        yield quota


def split_places(
    dataset: Dataset, fractions: Any, seed: int, stratify: Any
) -> list[NDArray[np.intp]]:
    """Shuffles each class, and cuts it into the parts' quotas."""
    check_listable(len(dataset))
    sizes = _sizes(fractions, len(dataset))
    if isinstance(stratify, bool):
        raise ArgumentError(
            f'stratify names the labels, so it cannot be {stratify}; write stratify="label" for '
            "that field, or leave it out"
        )
    classes = np.zeros(len(dataset), np.intp)
    if stratify is not None:
        classes = _classes(_values(dataset, "stratify", stratify))
    counts = np.bincount(classes)

    key = _mix(np.array([whole("seed", seed, -(2**63)) % 2**64], np.uint64))
    draws = _mix(key ^ _mix(np.arange(len(dataset), dtype=np.uint64)))
    ranks = np.empty(len(dataset), np.intp)
    ranks[np.lexsort((draws, classes))] = np.arange(len(dataset))

    parts = []
    starts = np.cumsum(counts) - counts
    for quota in _quotas(counts, sizes, _mix(~draws[: len(counts)])):
        within = ranks - starts[classes]
        parts.append(np.flatnonzero((within >= 0) & (within < quota[classes])))
        starts += quota
    return parts

"""Having the daemon deliver the types that a framework keeps, so that it has no cause to copy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gpufeed._errors import ArgumentError
from gpufeed._options import Options
from gpufeed.transforms import ToDtype

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

_CHECKED_BYTES = 64 << 20


def output_dtype(options: Options, dataset: Dataset, field: str) -> str:
    dtype = str(dataset.fields[field].dtype)
    for target, name, arguments in options.transforms:
        if target == os.fsencode(field) and name == b"ToDtype":
            dtype = next((text.decode() for key, _, text in arguments if key == b"dtype"), dtype)
    return dtype


def _extremes(dataset: Dataset, name: str) -> tuple[Any, Any]:
    """Reads the whole field, once for each open dataset."""
    if name not in dataset._extremes:
        field = dataset[name]
        step = max(_CHECKED_BYTES // max(field[0].nbytes, 1), 1)
        ends = [
            (piece.min(initial=0).item(), piece.max(initial=0).item())
            for piece in (field[row : row + step].numpy() for row in range(0, len(field), step))
        ]
        dataset._extremes[name] = min(low for low, _ in ends), max(high for _, high in ends)
    return dataset._extremes[name]


def check_fit(dataset: Dataset, field: str, dtype: str, framework: str) -> None:
    stored = dataset.fields[field].dtype
    if np.dtype(dtype).kind == "f" or isinstance(stored, str) or np.can_cast(stored, dtype):
        return
    limits = np.iinfo(np.dtype(dtype).name)
    for value in _extremes(dataset, field):
        if not limits.min <= value <= limits.max:
            raise ArgumentError(
                f"field {field!r} has the value {value}, which does not fit the {dtype} that "
                f"{framework} keeps; set JAX_ENABLE_X64=1, or convert the field with ToDtype"
            )


def retyped(
    options: Options, dataset: Dataset, framework: str, substitutes: Mapping[str, str | None]
) -> Options:
    added = []
    for field in map(os.fsdecode, options.fields):
        dtype = output_dtype(options, dataset, field)
        substitute = substitutes.get(dtype, dtype)
        if substitute is None:
            raise ArgumentError(
                f"field {field!r} is {dtype}, which {framework} cannot take without a copy; "
                "convert it with ToDtype, or leave it out with fields=[...]"
            )
        if substitute != dtype:
            if not np.can_cast(dtype, substitute):
                check_fit(dataset, field, substitute, framework)
            added.append((os.fsencode(field), b"ToDtype", ToDtype(substitute).arguments()))
    return options._replace(transforms=(*options.transforms, *added))

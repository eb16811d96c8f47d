"""Having the daemon deliver the types that a framework keeps, so that it has no cause to copy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gpufeed._chains import link
from gpufeed._errors import ArgumentError
from gpufeed._options import Options

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset


def output_dtype(options: Options, dataset: Dataset, field: str) -> str:
    dtype = str(dataset.fields[field].dtype)
    name = os.fsencode(field)
    for step in options.transforms:
        if step.field == name and step.changes_values():
            dtype = "float32" if step.name == b"OneHot" else step.text(b"dtype").decode() or dtype
    is_mixed = any(mix.text(b"labels_getter") == name for mix in options.mix)
    return "float32" if is_mixed and dtype not in ("float16", "bfloat16") else dtype


def check_fit(dataset: Dataset, field: str, dtype: str, framework: str) -> None:
    stored = dataset.fields[field].dtype
    if np.dtype(dtype).kind == "f" or isinstance(stored, str) or np.can_cast(stored, dtype):
        return
    limits = np.iinfo(np.dtype(dtype).name)
    for value in dataset._extremes_of(field):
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
            added.append(link(field, "ToDtype", {"dtype": substitute}))
    return options._replace(transforms=(*options.transforms, *added))

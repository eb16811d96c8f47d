"""Batches from one shared GPU cache, for any framework, with no copy.

    train = gpufeed.open("/data/train.npz")
    for batch in train.loader(256, framework="torch"):
        step(batch["image"], batch["label"])

Importing this package touches neither CUDA nor a framework.
"""

import importlib
from types import ModuleType

from gpufeed import _advice, transforms
from gpufeed._array import Array
from gpufeed._batch import Batch
from gpufeed._core import version as __version__
from gpufeed._dataset import Dataset, FieldInfo
from gpufeed._errors import (
    AccessError,
    ArgumentError,
    BudgetError,
    DaemonError,
    DataError,
    DeviceError,
    Error,
    FieldError,
    FrameworkError,
    HeldError,
    NotFoundError,
    OperatingSystemError,
    SampleIndexError,
    ViewError,
)
from gpufeed._field import Field
from gpufeed._loader import Loader
from gpufeed._sources import drop, open, publish
from gpufeed._statistics import Stats

__all__ = [
    "AccessError",
    "ArgumentError",
    "Array",
    "Batch",
    "BudgetError",
    "DaemonError",
    "DataError",
    "Dataset",
    "DeviceError",
    "Error",
    "Field",
    "FieldError",
    "FieldInfo",
    "FrameworkError",
    "HeldError",
    "Loader",
    "NotFoundError",
    "OperatingSystemError",
    "SampleIndexError",
    "Stats",
    "ViewError",
    "__version__",
    "drop",
    "open",
    "publish",
    "transforms",
]

# A pickle names its classes' modules, and these may be in a checkpoint.
FieldInfo.__module__ = Stats.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    """The adapters import their frameworks, so each loads when it is first used."""
    if name in ("keras", "sklearn", "tensorflow"):
        return importlib.import_module(f"gpufeed.{name}")
    raise _advice.no_attribute("module 'gpufeed'", name, _advice.PACKAGE_ATTRIBUTES.get(name))

"""Turns the arguments that users give into those that the C layer takes."""

import importlib
import operator
import os
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from gpufeed import _core
from gpufeed._errors import ArgumentError, FrameworkError

HOST = -1


def whole(name: str, value: Any, lowest: int, highest: int = 2**64 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} must be a whole number, not {value!r}") from None
    if not lowest <= number <= highest:
        bound = f"at least {lowest}" if number < lowest else f"at most {highest}"
        raise ArgumentError(f"{name} must be {bound}, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    """Not by truth, since a setting that was read as the text "False" is true."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def encode(what: str, text: Any) -> bytes:
    """A name or path as the file system's bytes."""
    if not isinstance(text, str | bytes | os.PathLike):
        raise ArgumentError(f"{what} must be a string, not {text!r}")
    encoded = os.fsencode(text)
    if not encoded or b"\0" in encoded:
        raise ArgumentError(f"{what} cannot be {text!r}")
    return encoded


def field_names(fields: Any) -> list[Any]:
    if not isinstance(fields, Iterable):
        raise ArgumentError(f"fields must be a list of names, not {fields!r}")
    names = [fields] if isinstance(fields, str) else list(fields)
    if not names:
        raise ArgumentError("fields is empty")
    return names


def class_names(classes: Any) -> tuple[str, ...]:
    if isinstance(classes, str | bytes | Mapping) or not isinstance(classes, Iterable):
        raise ArgumentError(f"classes must be a list of names, not {classes!r}")
    names = tuple(map(str, classes))
    if not names or len(set(names)) < len(names):
        raise ArgumentError("classes must name at least one class, and each only once")
    return names


def device_name(ordinal: int) -> str:
    return "cpu" if ordinal == HOST else f"cuda:{ordinal}"


def find_device(device: object) -> str:
    """Settles None and "cuda" as "cpu" or "cuda:N". A torch.device does too, by its name."""
    return device_name(_core.find_device(None if device is None else str(device)))


def require(module: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"{purpose} needs the package {module}, which cannot be imported: {error}"
        raise FrameworkError(message) from error

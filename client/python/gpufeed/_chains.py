"""A loader's `transforms` and `mix`, as the flat lists that the daemon takes."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpufeed import transforms
from gpufeed._advice import STAND_INS
from gpufeed._errors import ArgumentError, DataError
from gpufeed.transforms import Compose, CutMix, MixUp, OneHot, RandomApply, ToDtype, Transform

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

Transforms = Mapping[Any, Sequence[Transform] | Transform]
"""By a field's name, or a tuple of names."""
Mixes = Sequence[MixUp | CutMix] | MixUp | CutMix

_PILLOW_FILTERS = ["nearest-exact", "lanczos", "bilinear", "bicubic", "box", "hamming"]


class Argument(NamedTuple):
    name: bytes
    numbers: tuple[float, ...] = ()
    text: bytes = b""


class Link(NamedTuple):
    """One transform of one field."""

    field: bytes
    name: bytes
    arguments: tuple[Argument, ...]
    leader: bytes = b""
    """If the field is a mask here, the one whose geometry it shares."""

    def changes_values(self) -> bool:
        """Whether it may; a mask passes over all such steps but a ToDtype that names it."""
        return not self.leader or any(argument.name == b"for_mask" for argument in self.arguments)

    def text(self, name: bytes) -> bytes:
        return next((argument.text for argument in self.arguments if argument.name == name), b"")


def _plain(name: str, value: Any) -> Any:
    """Words in place of the frameworks' own names for things."""
    if name == "interpolation" and isinstance(value, int) and 0 <= value < len(_PILLOW_FILTERS):
        return _PILLOW_FILTERS[value]
    if isinstance(value, enum.Enum):
        value = value.name
    if name == "dtype" and isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if name in ("dtype", "memory_format", "interpolation", "padding_mode"):
        word = str(getattr(value, "name", value)).lower().removeprefix("torch.")
        return word.replace("_", "-") if name == "interpolation" else word
    return value


def link(field: str, name: str, values: Mapping[str, Any], leader: str = "") -> Link:
    arguments = []
    for key, given in values.items():
        value = None if given is None else _plain(key, given)
        if isinstance(value, str):
            arguments.append(Argument(key.encode(), text=os.fsencode(value)))
        elif value is not None:
            try:
                numbers = np.asarray(value, np.float64).ravel().tolist()
            except (TypeError, ValueError, OverflowError):
                raise ArgumentError(
                    f"{f'field {field!r}' if field else 'mix'}: {name}: {key} must be numbers, "
                    f"not {value!r}"
                ) from None
            arguments.append(Argument(key.encode(), tuple(numbers)))
    return Link(os.fsencode(field), name.encode(), tuple(arguments), os.fsencode(leader))


def _values(transform: Any) -> dict[str, Any]:
    return {field.name: getattr(transform, field.name) for field in dataclasses.fields(transform)}


def _foreign(stranger: Any) -> str:
    """What to use in place of something that is not one of ours."""
    kind = stranger if isinstance(stranger, type) else type(stranger)
    name = kind.__name__
    if stranger is kind and kind.__module__ == transforms.__name__:
        return f"{name} is a class; call it, as in {name}(...)"
    if isinstance(stranger, MixUp | CutMix):
        return f"{name} works on whole batches; give it as loader(mix=[{name}(...)])"
    if not kind.__module__.startswith("torchvision"):
        return (
            f"{stranger!r} is not one of gpufeed.transforms, which run in the daemon; use those, "
            "and loader.map(function) for code of your own"
        )
    if name in transforms.__all__:
        return (
            f"this {name} is torchvision's; use gpufeed.transforms.{name}, with the same arguments"
        )
    if name in STAND_INS:
        return f"in place of torchvision's {name}, use gpufeed.transforms' {STAND_INS[name]}"
    return (
        f"gpufeed.transforms has nothing like torchvision's {name}; run it on each batch with "
        "loader.map(function)"
    )


def _count_classes(dataset: Dataset, field: str, given: Any) -> Any:
    classes = dataset[field].classes
    return len(classes) if given is None and classes else given


def _pick(dataset: Dataset, field: str, what: str, by_field: Mapping[Any, Any]) -> Any:
    for key in by_field:
        if key != "others" and key not in dataset:
            known = ", ".join(map(repr, dataset.fields))
            raise ArgumentError(
                f"field {field!r}: {what} is by the fields' names, {known} or 'others', not {key!r}"
            )
    return by_field.get(field, by_field.get("others"))


def _for_field(dataset: Dataset, transform: Transform, field: str, is_mask: bool) -> dict[str, Any]:
    values = _values(transform)
    for key, value in values.items():
        if key in ("fill", "dtype") and isinstance(value, Mapping):
            values[key] = _pick(dataset, field, f"{type(transform).__name__}: {key}", value)
        elif key == "fill" and is_mask and np.size(value) > 1:
            # A colour is no label.
            values[key] = 0
    # In torchvision, None turns antialiasing off.
    if values.get("antialias", True) is None:
        values["antialias"] = False
    return values


def _links(dataset: Dataset, field: str, leader: str, chain: Any) -> Iterator[Link]:
    for transform in chain if isinstance(chain, list | tuple) else [chain]:
        # The daemon would run nothing that a user's subclass adds.
        is_ours = type(transform).__module__.startswith("gpufeed.")
        if not (isinstance(transform, Transform) and is_ours):
            raise ArgumentError(f"field {field!r}: {_foreign(transform)}")
        name = type(transform).__name__
        if isinstance(transform, Compose | RandomApply):
            inner = list(_links(dataset, field, leader, transform.transforms))
            if inner and isinstance(transform, RandomApply):
                yield link(field, name, {"p": transform.p, "count": len(inner)}, leader)
            yield from inner
            continue
        values = _for_field(dataset, transform, field, bool(leader))
        if isinstance(transform, OneHot) and not leader:
            values["num_classes"] = _count_classes(dataset, field, values["num_classes"])
        if isinstance(transform, ToDtype) and isinstance(transform.dtype, Mapping):
            if values["dtype"] is None:
                continue
            if leader:
                # A mask keeps its values, so it is never scaled.
                values = {"dtype": values["dtype"], "for_mask": True}
        yield link(field, name, values, leader)


def chain_links(dataset: Dataset, chains: Transforms | None) -> tuple[Link, ...]:
    if chains is not None and not isinstance(chains, Mapping):
        example = next(iter(dataset.fields))
        raise ArgumentError(f"transforms are given by field, as in {{{example!r}: [...]}}")
    links: list[Link] = []
    shared: set[str] = set()
    keyed = [
        (key if isinstance(key, tuple) and key else (key,), chain)
        for key, chain in (chains or {}).items()
    ]
    # Shared chains come first, so that their fields count random choices alike.
    for fields, chain in sorted(keyed, key=lambda item: len(item[0]) == 1):
        for place, field in enumerate(fields):
            dataset._check_field(field)
            if len(fields) > 1 and field in shared:
                raise ArgumentError(
                    f"field {field!r} is twice among the fields that share transforms"
                )
            shared.update([field] if len(fields) > 1 else [])
            links += _links(dataset, field, fields[0] if place else "", chain)
    return tuple(links)


def _find_labels(dataset: Dataset, fields: Sequence[str], getter: Any) -> str:
    if getter != "default":
        if not isinstance(getter, str):
            raise ArgumentError(f"mix: labels_getter must be a field's name, not {getter!r}")
        dataset._check_field(getter)
        return getter
    numbers = [field for field in fields if dataset.fields[field].shape in ((), (1,))]
    named = [field for field in fields if field.lower() in ("label", "labels")]
    return (named or (numbers if len(numbers) == 1 else ["label"]))[0]


def mix_links(dataset: Dataset, fields: Sequence[str], mixes: Mixes | None) -> tuple[Link, ...]:
    links = []
    for mix in mixes if isinstance(mixes, list | tuple) else [] if mixes is None else [mixes]:
        name = type(mix).__name__
        if not isinstance(mix, MixUp | CutMix):
            advice = f"give {name} in transforms" if isinstance(mix, Transform) else _foreign(mix)
            raise ArgumentError(f"mix takes MixUp and CutMix: {advice}")
        labels = _find_labels(dataset, fields, mix.labels_getter)
        values = {**_values(mix), "labels_getter": labels}
        if labels in fields:
            values["num_classes"] = _count_classes(dataset, labels, mix.num_classes)
        links.append(link("", name, values))
    return tuple(links)


def check_labels(dataset: Dataset, links: Sequence[Link]) -> None:
    """The daemon does not look at labels, and would make a row of zeros for one out of range."""
    changed = set()
    for step in links:
        field = os.fsdecode(step.field or step.text(b"labels_getter"))
        counts = [
            argument.numbers for argument in step.arguments if argument.name == b"num_classes"
        ]
        if counts and len(counts[0]) == 1 and field not in changed and field in dataset:
            for label in _label_extremes(dataset, field):
                if not 0 <= label < max(counts[0][0], 1):
                    raise ArgumentError(
                        f"field {field!r}: {step.name.decode()}: num_classes is "
                        f"{counts[0][0]:g}, but there is a label {label}"
                    )
        if step.name in (b"Clip", b"OneHot"):
            changed.add(field)


def _label_extremes(dataset: Dataset, field: str) -> tuple[int, ...]:
    shape, dtype = dataset.fields[field]
    if isinstance(dtype, str) or dtype.kind not in "iu" or shape not in ((), (1,)):
        return ()
    try:
        return dataset._extremes_of(field)
    except DataError:
        # A bad sample's error belongs to its own batch.
        return ()

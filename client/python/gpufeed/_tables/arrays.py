"""From Arrow's columns to what `publish` takes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from gpufeed._errors import DataError
from gpufeed._foreign import Codes, Images, Ragged
from gpufeed._tables.failures import blamed_on, shown, status_of
from gpufeed._tables.table import EXACT_IN_FLOAT64, WAY_OUT

NESTING_MAX = 64
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_IMAGES_LOOKED_AT = 32
_IMAGE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0", re.DOTALL
)
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


class Leaf(NamedTuple):
    """A column, or a member of its structs, with its lists undone."""

    values: pa.ChunkedArray
    feature: Mapping[str, Any]
    lengths: tuple[NDArray[np.int64], ...] = ()
    """Of the lists at each level, outermost first."""


def leaves(name: str, leaf: Leaf, depth: int = 0) -> Iterator[tuple[str, Leaf]]:
    if depth > NESTING_MAX:
        raise ValueError(f"it is nested more than {NESTING_MAX} deep")
    values, feature, lengths = leaf
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        values = pa.chunked_array([chunk.storage for chunk in values.chunks], kind.storage_type)
        inner = _tensors(kind, values, lengths) if isinstance(kind, pa.FixedShapeTensorType) else ()
        yield from leaves(name, inner or Leaf(values, feature, lengths), depth + 1)
    elif isinstance(kind, _LISTS) and not types.is_map(kind):
        counts = pc.list_value_length(values).fill_null(0).to_numpy().astype(np.int64)
        inner = Leaf(pc.list_flatten(values), feature_of(feature, "feature"), (*lengths, counts))
        yield from leaves(name, inner, depth + 1)
    elif types.is_struct(kind) and not _is_image_struct(leaf):
        for member, child in zip(kind, values.flatten(), strict=True):
            inner = Leaf(child, feature_of(feature, member.name), lengths)
            yield from leaves(f"{name}/{member.name}", inner, depth + 1)
    else:
        yield name, leaf


def feature_of(features: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    feature = features.get(name)
    return feature if isinstance(feature, Mapping) else {}


def _tensors(kind: Any, storage: pa.ChunkedArray, lengths: tuple[NDArray[np.int64], ...]) -> Leaf:
    if storage.null_count or list(kind.permutation or ()) != sorted(kind.permutation or ()):
        raise ValueError("its tensors have gaps or permuted axes")
    count = len(storage)
    for size in kind.shape:
        lengths = (*lengths, np.broadcast_to(np.int64(size), count))
        count *= size
    return Leaf(pc.list_flatten(storage), {}, lengths)


def _is_image_struct(leaf: Leaf) -> bool:
    """Hugging Face keeps sound in the same way."""
    if sorted(member.name for member in leaf.values.type) != ["bytes", "path"]:
        return False
    return leaf.feature.get("_type") == "Image" or _holds_images(
        pc.struct_field(leaf.values, "bytes")
    )


def _holds_images(values: pa.ChunkedArray) -> bool:
    """Some may be damaged, which is for the loader to find."""
    if values.type not in _BYTES:
        return False
    first = list(filter(None, values[:_IMAGES_LOOKED_AT].to_pylist()))
    return 2 * sum(bool(_IMAGE.match(item)) for item in first) >= max(len(first), 1)


def _packed(values: pa.ChunkedArray) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """A missing value becomes an empty one."""
    array = values.cast(pa.large_binary()).fill_null(b"").combine_chunks()
    _, offsets, data = array.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def _read_image(path: bytes) -> bytes:
    status_of(path)
    with blamed_on(shown(path)):
        return Path(path.decode()).read_bytes()


def _images(values: pa.ChunkedArray) -> Images:
    contents = pc.struct_field(values, "bytes")
    if contents.null_count:
        # A dataset that was made from a folder has only the files' paths.
        paths = pc.struct_field(values, "path").cast(pa.large_binary()).to_pylist()
        filled = [
            _read_image(path) if content is None and path else content
            for content, path in zip(contents.to_pylist(), paths, strict=True)
        ]
        contents = pa.chunked_array([filled], pa.large_binary())
    return Images(*_packed(contents))


def _codes(places: pa.Array | pa.ChunkedArray, classes: pa.Array) -> Codes:
    if pc.any(pc.match_substring(classes, "\0")).as_py():
        raise ValueError("its text has NUL characters, which a class's name cannot have")
    return Codes(places.fill_null(-1).to_numpy().astype(np.int64), tuple(classes.to_pylist()))


def _categories(values: pa.ChunkedArray) -> Codes | NDArray[Any]:
    """Names keep their order and those that no row has. Numbers stay numbers."""
    if values.type.value_type not in _TEXTS:
        return _scalars(values.cast(values.type.value_type), {})
    dictionaries = [chunk.dictionary.cast(pa.large_string()) for chunk in values.chunks]
    classes = pa.chunked_array(dictionaries, pa.large_string()).unique().drop_null()
    parts = [
        pc.index_in(names, value_set=classes).take(chunk.indices)
        for names, chunk in zip(dictionaries, values.chunks, strict=True)
    ]
    return _codes(pa.chunked_array(parts, pa.int32()), classes)


def _sorted_texts(values: pa.ChunkedArray) -> Codes:
    coded = values.cast(pa.large_string()).combine_chunks().dictionary_encode()
    classes = coded.dictionary.sort()
    return _codes(pc.index_in(coded.dictionary, value_set=classes).take(coded.indices), classes)


def _class_labels(values: pa.ChunkedArray, names: list[str]) -> Codes:
    codes = values.cast(pa.int64()).fill_null(-1).to_numpy()
    if len(codes) and not -1 <= codes.min() <= codes.max() < len(names):
        raise ValueError(f"it has numbers outside its {len(names)} classes")
    return Codes(codes, tuple(map(str, names)))


def _seconds(values: pa.ChunkedArray) -> NDArray[np.float64]:
    kind = values.type
    ticks = values.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    counts = ticks.fill_null(0).to_numpy()
    if types.is_date32(kind):
        seconds = counts * 86400.0
    else:
        # Whole seconds apart, or nanoseconds would be rounded twice.
        rate = _TICKS_PER_SECOND[getattr(kind, "unit", "ms")]
        seconds = counts // rate + counts % rate / rate
    return np.where(ticks.is_null().to_numpy(), np.nan, seconds)


def view_of(numbers: pa.Array) -> NDArray[Any]:
    """They have no gaps. Arrow's own conversions import pandas, which outlasts many a read."""
    kind = numbers.type
    letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
    dtype = np.dtype(f"{letter}{kind.byte_width}")
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)


def _scalars(values: pa.ChunkedArray, feature: Mapping[str, Any]) -> Codes | NDArray[Any]:
    kind = values.type
    if feature.get("_type") == "ClassLabel" and feature.get("names") and types.is_integer(kind):
        return _class_labels(values, feature["names"])
    if types.is_dictionary(kind):
        return _categories(values)
    if kind in _TEXTS:
        return _sorted_texts(values)
    if types.is_temporal(kind) and not types.is_interval(kind):
        return _seconds(values)
    if types.is_decimal(kind):
        # Arrow's direct cast is not always to the nearest number.
        values = values.cast(pa.string()).cast(pa.float64())
    elif types.is_null(kind) or (types.is_boolean(kind) and values.null_count):
        values = values.cast(pa.float64())
    elif types.is_integer(kind) and values.null_count:
        extreme = max(pc.max(values).as_py() or 0, -(pc.min(values).as_py() or 0))
        if extreme > EXACT_IN_FLOAT64:
            raise ValueError(f"its gaps make it float64, which would round {extreme}")
        values = values.cast(pa.float64())
    elif not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        raise ValueError(f"values of the type {kind} cannot be served")
    if values.null_count or types.is_boolean(values.type) or not len(values):
        return np.asarray(values.to_numpy())
    return view_of(values.chunk(0) if values.num_chunks == 1 else values.combine_chunks())


def _in_rows(items: NDArray[Any], lengths: tuple[NDArray[np.int64], ...]) -> NDArray[Any] | Ragged:
    for level, counts in reversed(list(enumerate(lengths))):
        longest = int(counts.max(initial=0))
        if (counts == longest).all() and (level or longest):
            items = items.reshape(len(counts), longest, *items.shape[1:])
        elif level:
            raise ValueError("its inner lists differ in length, and only the outermost may")
        else:
            return Ragged(items, np.concatenate([[0], counts.cumsum()]))
    return items


def is_plain(leaf: Leaf) -> bool:
    """Whether `convert` would only join its chunks."""
    values, feature, lengths = leaf
    is_number = types.is_integer(values.type) or types.is_floating(values.type)
    return is_number and not (lengths or values.null_count or feature.get("_type") == "ClassLabel")


def convert(where: str, leaf: Leaf) -> Any:
    values, feature, lengths = leaf
    with blamed_on(where, WAY_OUT):
        if not lengths and types.is_struct(values.type):
            return _images(values)
        if not lengths and (values.type in _BYTES or types.is_fixed_size_binary(values.type)):
            return (Images if _holds_images(values) else Ragged)(*_packed(values))
        items = _scalars(values, feature)
        rows = _in_rows(items.codes if isinstance(items, Codes) else items, lengths)
    if not isinstance(items, Codes):
        return rows
    if not isinstance(rows, Ragged):
        return Codes(rows, items.classes)
    if types.is_integer(values.type):
        return rows
    raise DataError(f"{where}: lists of text that differ in length cannot be served; {WAY_OUT}")

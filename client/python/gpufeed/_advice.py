"""What to write in place of the keywords and attributes that users bring from other libraries."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import NoReturn, ParamSpec, TypeVar

from gpufeed._errors import ArgumentError

Advice = Mapping[str, str]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _table(rows: Mapping[str, str]) -> Advice:
    """Each key lists the names that its advice is for."""
    return {name: advice for names, advice in rows.items() for name in names.split()}


FOR_KERAS = 'Keras takes gpufeed.keras.feed(loader, x="image", y="label")'
NO_DATA_LOADER = 'in place of a DataLoader, loop over ds.loader(batch_size, framework="torch")'
_SPLIT = "use train, validation = ds.split([0.8, 0.2])"
_RESIZE = 'give the loader transforms={"image": [T.Resize((height, width))]}'

OPEN_KEYWORDS = _table(
    {
        "batch_size shuffle seed drop_last transforms framework shard": "give it to ds.loader",
        "transform target_transform": 'give the loader transforms={"image": [...]}',
        "image_size target_size interpolation": _RESIZE,
        "validation_split subset": _SPLIT,
        "class_names": "write classes=",
        "color_mode": 'write mode="rgb", "gray" or "native"',
        "label_mode": 'labels are integers; transforms={"label": [T.OneHot()]} makes them rows',
        "labels": 'class folders give labels; for others, open {"image": paths, "label": labels}',
    }
)
LOADER_KEYWORDS = _table(
    {
        "num_workers workers persistent_workers multiprocessing_context worker_init_fn": (
            "leave it out, since the daemon's threads do the work"
        ),
        "pin_memory pin_memory_device": "leave it out, since batches are made on the device",
        "sampler batch_sampler": 'use shard="auto" for ranks, weights= for draws, or ds.subset',
        "collate_fn": "use loader.map(function), which runs on each batch",
        "prefetch_factor": "write prefetch=, in batches",
        "generator random_state": "write seed=",
        "drop_remainder": "write drop_last=",
        "transform target_transform": 'write transforms={"image": [...]}',
        "image_size target_size": _RESIZE,
        "validation_split subset": _SPLIT,
    }
)
SPLIT_KEYWORDS = _table(
    {
        "generator random_state": "write seed=",
        "test_size train_size lengths": "give each part's share, as in ds.split([0.8, 0.2])",
    }
)

PACKAGE_ATTRIBUTES = _table(
    {
        "load load_dataset ImageFolder image_dataset_from_directory": "use gpufeed.open(path)",
        "DataLoader loader torch": NO_DATA_LOADER,
        "jax": 'use ds.loader(batch_size, framework="jax")',
    }
)
DATASET_ATTRIBUTES = _table(
    {
        "class_names class_to_idx num_classes": "ds.classes lists the classes, by their numbers",
        "targets labels": 'ds["label"].numpy() has the labels',
        "file_paths samples imgs": "ds.names has the paths",
        "batch shuffle map prefetch repeat transform": "ds.loader(batch_size, ...) makes batches",
        "cache": "it is always cached",
        "take skip select": "use ds.subset(range(...))",
        "columns column_names keys": "ds.fields has the fields",
        # Keras asks for it of anything that has __array__.
        "shape": f"ds[name] has one, and {FOR_KERAS}, with loader = ds.loader(batch_size)",
    }
)
LOADER_ATTRIBUTES = _table(
    {
        "classes class_names": "loader.dataset.classes lists the classes",
        "cache prefetch": "it caches and works ahead by itself",
        "take": "loader.peek() gives one batch, and num_samples= shortens an epoch",
        "shape": FOR_KERAS,
    }
)
ARRAY_ATTRIBUTES = _table(
    {
        "astype contiguous cpu cuda detach dim flatten float half item long max mean min ndim "
        "permute reshape size squeeze sum to tolist transpose unsqueeze view": (
            'for tensors, give the loader a framework, such as framework="torch"'
        ),
    }
)
STAND_INS = _table(
    {
        "AutoAugment AugMix": "TrivialAugmentWide or RandAugment",
        "ConvertImageDtype": "ToDtype(dtype, scale=True)",
        "PILToTensor ToImage": "ChannelsFirst()",
        "RandomChoice": "RandomApply, or mix=[MixUp(), CutMix()] to choose between those",
        "ToTensor": 'ToDtype("float32", scale=True) and ChannelsFirst()',
    }
)


def no_attribute(owner: str, name: str, advice: str | None) -> AttributeError:
    return AttributeError(f"{owner} has no attribute {name!r}" + (f"; {advice}" if advice else ""))


class _Absent:
    def __init__(self, *reason: str) -> None:
        self._reason = reason

    def __get__(self, instance: object, kind: type) -> NoReturn:
        raise no_attribute(*self._reason)


def explain_attributes(kind: type, owner: str, advice: Advice) -> None:
    """For a class that every batch passes through, where a __getattr__ would slow all lookups."""
    for name, text in advice.items():
        setattr(kind, name, _Absent(owner, name, text))


def refuse_keywords(call: str, given: Iterable[str], advice: Advice) -> None:
    for name in given:
        if name in advice:
            raise ArgumentError(f"{call} takes no {name!r}; {advice[name]}")


def explains_keywords(
    advice: Advice,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """For a method. Python's own error names a wrong keyword, but not the right one."""

    def decorate(method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        known = list(inspect.signature(method).parameters)[1:]
        listing = f"it takes {', '.join(known)}"

        @functools.wraps(method)
        def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            unknown = {name: advice.get(name, listing) for name in keywords if name not in known}
            refuse_keywords(method.__name__, keywords, unknown)
            return method(*arguments, **keywords)

        return checked

    return decorate

"""The one kind of input that Keras passes to its back ends untouched."""

import dataclasses
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from gpufeed._errors import ArgumentError
from gpufeed.keras._batches import Batches
from gpufeed.keras._caller import Call, calling_frame, inspect_call, stop_reading_ahead


class Adapter(DataAdapter):
    """Keras peeks at a batch or two to build its model, and then calls `reset` on its iterator.

    So the loader's place is noted as each pass begins, and put back if a reset ends the pass.
    """

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._loader = batches.loader
        self._calls: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()
        self._call = Call()
        self._open_passes: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    @staticmethod
    def _is_endless(call: Call) -> bool:
        """With steps_per_epoch, Keras's epochs cut across the loader's."""
        return call.name == "fit" and call.has_steps_per_epoch

    @property
    def num_batches(self) -> int | None:
        frame = calling_frame()
        owner = frame.f_locals.get("self")
        if getattr(owner, "data_adapter", None) is not self:
            return len(self._loader)
        if owner not in self._calls:
            self._calls[owner] = inspect_call(frame, self._batches)
            stop_reading_ahead(owner)
        return None if self._is_endless(self._calls[owner]) else len(self._loader)

    @property
    def batch_size(self) -> int:
        return self._loader.batch_size

    @property
    def has_partial_batch(self) -> None:
        return None

    @property
    def partial_batch_size(self) -> None:
        return None

    def on_epoch_begin(self) -> None:
        owner = calling_frame().f_locals["self"]
        self._call = self._calls.get(owner, Call())
        self._open_passes[owner] = dataclasses.replace(self._loader._reader.cursor)

    def on_epoch_end(self) -> None:
        frame = calling_frame()
        owner = frame.f_locals["self"]
        before = self._open_passes.pop(owner, None)
        if before and frame.f_code.co_name == "reset":
            vars(self._loader._reader.cursor).update(vars(before))
        elif frame.f_code.co_name == "catch_stop_iteration":
            # A restored epoch is short. If it ends within an execution, Keras on PyTorch goes on.
            owner._epoch_iterator = iter(())

    def _iterate(self, call: Call) -> Iterator[Any]:
        while True:
            for batch in self._loader:
                yield self._batches.arrange(batch, call.name, keeps_shape=call.is_distributed)
            if not self._is_endless(call):
                return

    def get_torch_dataloader(self) -> Iterator[Any]:
        return self._iterate(self._call)

    def get_jax_iterator(self, super_batch: int | None = None) -> Iterator[Any]:
        if not isinstance(calling_frame().f_locals.get("self"), EpochIterator):
            # The model itself peeks, and no hook fires.
            return iter([self._batches.arrange(self._loader.peek(), "fit")])
        batches = self._iterate(self._call)
        if super_batch:
            stack = sys.modules["jax"].numpy.stack
            batches = data_adapter_utils.super_batch_iterator(batches, super_batch, stack_fn=stack)
        return batches

    def get_tf_dataset(self) -> Any:
        tf = sys.modules["tensorflow"]

        def iterate(call: Call) -> Iterator[Any]:
            count = 0
            for data in self._iterate(call):
                count += 1
                yield data
            # A restored epoch is short, and this is the only early end that the trainer survives.
            if count < len(self._loader):
                raise tf.errors.OutOfRangeError(None, None, "the epoch has ended")

        # Anything else Keras would wrap in tf.data, which goes through NumPy.
        class Epochs(tf.distribute.DistributedDataset):  # type: ignore[name-defined]
            def __iter__(_) -> Iterator[Any]:
                return iterate(self._call)

        return Epochs()

    def get_numpy_iterator(self) -> Iterator[Any]:
        raise ArgumentError(
            "Keras wants batches in NumPy here, and gpufeed never copies them there"
        )

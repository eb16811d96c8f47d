"""What Keras does not tell a data adapter, read from the frames that call it.

An adapter's hooks fire alike for a peek and for an epoch, and Keras drops some of `fit`'s arguments
without a word when it is given one. These are the only uses of the stack, and the tests hold them
to the oldest and the newest release of Keras.
"""

import sys
from types import FrameType
from typing import Any, NamedTuple

import keras
from keras.src.trainers.epoch_iterator import EpochIterator

from gpufeed._errors import ArgumentError
from gpufeed._loader import Loader
from gpufeed._options import SHUFFLE_BY_DEFAULT
from gpufeed.keras._batches import Batches, warn_of_shuffle

if not hasattr(EpochIterator, "reset"):
    raise ImportError("EpochIterator has no reset")


class Call(NamedTuple):
    """One call of fit, evaluate or predict."""

    name: str = "fit"
    has_steps_per_epoch: bool = False
    is_distributed: bool = False
    """Whether processes make each step together, so that their batches must have one shape."""


def calling_frame() -> FrameType:
    """Of the EpochIterator's method that called the hook that calls this."""
    return sys._getframe(2)


def _refuse_ignored(arguments: dict[str, Any]) -> None:
    for name in ("y", "sample_weight", "class_weight"):
        if arguments.get(name) is not None:
            raise ArgumentError(
                f"Keras ignores {name} beside a feed; give it to gpufeed.keras.feed instead"
            )


def _refuse_contrary(arguments: dict[str, Any], loader: Loader) -> None:
    if arguments.get("batch_size") not in (None, loader.batch_size):
        raise ArgumentError(
            f"Keras ignores batch_size beside a feed, and the loader's is {loader.batch_size}; "
            "give it to the loader instead"
        )
    if arguments.get("shuffle") is False and loader._options.shuffle:
        raise ArgumentError("Keras ignores shuffle beside a feed; give it to the loader instead")


def _check_prediction(batches: Batches) -> None:
    loader = batches.loader
    options = loader._options
    drops_some = options.drop_last and loader._reader.epoch_samples % (
        options.batch_size * options.world
    )
    if drops_some:
        raise ArgumentError("with drop_last, predict would leave samples out; leave it unset")
    if options.skips_bad:
        raise ArgumentError(
            'with on_error="skip", predictions would not line up with the samples; predict on a '
            "subset without those that load() lists"
        )
    # A feed with no targets has had this warning already.
    if options.shuffle is SHUFFLE_BY_DEFAULT and batches.has_targets:
        warn_of_shuffle()


def _check_targets(model: Any, batches: Batches) -> None:
    """A model with steps of its own may make its targets itself."""
    steps = ("train_step", "compute_loss")
    is_plain = all(getattr(type(model), step) is getattr(keras.Model, step) for step in steps)
    if is_plain and getattr(model, "loss", None) and not batches.has_targets:
        raise ArgumentError('the loss needs targets; name their field, as in feed(..., y="label")')


def _is_distributed(model: Any) -> bool:
    if keras.backend.backend() == "tensorflow":
        return bool(model.distribute_strategy.num_replicas_in_sync > 1)
    return keras.distribution.distribution() is not None


def _refuse_several_devices(model: Any) -> None:
    count = 1
    if keras.backend.backend() == "tensorflow":
        strategy = model.distribute_strategy
        # The default strategy will not list its devices.
        count = len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1
    elif keras.distribution.distribution() is not None:
        count = sys.modules["jax"].local_device_count() if keras.backend.backend() == "jax" else 1
    if count > 1:
        raise ArgumentError(
            f"the strategy spans {count} devices of this process, but a loader feeds one. Run a "
            "process for each GPU, as `CUDA_VISIBLE_DEVICES=$RANK python train.py` with RANK and "
            'WORLD_SIZE set, give each loader shard="auto", and join the processes with '
            "MultiWorkerMirroredStrategy or jax.distributed"
        )


def stop_reading_ahead(iterator: EpochIterator) -> None:
    """On JAX, Keras reads ahead to hide a copy that a feed does not need.

    The loader would move past batches that the model never gets.
    """
    for name in ("_one_batch_ahead_iterator", "_prefetch_numpy_iterator"):
        setattr(iterator, name, iter)


def inspect_call(frame: FrameType, batches: Batches) -> Call:
    """Given the frame of EpochIterator.__init__, checks the call that it is made for."""
    arguments = frame.f_locals
    _refuse_ignored(arguments)
    outer = frame.f_back
    while outer and not isinstance(outer.f_locals.get("self"), keras.Model):
        outer = outer.f_back
    if not outer:
        return Call()
    _refuse_several_devices(outer.f_locals["self"])
    # The iterator for validation is also made in fit, after that for training.
    name = outer.f_code.co_name
    if name == "fit" and "epoch_iterator" in outer.f_locals:
        name = "evaluate"
    else:
        _refuse_contrary(outer.f_locals, batches.loader)
    if name == "fit":
        _check_targets(outer.f_locals["self"], batches)
    if name == "predict":
        _check_prediction(batches)
    has_steps = arguments.get("steps_per_epoch") is not None
    return Call(name, has_steps, _is_distributed(outer.f_locals["self"]))

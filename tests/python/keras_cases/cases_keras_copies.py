"""Batches reach the model where the daemon put them."""

from pathlib import Path

import keras
import pytest
from models import classifier, table
from probes import assert_in_slots, tripwire

import gpufeed
from gpufeed import transforms as T
from gpufeed.keras import feed

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def test_the_train_function_gets_the_slots_themselves(publish, device):
    data = feed(publish(table(40)).loader(8, device=device), "x", "label", sample_weight="weight")
    model = classifier()
    model.make_train_function()
    train = model.train_function
    checked = []

    def check(batch):
        for tensor in batch:
            assert_in_slots(tensor, data._loader, device)
        checked.append(len(batch))
        return batch

    def watch(*arguments):
        *state, batches = arguments
        watched = map(check, batches)
        return train(*state, list(watched) if isinstance(batches, list) else watched)

    model.train_function = watch
    model.fit(data, epochs=2)
    assert checked == [3] * 10


def test_the_tripwire_trips_on_the_tensors_of_this_back_end():
    tensor = keras.ops.ones((8, 5))
    with tripwire((5,)) as trips:
        tensor.__array__()
    assert trips


def fashion_loader(split, device, **options):
    dataset = gpufeed.open(
        {
            "image": FASHION_MNIST / f"{split}-images-idx3-ubyte.gz",
            "label": FASHION_MNIST / f"{split}-labels-idx1-ubyte.gz",
        }
    )
    chain = [T.ToDtype("float32", scale=True), T.Normalize(0.286, 0.353)]
    return dataset.loader(250, transforms={"image": chain}, device=device, **options)


@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="dataset-fashion-mnist is not installed")
def test_keras_learns_fashion_mnist_and_no_batch_passes_through_numpy(device):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(10, "softmax")]
    )
    model.compile(
        keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    training = fashion_loader("train", device)
    test = feed(fashion_loader("t10k", device, shuffle=False), "image", "label")
    with tripwire(training.peek()["image"].shape[1:]) as trips:
        data = feed(training, "image", "label")
        history = model.fit(data, steps_per_epoch=80, validation_data=test).history
        predictions = model.predict(test)
    assert trips == []
    assert history["val_accuracy"][0] > 0.75
    labels = fashion_loader("t10k", device).dataset["label"].numpy()
    assert (predictions.argmax(axis=1) == labels).mean() > 0.75

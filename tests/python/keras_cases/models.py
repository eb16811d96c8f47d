"""Tiny Keras models, and data for them."""

import keras
import numpy as np
from probes import FRAMEWORK

if FRAMEWORK == "tensorflow":
    import tensorflow as tf

    # For a strategy to span. It can only be done before TensorFlow starts.
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )


def table(count):
    """Each row of `row` holds its own number."""
    generator = np.random.default_rng(0)
    return {
        "row": np.arange(count, dtype=np.float32)[:, None],
        "x": generator.normal(size=(count, 5)).astype(np.float32),
        "y": generator.normal(size=(count, 1)).astype(np.float32),
        "label": generator.choice(3, count, p=[0.6, 0.3, 0.1]),
        "weight": generator.uniform(0, 2, count).astype(np.float32),
    }


class Recorder(keras.layers.Layer):
    """Keeps what it is trained on in a variable, which also works in compiled steps."""

    def build(self, shape):
        initializer = keras.initializers.Constant(-1)
        self.rows = self.add_weight(shape=(256,), initializer=initializer, trainable=False)

    def call(self, rows, training=False):
        if training:
            self.rows.assign(keras.ops.concatenate([self.rows, rows[:, 0]])[-256:])
        return rows


def recording_model(**options):
    model = keras.Sequential([keras.Input((1,)), Recorder(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.0), "mse", **options)
    return model


def recorded(model):
    return [int(row) for row in model.layers[0].get_weights()[0] if row >= 0]


def classifier(learning_rate=0.0):
    """It always starts from the same weights."""
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, kernel_initializer="zeros")])
    model.set_weights([np.linspace(-1, 1, 15).reshape(5, 3), np.zeros(3)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(learning_rate), loss, weighted_metrics=["accuracy"])
    return model

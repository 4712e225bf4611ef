"""Writes an LSTM, a transformer, a U-Net and MobileNetV3, converted from Keras with random weights.

Run it in the tf environment. `table` does so for the rows that name them.
"""

import argparse
import contextlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from graph import Shape, Tensor


def lstm(x: Tensor) -> Tensor:
    return layers.Dense(12, activation="softmax")(layers.LSTM(128)(x))


def transformer(x: Tensor, heads: int = 4) -> Tensor:
    width = x.shape[-1]
    for _ in range(2):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return layers.Dense(10, activation="softmax")(layers.GlobalAveragePooling1D()(x))


def unet(x: Tensor, widths: Sequence[int] = (16, 32, 64, 128)) -> Tensor:
    """Widens by UpSampling2D at the bottom, and by Conv2DTranspose above."""

    def block(x: Tensor, width: int) -> Tensor:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    skips = []
    for width in widths[:-1]:
        skips.append(block(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, widths[-1])
    for skip in reversed(skips):
        width = skip.shape[-1]
        widen = layers.UpSampling2D() if skip is skips[-1] else layers.Conv2DTranspose(width, 2, 2)
        x = block(layers.Concatenate()([widen(x), skip]), width)
    return layers.Conv2D(1, 1, activation="sigmoid")(x)


def mobilenet_v3(x: Tensor) -> Tensor:
    options = {"weights": None, "classes": 10, "include_preprocessing": False}
    return keras.applications.MobileNetV3Small(input_tensor=x, **options).output


NETWORKS: dict[str, tuple[Callable[[Tensor], Tensor], Shape]] = {
    "lstm": (lstm, (64, 40)),
    "transformer": (transformer, (64, 128)),
    "unet": (unet, (64, 64, 3)),
    "mobilenet_v3": (mobilenet_v3, (224, 224, 3)),
}


def randomize(model: keras.Model, examples: Tensor) -> None:
    """Makes a new model like a trained one.

    The converter would tie vectors that are all zeros or all ones, and without batch statistics
    the signal of a deep network fades away.
    """
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign_add(rng.normal(0, 0.1, weight.shape))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(examples, training=True)
    for norm in norms:
        variance = norm.moving_variance.numpy()
        norm.moving_variance.assign(variance + 0.1 * variance.mean())  # spares the quiet channels


def convert(model: keras.Model, **settings: object) -> bytes:
    """Converts with the given attributes set on the converter, or on its target_spec."""
    with contextlib.redirect_stdout(sys.stderr):
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        for name, value in settings.items():
            setattr(converter.target_spec if "supported" in name else converter, name, value)
        return bytes(converter.convert())


def make(body: Callable[[Tensor], Tensor], shape: Shape) -> bytes:
    keras.utils.set_random_seed(0)
    x = keras.Input(shape, batch_size=1)  # a fixed batch keeps shape arithmetic out of the file
    model = keras.Model(x, body(x))
    randomize(model, np.random.default_rng(0).random((1, *shape), np.float32))
    return convert(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=NETWORKS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        (args.folder / f"{name}.tflite").write_bytes(make(*NETWORKS[name]))


if __name__ == "__main__":
    main()

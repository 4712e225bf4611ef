"""Writes models with random weights and shapes that hone was not tuned for.

Prints them as FILE:BATCH, ready for `table --rows`. Run it in the tf environment.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from keras import layers

import networks
from graph import Pair, Shape, Tensor


def conv(x: Tensor, filters: int, size: int | Pair, **options: object) -> Tensor:
    return layers.Conv2D(filters, size, **{"padding": "same", "activation": "relu"} | options)(x)


def depthwise(x: Tensor, size: int, **options: object) -> Tensor:
    return layers.DepthwiseConv2D(size, padding="same", activation="relu6", **options)(x)


def classify(x: Tensor, classes: int) -> Tensor:
    features = layers.GlobalAveragePooling2D()(x) if len(x.shape) == 4 else x
    return layers.Dense(classes, activation="softmax")(features)


def odd_channels(x: Tensor) -> Tensor:
    for filters, stride in (5, 1), (20, 2), (37, 1), (100, 2), (37, 1):
        x = conv(x, filters, 3, strides=stride)
    return classify(x, 7)


def large_filters(x: Tensor) -> Tensor:
    x = layers.MaxPooling2D(3, 2, "same")(conv(x, 20, 7, strides=2))
    x = layers.AveragePooling2D(2)(conv(x, 40, 5))
    return classify(layers.Flatten()(conv(x, 24, 5, padding="valid")), 10)


def one_dimensional(x: Tensor) -> Tensor:
    for filters, size in (24, 9), (37, 7), (48, 4):
        x = layers.MaxPooling2D((1, 2))(conv(x, filters, (1, size)))
    return classify(x, 6)


def depth_multipliers(x: Tensor) -> Tensor:
    x = conv(depthwise(x, 5, strides=2, depth_multiplier=4), 20, 1)
    x = conv(depthwise(x, 3, depth_multiplier=2), 37, 1)
    x = conv(depthwise(x, 7, strides=2, depth_multiplier=2), 100, 1)
    return classify(depthwise(x, 5), 5)


def dilated(x: Tensor) -> Tensor:
    x = conv(x, 12, 3)
    for rate in 2, 4:
        x = layers.Add()([x, conv(x, 12, 3, dilation_rate=rate)])
    return conv(depthwise(x, 3, dilation_rate=3), 2, 1, activation=None)


def grouped(x: Tensor) -> Tensor:
    x = conv(x, 24, 3, strides=2)
    x = conv(conv(x, 48, 3, groups=4), 60, 1, groups=3)
    return classify(conv(x, 100, 3, strides=2, groups=5), 10)


def inception(x: Tensor) -> Tensor:
    x = conv(x, 20, 3, strides=2, padding="valid")
    for pool in layers.AveragePooling2D(3, 1, "same"), layers.MaxPooling2D(2, 1, "same"):
        factored = conv(conv(conv(x, 12, 1), 12, (1, 7)), 20, (7, 1))
        x = layers.Concatenate()([conv(x, 16, 1), factored, conv(x, 5, 5), conv(pool(x), 9, 1)])
        x = layers.AveragePooling2D(3, 2, "same")(x)
    return classify(x, 12)


def gated(x: Tensor) -> Tensor:
    x = conv(layers.ZeroPadding2D(((0, 1), (0, 1)))(x), 28, 3, strides=2, padding="valid")
    for _ in range(2):
        wide = depthwise(conv(x, 84, 1), 5)
        squeezed = conv(layers.GlobalAveragePooling2D(keepdims=True)(wide), 7, 1)
        wide = layers.Multiply()([wide, conv(squeezed, 84, 1, activation="sigmoid")])
        x = layers.Subtract()([x, conv(wide, 28, 1, activation="tanh")])
    return classify(x, 3)


def large_image(x: Tensor) -> Tensor:
    for filters in 3, 5, 8:
        x = layers.MaxPooling2D(2)(conv(x, filters, 3))
    return classify(x, 2)


def wide_dense(x: Tensor) -> Tensor:
    for units in 1500, 1000:
        x = layers.Dense(units, activation="relu")(x)
    return classify(x, 100)


def narrow_dense(x: Tensor) -> Tensor:
    for units in 37, 20, 20, 5:
        x = layers.Dense(units, activation="tanh")(x)
    return layers.Dense(3)(x)


# Each model with the shape of its input and the batch size to time it at.
MODELS: list[tuple[Callable[[Tensor], Tensor], Shape, int]] = [
    (odd_channels, (35, 35, 3), 24),
    (large_filters, (64, 64, 3), 16),
    (one_dimensional, (1, 250, 6), 50),
    (depth_multipliers, (60, 60, 3), 16),
    (dilated, (48, 64, 1), 6),
    (grouped, (40, 40, 3), 32),
    (inception, (57, 57, 3), 12),
    (gated, (48, 48, 3), 20),
    (large_image, (240, 320, 1), 4),
    (wide_dense, (784,), 64),
    (narrow_dense, (13,), 100),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for body, shape, batch in MODELS:
        path = folder / f"{body.__name__}.tflite"
        path.write_bytes(networks.make(body, shape))
        print(f"{path}:{batch}")


if __name__ == "__main__":
    main()

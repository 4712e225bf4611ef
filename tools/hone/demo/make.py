"""Makes the demo's model and data from Fashion-MNIST, and writes them beside this script.

The model learns the first five classes. The data holds the other five, numbered from 0, so the
model starts at about chance on it. Needs TensorFlow and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

SEED = 1
SIDE = 28
CLASSES = 5
# Compressed, an image takes about 450 bytes, and all of them are embedded in the command.
TRAIN_PER_CLASS = 400
TEST_PER_CLASS = 100

Bytes = NDArray[np.uint8]


def read_part(folder: Path, part: str) -> tuple[Bytes, Bytes]:
    """Returns the images [n, 28, 28, 1] and labels [n] of the part "train" or "t10k"."""

    def read_idx(name: str, header_size: int) -> Bytes:
        packed = (folder / f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header_size)

    return read_idx("images-idx3", 16).reshape(-1, SIDE, SIDE, 1), read_idx("labels-idx1", 8)


def train_on_old_classes(images: Bytes, labels: Bytes) -> keras.Model:
    """Trains a CNN of 235,000 multiply-adds an image, few enough to fine-tune under emulation."""
    model = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 1)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(24, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    old = labels < CLASSES
    model.fit(images[old], labels[old], batch_size=64, epochs=4, verbose=2)
    return model


def convert(model: keras.Model) -> bytes:
    """Converts at a fixed batch of one, which keeps run-time shape arithmetic out of the file."""
    image = keras.Input((SIDE, SIDE, 1), batch_size=1, name="image")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image)))
    return bytes(converter.convert())


def save_new_classes(path: Path, images: Bytes, labels: Bytes, per_class: int) -> None:
    """Saves the first per_class images of each new class, in the data set's own mixed order."""
    firsts = [np.flatnonzero(labels == CLASSES + new)[:per_class] for new in range(CLASSES)]
    chosen = np.sort(np.concatenate(firsts))
    np.savez_compressed(path, x=images[chosen], y=labels[chosen].astype(np.int32) - CLASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default="/usr/share/datasets/fashion-mnist")
    source = parser.parse_args().source
    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()

    here = Path(__file__).parent
    train, test = read_part(source, "train"), read_part(source, "t10k")
    (here / "model.tflite").write_bytes(convert(train_on_old_classes(*train)))
    save_new_classes(here / "train.npz", *train, TRAIN_PER_CLASS)
    save_new_classes(here / "test.npz", *test, TEST_PER_CLASS)


if __name__ == "__main__":
    main()

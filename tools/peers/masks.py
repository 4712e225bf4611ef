"""Scores a segmenter in stock LiteRT, on a folder with images/ and masks/ of grey levels.

It shares no code with hone. Each photo is stretched to the model's input, and the model's answer
is brought back to the photo's size. Prints JSON: the IoU of each level, and of the foreground
levels together, over all pixels of all photos. The model's classes must be the masks' levels in
ascending order, as a replaced head's are. Run it in the torch environment.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image

IGNORED = 255
Levels = NDArray[np.int64]


class Segmenter:
    """A model whose classes lie along its output's last axis, or that gives their arg max."""

    def __init__(self, model: Path, low: float, high: float) -> None:
        self.interpreter = Interpreter(model_path=str(model))
        self.interpreter.allocate_tensors()
        self.source = self.interpreter.get_input_details()[0]
        self.result = self.interpreter.get_output_details()[0]
        self.low, self.high = low, high

    @property
    def is_sigmoid(self) -> bool:
        return len(self.result["shape"]) == 4 and self.result["shape"][3] == 1

    def classes(self, photo: Image.Image) -> Levels:
        """Returns the class of each of the photo's pixels."""
        _, height, width, _ = self.source["shape"]
        pixels = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))
        if self.source["dtype"] == np.float32:
            pixels = (self.low + pixels / 255 * (self.high - self.low)).astype(np.float32)
        self.interpreter.set_tensor(self.source["index"], pixels[None])
        self.interpreter.invoke()
        output = self.interpreter.get_tensor(self.result["index"])[0].astype(np.float32)
        if output.ndim == 2:
            indices = Image.fromarray(output).resize(photo.size, Image.Resampling.NEAREST)
            return np.asarray(indices).astype(np.int64)
        planes = [Image.fromarray(plane) for plane in output.transpose(2, 0, 1)]
        scores = np.stack([plane.resize(photo.size, Image.Resampling.BILINEAR) for plane in planes])
        classes: Levels = (scores[0] > 0.5) if self.is_sigmoid else scores.argmax(axis=0)
        return classes.astype(np.int64)


def iou(wanted: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> float:
    return float((wanted & predicted).sum() / max((wanted | predicted).sum(), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--foreground", required=True, help="levels, as in 1,3")
    parser.add_argument("--input-range", default="-1:1", help="of a float input, as in 0:1")
    args = parser.parse_args()

    low, high = map(float, args.input_range.split(":"))
    model = Segmenter(args.model, low, high)
    masks, answers = [], []
    for path in sorted((args.photos / "images").iterdir()):
        mask = np.asarray(Image.open(args.photos / "masks" / f"{path.stem}.png"))
        counted = mask != IGNORED
        masks.append(mask[counted])
        answers.append(model.classes(Image.open(path).convert("RGB"))[counted])
    wanted, predicted = np.concatenate(masks), np.concatenate(answers)

    foreground = [int(level) for level in args.foreground.split(",")]
    if model.is_sigmoid:
        print(json.dumps({"foreground": iou(np.isin(wanted, foreground), predicted == 1)}))
        return
    predicted = np.unique(wanted)[predicted]
    by_level = {str(level): iou(wanted == level, predicted == level) for level in np.unique(wanted)}
    together = iou(np.isin(wanted, foreground), np.isin(predicted, foreground))
    print(json.dumps({"foreground": together, "iou": by_level}))


if __name__ == "__main__":
    main()

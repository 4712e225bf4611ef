"""Scores a detector with pycocotools, and prints map50, map and each class's AP50 as JSON.

Run it in the torch environment. It runs a model in LiteRT and decodes the outputs as an application
would, or else takes the lines of `hone predict --json --min-score 0.001`. It shares no code with
hone. FOMO has no sizes, so its figure is the AP of the objects' centres.
"""

import argparse
import contextlib
import io
import json
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

Array = NDArray[Any]
Record = dict[str, Any]
MIN_SCORE, MAX_OVERLAP, MAX_PER_CLASS = 0.001, 0.6, 100
GREY = (114, 114, 114)


@dataclass
class Found:
    """Boxes as x1, y1, x2, y2 in fractions of the input, with their scores and classes."""

    boxes: Array
    scores: Array
    classes: Array

    def take(self, rows: Array | list[int]) -> "Found":
        return Found(self.boxes[rows], self.scores[rows], self.classes[rows])


def read_truth(path: Path) -> Record:
    """Reads a COCO file, or a folder of photos with Pascal VOC files, in COCO's form."""
    if path.is_file():
        truth: Record = json.loads(path.read_text())
        return truth
    images: list[Record] = []
    annotations: list[Record] = []
    classes: dict[str, int] = {}
    for image, file in enumerate(sorted(path.glob("*.xml")), 1):
        root = ET.parse(file).getroot()
        images.append({"id": image, "file_name": root.findtext("filename")})
        for item in root.iter("object"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{c}", "")) for c in corners)
            if x2 > x1 and y2 > y1:
                category = classes.setdefault(item.findtext("name", ""), len(classes) + 1)
                annotation = {"id": len(annotations) + 1, "image_id": image, "iscrowd": 0}
                annotation |= {"category_id": category}
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
                annotations.append({**annotation, **box})
    categories = [{"id": number, "name": name} for name, number in classes.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def best_classes(boxes: Array, scores: Array) -> Found:
    found = Found(boxes, scores.max(1), scores.argmax(1))
    order = np.argsort(-found.scores, kind="stable")
    return found.take(order[found.scores[order] >= MIN_SCORE])


def suppress(found: Found, max_overlap: float, margin: Array | float = 0) -> Found:
    """Drops the boxes that overlap a better one of their class, once they have grown by margin."""
    low, high = found.boxes[:, :2] - margin, found.boxes[:, 2:] + margin
    areas = (high - low).prod(1)
    kept: list[int] = []
    for label in np.unique(found.classes):
        left = np.flatnonzero(found.classes == label)
        for _ in range(MAX_PER_CLASS):
            if not len(left):
                break
            best, left = left[0], left[1:]
            kept.append(best)
            sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
            shared = sides.clip(0).prod(1)
            left = left[shared <= max_overlap * (areas[best] + areas[left] - shared)]
    return found.take(sorted(kept))


def decode_yolo(table: Array) -> Found:
    if len(table) < len(table[0]):  # YOLOv8 and YOLO11 have a column for each prediction
        table, scores = table.T, table.T[:, 4:]
    else:
        scores = table[:, 4:5] * table[:, 5:]
    centres, half = table[:, :2], table[:, 2:4] / 2
    return suppress(best_classes(np.hstack([centres - half, centres + half]), scores), MAX_OVERLAP)


def decode_ssd(outputs: list[Array]) -> Found:
    if outputs[0].ndim == 2:
        boxes, classes, scores, count = outputs
    else:  # as TensorFlow 2 converts it
        scores, boxes, count, classes = outputs
    found = Found(boxes[:, [1, 0, 3, 2]], scores, classes.astype(int)).take(np.arange(int(count)))
    return found.take(found.scores >= MIN_SCORE)


def decode_fomo(grid: Array) -> Found:
    rows, columns, channels = grid.shape
    cell = 1 / np.array([columns, rows])
    corners = np.indices((rows, columns)).reshape(2, -1).T[:, ::-1] * cell
    scores = grid.reshape(-1, channels)[:, 1:]
    return suppress(best_classes(np.hstack([corners, corners + cell]), scores), 0, cell / 4)


class Detector:
    """A model in LiteRT."""

    def __init__(self, path: Path, pixels: tuple[float, float], letterbox: bool) -> None:
        self.interpreter = Interpreter(str(path))
        self.interpreter.allocate_tensors()
        self.input = self.interpreter.get_input_details()[0]
        self.pixels, self.letterbox = pixels, letterbox
        self.gives_centres = len(self.interpreter.get_output_details()[0]["shape"]) == 4

    def invoke(self, image: Image.Image) -> list[Array]:
        low, high = self.pixels
        values = np.asarray(image, np.float32)[None] / 255 * (high - low) + low
        scale, zero = self.input["quantization"]
        if scale:
            limits = np.iinfo(self.input["dtype"])
            values = np.round(values / scale + zero).clip(limits.min, limits.max)
        self.interpreter.set_tensor(self.input["index"], values.astype(self.input["dtype"]))
        self.interpreter.invoke()
        outputs = []
        for port in self.interpreter.get_output_details():
            scale, zero = port["quantization"]
            stored = self.interpreter.get_tensor(port["index"])[0].astype(np.float32)
            outputs.append((stored - zero) * (scale or 1))
        return outputs

    def find(self, path: Path) -> Found:
        """Returns boxes in the photo's pixels."""
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file).convert("RGB")
        whole, size = np.array(photo.size), self.input["shape"][2:0:-1]
        inner = np.round(whole * (size / whole).min()).astype(int) if self.letterbox else size
        corner = (size - inner) // 2
        image = Image.new("RGB", tuple(size), GREY)
        image.paste(photo.resize(tuple(inner), Image.Resampling.BILINEAR), tuple(corner))
        outputs = self.invoke(image)
        if len(outputs) == 4:
            found = decode_ssd(outputs)
        else:
            found = decode_fomo(outputs[0]) if self.gives_centres else decode_yolo(outputs[0])
        points = (found.boxes.reshape(-1, 2, 2) * size - corner) / inner * whole
        found.boxes = points.clip(0, whole).reshape(-1, 4)
        return found


def run_model(detector: Detector, labels: list[str], folder: Path, truth: Record) -> list[Record]:
    """Returns records like those of `hone predict --json`."""
    records = []
    for image in truth["images"]:
        found = detector.find(folder / image["file_name"])
        boxes = [
            {"label": labels[label], "score": float(score), "box": box.tolist()}
            for box, score, label in zip(found.boxes, found.scores, found.classes, strict=True)
        ]
        records.append({"name": image["file_name"], "boxes": boxes})
    return records


class CentreEval(COCOeval):  # type: ignore[misc]
    """Matches a cell and a true box if either holds the other's centre, and prefers the nearest."""

    def computeIoU(self, image: int, category: int) -> Array:
        cells = sorted(self._dts[image, category], key=lambda cell: -cell["score"])
        found = np.array([cell["bbox"] for cell in cells]).reshape(-1, 1, 4)
        wanted = np.array([box["bbox"] for box in self._gts[image, category]]).reshape(1, -1, 4)
        offset = abs(found[..., :2] + found[..., 2:] / 2 - wanted[..., :2] - wanted[..., 2:] / 2)
        inside = (offset <= wanted[..., 2:] / 2).all(-1) | (offset <= found[..., 2:] / 2).all(-1)
        closeness: Array = inside * (0.99 + 0.01 / (1 + (offset**2).sum(-1)))
        return closeness


def score(truth: Record, records: list[Record], centres: bool) -> Record:
    images = {Path(image["file_name"]).name: image["id"] for image in truth["images"]}
    categories = {category["name"]: category["id"] for category in truth["categories"]}
    results = []
    for record in records:
        for found in record["boxes"]:
            if found["label"] in categories:
                x1, y1, x2, y2 = found["box"]
                result = {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": found["score"]}
                result["image_id"] = images[Path(record["name"]).name]
                result["category_id"] = categories[found["label"]]
                results.append(result)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, **truth}
        coco.createIndex()
        evaluation = (CentreEval if centres else COCOeval)(coco, coco.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    at50 = evaluation.eval["precision"][0, :, :, 0, -1].mean(0)
    by_number = dict(zip(evaluation.params.catIds, at50.tolist(), strict=True))
    by_class = {name: by_number[number] for name, number in categories.items()}
    return {"map50": evaluation.stats[1], "map": evaluation.stats[0], "ap50": by_class}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a .tflite model, or hone's predictions")
    parser.add_argument("truth", type=Path, help="a Pascal VOC folder, or a COCO file")
    parser.add_argument("--labels", type=Path, help="the model's classes, one a line")
    parser.add_argument("--range", default="0:1", help="what the pixels 0 and 255 become")
    parser.add_argument("--letterbox", action="store_true", help="and not stretch the photos")
    args = parser.parse_args()
    truth, centres = read_truth(args.truth), False
    if args.source.suffix == ".tflite":
        low, high = map(float, args.range.split(":"))
        detector = Detector(args.source, (low, high), args.letterbox)
        folder = args.truth if args.truth.is_dir() else args.truth.parent
        labels = args.labels.read_text().splitlines()
        if labels[0] in ("background", "???"):
            del labels[0]
        records = run_model(detector, labels, folder, truth)
        centres = detector.gives_centres
    else:
        records = [json.loads(line) for line in args.source.read_text().splitlines()]
    print(json.dumps(score(truth, records, centres)))


if __name__ == "__main__":
    main()

"""Runs detectors in the runtimes that deploy them, for internal/detector/consumers_test.go.

Takes a JSON file with a list of jobs. Each names a model, a file of real input values and, if
MediaPipe is to run it, one of pixels. LiteRT's outputs go, as float32, to MODEL.RUNTIME.INDEX.
It prints the names that a YOLO's loader would read, and what MediaPipe finds.
"""

import ast
import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import mediapipe
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from mediapipe.tasks.python import BaseOptions, vision
from score import Job, inputs, real

RESOLVERS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def litert(job: Job, runtime: str) -> None:
    interpreter = Interpreter(
        job["Model"], num_threads=1, experimental_op_resolver_type=RESOLVERS[runtime]
    )
    interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()
    values = np.fromfile(job["Values"], np.float32).reshape(source["shape"])
    interpreter.set_tensor(source["index"], inputs({"Mean": 0, "Std": 1}, values, source)[0])
    interpreter.invoke()
    for index, result in enumerate(interpreter.get_output_details()):
        output = real(interpreter.get_tensor(result["index"]), result)
        output.astype(np.float32).tofile(f"{job['Model']}.{runtime}.{index}")


def yolo_names(model: str) -> list[str] | None:
    """Reads the zip's first file, as YOLOv5 and Ultralytics do."""
    if not zipfile.is_zipfile(model):
        return None
    with zipfile.ZipFile(model) as packed:
        first = packed.namelist()[0]
        text = packed.read(first).decode()
    if not text.startswith("{"):
        return None
    names = (json.loads if first.endswith(".json") else ast.literal_eval)(text)["names"]
    return names if isinstance(names, list) else [names[key] for key in sorted(names, key=int)]


def object_detector(job: Job) -> list[dict[str, Any]]:
    side = job["Side"]
    photo = np.fromfile(job["Pixels"], np.uint8).reshape(side, side, 3)
    options = vision.ObjectDetectorOptions(
        BaseOptions(job["Model"]), max_results=3, score_threshold=0.02
    )
    with vision.ObjectDetector.create_from_options(options) as detector:
        result = detector.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, photo))
    found = []
    for detection in result.detections:
        box, best = detection.bounding_box, detection.categories[0]
        corners = [box.origin_x, box.origin_y, box.origin_x + box.width, box.origin_y + box.height]
        found.append(
            {"Label": best.category_name, "Score": best.score, "Box": [x / side for x in corners]}
        )
    return found


def run(job: Job) -> dict[str, Any]:
    print(job["Model"], file=sys.stderr, flush=True)  # a runtime may abort
    for runtime in RESOLVERS:
        litert(job, runtime)
    return {
        "Names": yolo_names(job["Model"]),
        "Found": object_detector(job) if job["Pixels"] else None,
    }


if __name__ == "__main__":
    json.dump([run(job) for job in json.loads(Path(sys.argv[1]).read_text())], sys.stdout)

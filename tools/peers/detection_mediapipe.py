"""Runs a detector in MediaPipe's ObjectDetector, and prints what it finds, for detection.py.

Run it in the consumers environment: detection_mediapipe.py MODEL FOLDER > found.jsonl
"""

import json
import sys
from pathlib import Path

import mediapipe
from mediapipe.tasks.python import BaseOptions, vision

MIN_SCORE, MAX_RESULTS = 0.01, 100


def main(model: str, folder: str) -> None:
    options = vision.ObjectDetectorOptions(
        BaseOptions(model), max_results=MAX_RESULTS, score_threshold=MIN_SCORE
    )
    with vision.ObjectDetector.create_from_options(options) as detector:
        for path in sorted(Path(folder).glob("*.jpg")):
            boxes = []
            for found in detector.detect(mediapipe.Image.create_from_file(str(path))).detections:
                box, best = found.bounding_box, found.categories[0]
                x, y = box.origin_x, box.origin_y
                corners = [x, y, x + box.width, y + box.height]
                boxes.append({"label": best.category_name, "score": best.score, "box": corners})
            print(json.dumps({"name": path.name, "boxes": boxes}))


if __name__ == "__main__":
    main(*sys.argv[1:])

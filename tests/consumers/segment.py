"""Runs a segmenter in MediaPipe's ImageSegmenter, for tests/segment_test.go.

Takes a model and a photo. Prints JSON: the labels that MediaPipe finds, and the share of the
photo's pixels that it gives each value of its category mask.
"""

import json
import sys

import mediapipe
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision


def main(model: str, photo: str) -> None:
    options = vision.ImageSegmenterOptions(BaseOptions(model), output_category_mask=True)
    with vision.ImageSegmenter.create_from_options(options) as segmenter:
        result = segmenter.segment(mediapipe.Image.create_from_file(photo))
        mask = result.category_mask.numpy_view().ravel()
        shares = np.bincount(mask) / mask.size
        json.dump({"Labels": segmenter.labels, "Shares": shares.tolist()}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])

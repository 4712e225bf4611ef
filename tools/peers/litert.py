"""Runs a .tflite model in stock LiteRT on the array x of an .npz file, one sample at a time.

Writes its first output, as stored, to y0 of another .npz file. Run it in the torch environment.
"""

import argparse
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--reference", action="store_true", help="use its reference kernels")
    args = parser.parse_args()

    resolver = OpResolverType.BUILTIN_REF if args.reference else OpResolverType.AUTO
    interpreter = Interpreter(model_path=args.model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    scale, zero = source["quantization"]
    outputs = []
    for sample in np.load(args.data)["x"]:
        stored = sample.astype(np.float32)
        if scale:
            ends = np.iinfo(source["dtype"])
            stored = np.clip(np.rint(stored / scale) + zero, ends.min, ends.max)
        interpreter.set_tensor(
            source["index"], stored.astype(source["dtype"]).reshape(source["shape"])
        )
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(result["index"]).ravel())
    with args.out.open("wb") as file:
        np.savez(file, y0=np.stack(outputs))


if __name__ == "__main__":
    main()

"""Checks copies of models against LiteRT: same.py ORIGINALS REWRITTEN CONVERTED.

Rewritten ones must be equal field for field, and both kinds must give the same outputs.
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert import interpreter, schema_py_generated


def plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, list):
        return [plain(element) for element in value]
    if hasattr(value, "__dict__"):
        return type(value), {name: plain(field) for name, field in vars(value).items()}
    return value


def fields(path: Path) -> object:
    data = path.read_bytes()
    model = schema_py_generated.ModelT.InitFromPackedBuf(data, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return plain(model)


def outputs(path: Path) -> object:
    kernels = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    model = interpreter.Interpreter(str(path), experimental_op_resolver_type=kernels)
    model.allocate_tensors()
    random = np.random.default_rng(0)
    for tensor in model.get_input_details():
        values = random.uniform(0, 2, tensor["shape"])
        model.set_tensor(tensor["index"], values.astype(tensor["dtype"]))
    model.invoke()
    return [plain(model.get_tensor(t["index"])) for t in model.get_output_details()]


def main() -> None:
    originals, rewritten, converted = map(Path, sys.argv[1:])
    paths, ran = sorted(originals.glob("*.tflite")), 0
    for path in paths:
        assert fields(path) == fields(rewritten / path.name), path.name
        try:
            want = outputs(path)
        except (RuntimeError, ValueError) as error:
            print(f"LiteRT does not run {path.name}: {error!s:.100}")
            continue
        assert outputs(rewritten / path.name) == want, path.name
        assert outputs(converted / path.name) == want, path.name
        ran += 1
    print(f"{len(paths)} are equal, and {ran} ran")
    assert ran > len(paths) * 3 // 4


if __name__ == "__main__":
    main()

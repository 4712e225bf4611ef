"""Runs the model of each of eager.py's recorded cases in stock LiteRT, with and without XNNPACK.

Prints the two results of each as JSON. Run it in the torch environment.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

RESOLVERS = [OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES]


def run(model: Path, resolver: OpResolverType, x: dict[str, Any]) -> dict[str, Any]:
    interpreter = Interpreter(model_path=str(model), experimental_op_resolver_type=resolver)
    sample = np.array(x["values"], np.float32).reshape(x["shape"])
    result = interpreter.get_signature_runner()(input=sample)["output"]
    return {"shape": result.shape, "values": result.ravel().tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("models", type=Path, help="a folder with NAME.tflite for each case")
    args = parser.parse_args()
    results = {}
    for case in json.loads(args.cases.read_text()):
        model = args.models / f"{case['name']}.tflite"
        results[case["name"]] = [run(model, resolver, case["inputs"][0]) for resolver in RESOLVERS]
    print(json.dumps(results))


if __name__ == "__main__":
    main()

"""Runs a model in onert, in its own environment: one_runtime.py MODEL X.npy Y.npy.

It also prints the model's training settings, as onert reads them, in JSON.
"""

import json
import sys

import numpy as np
from onert import infer
from onert.experimental import train


def main(model: str, inputs: str, outputs: str) -> None:
    session = infer.session(model)
    np.save(outputs, [session.infer([x])[0].copy() for x in np.load(inputs)])
    info = train.session(model).train_info
    loss, reduction = info.loss_info.loss.name, info.loss_info.reduction_type.name
    numbers = [round(info.learning_rate, 6), info.batch_size, info.num_of_trainable_ops]
    print(json.dumps([info.opt.name, loss, reduction, *numbers]))


if __name__ == "__main__":
    main(*sys.argv[1:])

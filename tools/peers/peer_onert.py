"""Samsung's onert, which trains the model's own file. Its one variant, train, names the backend."""

import os

from onert.experimental import train

from job import Job, Step


def build(job: Job, variant: str) -> Step:
    os.environ["NUM_THREADS"] = str(job.threads)
    session = train.session(job.graph.file, variant)
    losses = {"cce": train.losses.CategoricalCrossentropy, "mse": train.losses.MeanSquaredError}
    session.compile(train.optimizer.Adam(job.lr), losses[job.graph.loss](), batch_size=len(job.x))
    return lambda: float(session.train_step([job.x], [job.y])["loss"][0])

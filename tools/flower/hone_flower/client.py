"""What a board does: it has hone train and evaluate on data that never leaves it."""

from typing import Any, cast

from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from hone_flower.command import Model, flags, required

app = ClientApp()


def local_model(message: Message, context: Context) -> Model:
    """Returns the board's copy of the model, with the server's classes, for the message's round."""
    return Model(
        required(context.node_config, "model"),
        cast(list[str], message.content.config_records["config"]["classes"]),
        flags(context.run_config, "model-flags") + flags(context.node_config, "flags"),
        deadline=message.metadata.created_at + message.metadata.ttl,
    )


def metrics(record: dict[str, Any], samples: int) -> MetricRecord:
    """Returns a record's scores. FedAvg weighs a board by its samples."""
    names = record.keys() & {"loss", "accuracy", "map50", "map", "miou"}
    scores = MetricRecord({key: float(record[key]) for key in names})
    scores["num-examples"] = samples
    return scores


@app.train()
def train(message: Message, context: Context) -> Message:
    """Trains for a round."""
    server_round = cast(int, message.content.config_records["config"]["server-round"])
    # A board's mix of classes is not the fleet's, so it neither picks a best epoch nor balances.
    weights, (*_, last_epoch, done) = local_model(message, context).produce(
        "train",
        message.content.array_records["arrays"],
        *("--data", required(context.node_config, "data")),
        *("--val-split", 0, "--class-weights", "none", "--seed", server_round),
        *flags(context.run_config, "train-flags"),
    )
    content = RecordDict({"arrays": weights, "metrics": metrics(last_epoch, done["samples"])})
    return Message(content, reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    """Scores the model as it is saved, on the board's test data if it has any."""
    data = required(context.node_config, "test" if "test" in context.node_config else "data")
    weights = message.content.array_records["arrays"]
    (record,) = local_model(message, context).run("eval", weights, "--data", data)
    return Message(RecordDict({"metrics": metrics(record, record["samples"])}), reply_to=message)

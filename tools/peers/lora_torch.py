"""PyTorch's side of lora.py. Each variant lives in a process of its own."""

import functools
import re
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import peft
import torch
import transformers
from torch.nn import functional

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
RANK, BATCH, TOKENS, CLASSES = 8, 8, 128, 77
WARM_UP_STEPS, TIMED_STEPS = 2, 5
HOPELESS = 2  # times float32's time, for a product in bfloat16


def product_seconds(dtype: torch.dtype) -> float:
    x, w = torch.randn(TOKENS, 384, dtype=dtype), torch.randn(1536, 384, dtype=dtype)
    return min(timeit.repeat(lambda: functional.linear(x, w), number=1, repeat=5))


def variants() -> list[str]:
    """Leaves out bfloat16 on a processor that emulates it, where a step takes many seconds.

    "autocast" keeps float32 weights and multiplies in bfloat16. "bfloat16" stores all in that.
    """
    precisions = ["float32", "autocast", "bfloat16"]
    ratio = product_seconds(torch.bfloat16) / product_seconds(torch.float32)
    if ratio > HOPELESS:
        print(f"bfloat16 is left out: a product takes {ratio:.1f} times float32's time here.\n")
        precisions = ["float32"]
    return [f"{p} {attention}" for p in precisions for attention in ("eager", "sdpa")]


@functools.cache
def build(variant: str) -> Callable[[], None]:
    """Returns a step of Adam on a new classifier, and on adapters for all 36 dense layers."""
    precision, attention = variant.split()
    stored = torch.bfloat16 if precision == "bfloat16" else torch.float32
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    encoder = transformers.AutoModel.from_pretrained(
        REPOSITORY,
        add_pooling_layer=False,
        attn_implementation=attention,
        attention_probs_dropout_prob=0.0,
        hidden_dropout_prob=0.0,
    )
    adapters = peft.LoraConfig(r=RANK, lora_alpha=RANK, target_modules="all-linear")
    model = peft.get_peft_model(encoder, adapters).to(stored).train()
    head = torch.nn.Linear(encoder.config.hidden_size, CLASSES, dtype=stored)
    trained = [p for p in (*model.parameters(), *head.parameters()) if p.requires_grad]
    optimizer = torch.optim.Adam(trained, lr=1e-5, fused=True)
    ids, labels = torch.randint(1000, 30000, (BATCH, TOKENS)), torch.arange(BATCH)
    mask = torch.ones_like(ids)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast"):
            hidden = model(input_ids=ids, attention_mask=mask).last_hidden_state
            mean = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            loss = functional.cross_entropy(head(functional.normalize(mean, dim=-1)), labels)
        torch.autograd.backward(loss)
        optimizer.step()

    return step


def turn(variant: str, threads: int) -> tuple[float, float]:
    """Returns the median seconds of a step, and the process's peak MiB."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    step, times = build(variant), []
    for _ in range(WARM_UP_STEPS + TIMED_STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return statistics.median(times[WARM_UP_STEPS:]), int(peak_kib) / 1024

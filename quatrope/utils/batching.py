"""Run a model on rows of unlike lengths with little padding."""

from collections.abc import Callable
from typing import Any

BATCH_TOKENS = 2048


def batched(lengths: list[int], batch_size: int, run: Callable[[list[int]], list[Any]]) -> list[Any]:
    """What `run` gives for each row, in order. It gets the rows' numbers in batches of like length."""
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    outputs: dict[int, Any] = {}
    while order:
        size = max(1, min(batch_size, BATCH_TOKENS // lengths[order[0]]))
        rows, order = order[:size], order[size:]
        outputs.update(zip(rows, run(rows), strict=True))
    return [outputs[row] for row in range(len(lengths))]

"""Run a model on rows of unlike lengths with little padding."""

import itertools
from collections.abc import Callable
from typing import Any

BATCH_TOKENS = 2048
MOST_PADDING = 48  # tokens, which cost about as much as another pass


def batched(lengths: list[int], batch_size: int, run: Callable[[list[int]], list[Any]]) -> list[Any]:
    """What `run` gives for each row, in order. It gets the rows' numbers in batches of like length."""
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    outputs: dict[int, Any] = {}
    while order:
        size = max(1, min(batch_size, BATCH_TOKENS // lengths[order[0]]))
        padding = itertools.accumulate(lengths[order[0]] - lengths[row] for row in order[:size])
        size = sum(each <= MOST_PADDING for each in padding)
        rows, order = order[:size], order[size:]
        outputs.update(zip(rows, run(rows), strict=True))
    return [outputs[row] for row in range(len(lengths))]

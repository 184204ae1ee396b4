"""Answer a long file of queries on all cores. Half of a query is Python, which threads cannot share."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..utils.errors import InputError

PART = 256  # rows
MOST_PROCESSES = 8


class _Parts(IterableDataset):
    """Each process reads all the rows, and takes its turn at a part. An error is passed on as it is."""

    def __init__(self, rows: Callable[[], Iterable[Any]], work: Callable[[list[Any]], list[Any]]) -> None:
        self.rows, self.work = rows, work

    def __iter__(self) -> Iterator[list[Any] | InputError]:
        worker, rows = get_worker_info(), iter(self.rows())
        parts = iter(lambda: list(itertools.islice(rows, PART)), [])
        try:
            yield from map(self.work, itertools.islice(parts, worker.id, None, worker.num_workers) if worker else parts)
        except InputError as error:
            yield error


def in_parts(
    rows: Callable[[], Iterable[Any]], count: int, work: Callable[[list[Any]], list[Any]], device: torch.device
) -> Iterator[Any]:
    """What `work` makes of the `count` rows, in order. The processes are forked, and so share the model's memory."""
    processes = min(torch.get_num_threads(), count // PART, MOST_PROCESSES)
    parts: Any = _Parts(rows, work)
    if processes > 1 and device.type == "cpu" and sys.platform == "linux":
        parts = DataLoader(
            parts, None, num_workers=processes, collate_fn=lambda part: part, multiprocessing_context="fork"
        )
    for part in parts:
        if isinstance(part, InputError):
            raise part
        yield from part

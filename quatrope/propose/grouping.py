"""From the segmenter's predictions to groups of patches that may each be one object."""

import heapq
import itertools
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, triu

from .graph import encode
from .patches import Patches, map_boxes
from .segmenter import Segmenter

LEAST_AFFINITY = 0.04  # groups that are less alike are never joined
# Square metres of "no" that every link starts with, so that one stray pair cannot join two large groups.
SHRINKAGE = 0.01


@dataclass(frozen=True)
class Predictions:
    """The segmenter's view of N patches.

    Attributes:
        kinds: [N, K] probabilities over the segmenter's kinds.
        boxes: [N, 6] the corners of the object that each patch is part of.
        links, joins: [N, N] symmetric: the weight of each pair of neighbours, and that weight times their affinity.
    """

    kinds: np.ndarray
    boxes: np.ndarray
    links: csr_array
    joins: csr_array


@torch.inference_mode()
def predict(segmenter: Segmenter, patches: Patches, turns: int = 8) -> Predictions:
    """The mean over `turns` of the eight ways to mirror and turn the room, so that its axes hardly matter."""
    count, rng = len(patches), np.random.default_rng(0)
    kinds, boxes = np.zeros((count, len(segmenter.config.kinds)), np.float32), np.zeros((count, 6))
    links, joins = csr_array((count, count)), csr_array((count, count))
    ways = list(itertools.product((False, True), (1, -1), (1, -1)))[:turns]
    for swap, x, y in ways:
        inputs = encode(patches.mapped(swap, np.array([x, y, 1])), rng)
        output = segmenter(**{name: each.to(segmenter.device) for name, each in inputs.items()})
        kinds += output.logits.softmax(dim=-1).cpu().numpy()
        boxes += map_boxes(output.boxes.cpu().numpy(), swap, np.array([y, x, 1] if swap else [x, y, 1]))
        second = inputs["neighbors"].numpy()
        pairs = np.repeat(np.arange(count), second.shape[1]), second.ravel()
        weights = np.sqrt(patches.areas[pairs[0]] * patches.areas[pairs[1]]) * (pairs[0] != pairs[1]) / (2 * len(ways))
        links += coo_array((weights, pairs), links.shape)
        joins += coo_array((weights * output.affinities.sigmoid().cpu().numpy().ravel(), pairs), links.shape)
    return Predictions(kinds / len(ways), boxes / len(ways), links + links.T, joins + joins.T)


def merge_tree(predictions: Predictions) -> tuple[list[list[int]], np.ndarray]:
    """Average linkage. Returns each group that arises, and [G, 2] the affinities at which it formed and was merged."""
    count = len(predictions.boxes)
    upper = triu(predictions.links, 1, "coo")
    sums = predictions.joins[upper.row, upper.col] if upper.nnz else np.empty(0)
    borders: list[dict[int, tuple[float, float]]] = [{} for _ in range(count)]
    heap = []
    for first, second, join, link in zip(
        *(each.tolist() for each in (upper.row, upper.col, sums, upper.data)), strict=True
    ):
        borders[first][second] = borders[second][first] = join, link
        heap.append((-join / (link + SHRINKAGE), first, second))
    heapq.heapify(heap)
    members, levels, merged = [[row] for row in range(count)], [[1.0, 0.0] for _ in range(count)], set()
    while heap and -heap[0][0] > LEAST_AFFINITY:
        cost, first, second = heapq.heappop(heap)
        if first in merged or second in merged:
            continue
        new, own = len(members), dict[int, tuple[float, float]]()
        for part in (first, second):
            merged.add(part)
            levels[part][1] = -cost
            for other, (join, link) in borders[part].items():
                if other not in (first, second):
                    del borders[other][part]
                    before = own.get(other, (0.0, 0.0))
                    own[other] = borders[other][new] = before[0] + join, before[1] + link
            borders[part] = {}
        members.append(members[first] + members[second])
        levels.append([-cost, 0.0])
        borders.append(own)
        for other, (join, link) in own.items():
            if join > LEAST_AFFINITY * (link + SHRINKAGE):
                heapq.heappush(heap, (-join / (link + SHRINKAGE), other, new))
    return members, np.array(levels)

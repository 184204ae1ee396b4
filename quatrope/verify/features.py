"""Boxes and pairs of boxes as a network's inputs."""

import numpy as np
import torch
from torch import Tensor

from ..scenes.canonical import CanonicalScene, per_room, unit
from ..scenes.pairs import Pairs, stacked
from ..scenes.scene import object_vectors

PAIR_SIZE = 34
INSTANCE_SIZE = 4


def pair_features(pairs: Pairs) -> np.ndarray:
    """[..., PAIR_SIZE] the offset in the viewer's frame, then the two boxes' gaps, sizes and overlaps."""
    both = (pairs, pairs.swapped())
    toward = (unit((pairs.anchor_center - pairs.center)[..., :2]) * pairs.front).sum(-1)
    lengths = stacked(pairs.floor_gap, pairs.gap, pairs.distance)
    parts = [
        pairs.offset,
        np.arcsinh(pairs.offset * 6) / 2,
        np.arcsinh(pairs.seen_gaps * 6) / 2,
        np.log(lengths + 0.08),
        np.log(pairs.seen(pairs.size) + 0.05),
        np.log(pairs.seen(pairs.anchor_size) + 0.05),
        np.log(pairs.anchor_size[..., :2].min(-1, keepdims=True) + 0.05),
        *(np.sort(each.covered[..., :2], axis=-1) * 2 - 1 for each in both),
        *(each.covered[..., 2:] * 2 - 1 for each in both),
        *(np.arcsinh(each.rise[..., None] * 8) / 2 for each in both),
        *((each.rise / (each.anchor_size[..., 2] + 0.1))[..., None].clip(-2, 1) for each in both),
        stacked(toward, np.abs(pairs.front).max(-1) > 0),
        (np.abs(pairs.offset) / (pairs.anchor_size + 0.1)).clip(max=2)[..., 1:2],
        np.abs(unit(pairs.offset[..., :2])) * 2 - 1,
    ]
    features, start = np.empty((*pairs.offset.shape[:-1], PAIR_SIZE), np.float32), 0
    for part in parts:
        features[..., start : start + part.shape[-1]] = part
        start += part.shape[-1]
    return features


@per_room
def instance_features(room: CanonicalScene, feature_size: int | None) -> np.ndarray:
    """[N, INSTANCE_SIZE + feature_size] an object on its own: its size, its height and, if asked for, its features."""
    own = np.column_stack(
        [np.log(np.sort(room.own_sizes[:, :2]) + 0.05), np.log(room.sizes[:, 2] + 0.05), room.bottoms.clip(-1, 3)]
    )
    extra = [object_vectors(room.scene, "features", feature_size, required=True)[0]] if feature_size else []
    return np.concatenate([own, *extra], axis=1).astype(np.float32)


def batch_of_one(arrays: dict[str, np.ndarray], like: Tensor) -> dict[str, Tensor]:
    """One example on the device of `like`, with its floats in that type."""
    tensors = {name: torch.from_numpy(each)[None] for name, each in arrays.items()}
    return {name: each.to(like if each.is_floating_point() else like.device) for name, each in tensors.items()}

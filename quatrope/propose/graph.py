"""A room's patches as the segmenter's input graph. Its weights depend on every number here."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.spatial import KDTree
from torch import Tensor

from .patches import Patches
from .surface import VOXEL, normal_tensors

NEAR, FAR = 14, 18  # neighbours of a patch: the nearest, and a sample of the next
REACH = 220  # how many of the next the sample is drawn from
PATCH_SIZE, PAIR_SIZE = 40, 26
SYMMETRIC = np.array([1, 1, 1, 2, 2, 2], np.float32)  # how often each of `normal_tensors` stands in its matrix


def _squash(metres: np.ndarray) -> np.ndarray:
    return np.arcsinh(metres * 8) / 2


def _neighbors(patches: Patches, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """[N, NEAR + FAR] rows, those that touch first; and for each the number of its border from 1, or 0 for none."""
    count, rows = len(patches), np.arange(len(patches))[:, None]
    ranks = np.minimum(np.arange(1, REACH + 1), max(count - 1, 0))
    distances, nearest = KDTree(patches.centers).query(patches.centers, ranks + 1)
    first, second = np.concatenate([patches.pairs, patches.pairs[:, ::-1]]).T
    numbers = np.tile(np.arange(1, len(patches.pairs) + 1), 2)
    table = coo_array((numbers, (first, second)), (count, count)).tocsr()
    close = nearest[:, :60]
    touching = table[np.repeat(rows, close.shape[1]), close.ravel()].reshape(close.shape)
    order = np.argsort(distances[:, :60] - 0.25 * (touching > 0), axis=1, kind="stable")[:, :NEAR]
    steps = np.geomspace(NEAR - 2, REACH - 1, FAR + 1)
    far = (steps[:-1] + rng.random((count, FAR)) * np.diff(steps)).astype(int)
    borders = np.pad(touching[rows, order], ((0, 0), (0, FAR)))
    return np.hstack([close[rows, order], nearest[rows, far]]), borders


def _patch_features(patches: Patches) -> np.ndarray:
    """[N, PATCH_SIZE] of about unit size. Only the height tells where a patch is."""
    centers, low, high = patches.centers, patches.bounds[:, :3], patches.bounds[:, 3:]
    colored = patches.shades[:, :1] > 0
    heights = np.column_stack([low[:, 2], centers[:, 2], high[:, 2]]).clip(-0.5, 3.5)
    flatness = patches.normals**2 @ SYMMETRIC
    roughness = np.sqrt((patches.normals * patches.spreads @ SYMMETRIC).clip(0))
    fill = patches.areas / np.sort(high - low + VOXEL)[:, 1:].prod(axis=1)
    return np.column_stack(
        [
            heights - 1,
            _squash(heights[:, ::2]) - 1,
            np.sin(heights[:, 1:2] * (3, 6, 12)),
            np.cos(heights[:, 1:2] * (3, 6, 12)),
            _squash(centers - low) * 2 - 1,
            _squash(high - centers) * 2 - 1,
            np.log(patches.areas) / 2 + 1.5,
            np.sign(patches.spreads) * _squash(np.sqrt(np.abs(patches.spreads)) * 3),
            patches.normals * 2,
            flatness * 4 - 3,
            _squash(roughness * 10),
            fill * 2 - 1,
            (patches.shades - colored * (0.65, 0, 0, 0, 0, 0)) * (4, 4, 3, 15, 15, 15),
            colored,
        ]
    )


def _pair_features(patches: Patches, neighbors: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """[N, K, PAIR_SIZE] how each neighbour lies to a patch, how it differs, and what their border is like."""
    columns = (patches.centers, patches.bounds[:, :3], patches.bounds[:, 3:], patches.normals, patches.shades[:, :3])
    center, low, high, normal, shade = (each.astype(np.float32)[:, None] for each in columns)
    offset, turns = center[neighbors, 0] - center, normal[neighbors, 0] - normal
    products = normal_tensors(offset) * SYMMETRIC
    off_plane = np.sqrt(np.dstack([(products * each).sum(axis=-1) for each in (normal, normal + turns)]).clip(0))
    gaps = np.maximum(low[neighbors, 0] - high, low - high[neighbors, 0])
    lengths = [offset, np.linalg.norm(offset, axis=-1), gaps, low[neighbors, 0] - low, high[neighbors, 0] - high]
    lengths += [3 * off_plane, 2 * np.linalg.norm(gaps.clip(0), axis=-1)]
    table = np.column_stack([_squash(patches.borders[:, 0]) + 0.5, patches.borders[:, 1:] * 4])
    steps = [np.abs(shade[neighbors, 0] - shade) * 5, np.abs(turns[..., :3]), np.linalg.norm(turns, axis=-1)]
    return np.dstack([_squash(np.dstack(lengths)), *steps, np.vstack([np.zeros(3), table]).astype(np.float32)[borders]])


def encode(patches: Patches, rng: np.random.Generator) -> dict[str, Tensor]:
    """The inputs of `Segmenter.forward`. `rng` draws the far neighbours."""
    neighbors, borders = _neighbors(patches, rng)
    arrays = {
        "patches": _patch_features(patches),
        "bounds": patches.bounds,
        "pairs": _pair_features(patches, neighbors, borders),
    }
    return {name: torch.from_numpy(each).float() for name, each in arrays.items()} | {
        "neighbors": torch.from_numpy(neighbors)
    }

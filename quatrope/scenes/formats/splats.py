"""Gaussian splats, as the coloured centres of those that can be seen."""

import numpy as np

from ...utils.errors import InputError
from ..scan import Scan
from .point_fields import Fields, ids_of, object_ids, points_of

SH_DC = 0.28209479  # the spherical harmonic of degree 0
# Low, because a trained surface is many faint Gaussians on top of each other.
MIN_OPACITY = 0.1
CHUNK = 256


def _visible(points: np.ndarray, colors: np.ndarray, opacity: np.ndarray, ids: np.ndarray | None = None) -> Scan:
    """`colors` [P, 3] and `opacity` [P] run from 0 to 1."""
    kept = opacity >= MIN_OPACITY
    if not kept.any():
        raise InputError("every Gaussian of the splat is nearly transparent; train it further, or export it again")
    rgb = (np.nan_to_num(colors[kept]).clip(0, 1) * 255).round().astype(np.uint8)
    return Scan(points[kept], rgb, None if ids is None else object_ids(ids[kept], points[kept]))


def read_splat(vertex: Fields) -> Scan:
    """The layout of the original 3DGS code: `f_dc_*`, and `opacity` as a logit."""
    points = points_of(vertex)
    colors = 0.5 + SH_DC * np.column_stack([vertex[f"fdc{channel}"] for channel in range(3)])
    opacity = 0.5 + 0.5 * np.tanh(vertex["opacity"] / 2) if "opacity" in vertex else np.ones(len(points))
    return _visible(points, colors, opacity, ids_of(vertex))


def _unpack(packed: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    """[P, len(widths)] from 0 to 1, from bit fields of these widths, the highest first."""
    ends = np.cumsum(widths).tolist()
    return np.column_stack(
        [(packed >> (32 - end)) % 2**width / (2**width - 1) for width, end in zip(widths, ends, strict=True)]
    )


def read_compressed_splat(vertex: Fields, chunk: Fields) -> Scan:
    """SuperSplat's layout, where values are quantised between the bounds of their chunk."""
    rows = np.arange(len(vertex["packedposition"])) // CHUNK

    def between_bounds(shares: np.ndarray, names: str) -> np.ndarray:
        low, high = (np.column_stack([chunk[bound + name] for name in names])[rows] for bound in ("min", "max"))
        return (low + shares * (high - low)).astype(np.float32)

    points = between_bounds(_unpack(vertex["packedposition"], (11, 10, 11)), "xyz")
    rgba = _unpack(vertex["packedcolor"], (8, 8, 8, 8))
    return _visible(points, between_bounds(rgba[:, :3], "rgb") if "minr" in chunk else rgba[:, :3], rgba[:, 3])

"""Posed RGB-D frames as a scan: choose the frames, bring each onto one pixel grid, and fuse them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...utils.errors import InputError, located
from ..scan import Photo, Scan, to_array, to_rgb
from .fusion import fuse

logger = logging.getLogger(__name__)

MAX_PHOTOS = 300
MAX_SIDE = 640  # pixels
MAX_MEDIAN_DEPTH = 100  # metres; anything past it is in mm

# Width and height in pixels.
Size = tuple[int, int]


@dataclass(frozen=True)
class Capture:
    """One frame's images, each on its own grid.

    Attributes:
        color: [H, W, 3] uint8.
        depth: [h, w] float32 in metres, 0 for none.
        color_intrinsics: [3, 3] in pixels of `color`, whose centres are at whole numbers.
        depth_intrinsics: [3, 3] likewise for `depth`.
    """

    color: np.ndarray
    depth: np.ndarray
    color_intrinsics: np.ndarray
    depth_intrinsics: np.ndarray


@dataclass(frozen=True)
class PosedFrame:
    """A frame whose images are loaded only if it is chosen. `pose` is [4, 4] or [3, 4], as a `Photo`'s is."""

    name: str
    pose: Any
    load: Callable[[], Capture]


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def to_color(image: Any) -> np.ndarray:
    """[H, W, 3] uint8, from a PIL image or an array that is grey, RGB or RGBA, with its channels last or first."""
    array = to_array(image.convert("RGB") if hasattr(image, "convert") else image, "a colour image")
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim == 3 and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise InputError(f"a colour image must have the shape [H, W, 3], not {list(np.shape(image))}")
    pixels = np.broadcast_to(array[..., :3], (*array.shape[:2], 3)).reshape(-1, 3)
    return to_rgb(pixels, len(pixels)).reshape(*array.shape[:2], 3)


def to_depth(image: Any, unit: float = 0.001) -> np.ndarray:
    """[H, W] float32 in metres with 0 for none, from floats in metres or from integers of `unit` metres."""
    array = to_array(image, "a depth image").squeeze()
    if array.ndim != 2 or array.dtype.itemsize == 1:
        raise InputError(
            f"a depth image must be [H, W], of 16-bit mm or of floats in metres, not {array.dtype} {list(array.shape)};"
            " export the raw depth, not a picture of it"
        )
    # Cameras write the largest 16-bit value for a pixel out of range.
    depth = array if array.dtype.kind == "f" else np.where(array == 2**16 - 1, 0, array) * unit
    return np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32)


def median_depth(depth: np.ndarray) -> float:
    """Of the pixels that have one; 0 where none has."""
    sample = depth[::4, ::4]
    return float(np.median(sample[sample > 0])) if sample.any() else 0.0


def to_intrinsics(values: Any) -> np.ndarray:
    """[3, 3] from [3, 3], [3, 4] or [4, 4]."""
    matrix = to_array(values, "intrinsics").astype(float)
    if matrix.shape not in ((3, 3), (3, 4), (4, 4)):
        raise InputError(f"intrinsics must have the shape [3, 3] or [4, 4], not {list(matrix.shape)}")
    if not np.isfinite(matrix).all() or (matrix[[0, 1, 0, 1], [0, 1, 2, 2]] <= 0).any():
        raise InputError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with positive values in pixels")
    return matrix[:3, :3]


def resize_intrinsics(intrinsics: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """`intrinsics` [3, 3] for the same view on a grid of another size."""
    x, y = new[0] / old[0], new[1] / old[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ intrinsics


def fit_intrinsics(intrinsics: np.ndarray, size: Size, others: Sequence[Size]) -> np.ndarray:
    """`intrinsics` [3, 3] in pixels of `size`, given for the grid whose centre is nearest their principal point."""
    misfits = {grid: np.abs(np.log((2 * intrinsics[:2, 2] + 1) / grid)).max() for grid in (size, *others)}
    grid = min(misfits, key=misfits.__getitem__)
    if misfits[size] < 0.1:  # as far off centre as a real lens is
        return intrinsics
    if misfits[grid] > np.log(1.5):
        raise InputError(
            f"the intrinsics have their centre at ({intrinsics[0, 2]:g}, {intrinsics[1, 2]:g}), far from that of an"
            f" image of {size[0]} x {size[1]}; scale them to the image, in pixels"
        )
    if abs(np.log(grid[0] / grid[1] * size[1] / size[0])) > 0.03:
        raise InputError(
            f"images of {size[0]} x {size[1]} and {grid[0]} x {grid[1]} cannot show the same view;"
            " align the depth to the colour first"
        )
    return resize_intrinsics(intrinsics, grid, size)


def _to_pose(values: Any) -> np.ndarray | None:
    """[4, 4], or None for a lost pose: trackers write infinities, NaN or zeros."""
    if values is None:
        return None
    pose = to_array(values, "a pose").astype(float)
    if pose.shape not in ((3, 4), (4, 4)):
        raise InputError(f"a pose must have the shape [4, 4], not {list(pose.shape)}")
    if not np.isfinite(pose).all() or not pose[:3, :3].any():
        return None
    if not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.05) or np.abs(pose[3:, :3]).sum() > 1e-4:
        raise InputError("the pose is not rigid; give camera to world, with the translation in the last column")
    return np.vstack([pose[:3], [0, 0, 0, 1]])


def _spread_along_path(poses: np.ndarray) -> np.ndarray:
    """The rows of at most `MAX_PHOTOS` of `poses` [F, 4, 4], at even steps. A radian of turn counts as a metre."""
    if len(poses) <= MAX_PHOTOS:
        return np.arange(len(poses))
    steps = np.diff(poses[:, :3], axis=0)
    moves = np.linalg.norm(steps[..., 3], axis=1) + np.linalg.norm(steps[..., 2], axis=1)
    # A jump, as after relocalising, has no frames along it, and must not use up the places.
    travelled = np.concatenate([[0], np.cumsum(moves.clip(1e-6, 0.5))])
    return np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], MAX_PHOTOS)))


def _photo(capture: Capture, pose: np.ndarray) -> Photo:
    """The depth's view, at the finer of the two images' resolutions, up to `MAX_SIDE`."""
    from PIL import Image

    if (median := median_depth(capture.depth)) > MAX_MEDIAN_DEPTH:
        raise InputError(f"the median depth is {median:g} m; give floats in metres, or integers in mm")
    width, height = size_of(capture.depth)
    zoom = min(MAX_SIDE, max(*size_of(capture.color), width, height)) / max(width, height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    intrinsics = resize_intrinsics(capture.depth_intrinsics, (width, height), size)
    # Blending depths would invent surfaces between near and far.
    depth = Image.fromarray(capture.depth).resize(size, Image.Resampling.NEAREST)

    # The affine map does not filter, so the colour is brought near the grid's resolution first.
    shrink = max(1, int(capture.color_intrinsics[0, 0] / intrinsics[0, 0] + 0.01))
    color = Image.fromarray(capture.color).reduce(shrink)
    to_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # PIL's pixel centres are at halves
    to_source = to_corner @ capture.color_intrinsics @ np.linalg.inv(to_corner @ intrinsics) / shrink
    color = color.transform(size, Image.Transform.AFFINE, to_source[:2].ravel().tolist(), Image.Resampling.BILINEAR)
    return Photo(np.array(color), np.array(depth), pose, intrinsics)


def scan_from_posed_frames(frames: Sequence[PosedFrame]) -> Scan:
    """Fuse the frames that have a pose, or `MAX_PHOTOS` of them."""
    posed = []
    for frame in frames:
        with located(frame.name):
            if (pose := _to_pose(frame.pose)) is not None:
                posed.append((frame, pose))
    if not posed:
        raise InputError(f"none of the {len(frames)} frames has a pose; track the camera, and export its poses")
    if len(posed) < len(frames):
        logger.warning("skipped %d of %d frames, whose pose is lost", len(frames) - len(posed), len(frames))
    photos = []
    for row in _spread_along_path(np.array([pose for _, pose in posed])):
        frame, pose = posed[row]
        with located(frame.name):
            photos.append(_photo(frame.load(), pose))
    points, colors = fuse(photos)
    if not len(points):
        raise InputError("the depth images show no surface; check that they hold integers in mm, or floats in metres")
    return Scan(points, colors, photos=tuple(photos))


def _capture(colors: Any, depths: Any, intrinsics: Any, row: int) -> Capture:
    color, depth, matrix = to_color(colors[row]), to_depth(depths[row]), to_intrinsics(intrinsics[row])
    sizes = size_of(color), size_of(depth)
    return Capture(color, depth, fit_intrinsics(matrix, sizes[0], sizes), fit_intrinsics(matrix, sizes[1], sizes))


def scan_from_frames(colors: Any, depths: Any, poses: Any, intrinsics: Any) -> Scan:
    """Fuse frames from an RGB-D camera. Each argument is a list, or a stacked array or tensor; images may be PIL's.

    Args:
        colors: F images [H, W, 3] or [3, H, W], from 0 to 255 or from 0 to 1.
        depths: F images [h, w] along the camera's z: integers in mm, or floats in metres. 0 or NaN is no depth. They
            show the same view as the colours, at any resolution.
        poses: F matrices [4, 4] or [3, 4], camera to world in metres, with x right, y down and z ahead. A frame whose
            pose is None or not finite is skipped.
        intrinsics: one matrix [3, 3] or [4, 4], or one for each frame. They may be in pixels of the colours or of the
            depths: they are taken for the grid whose centre is nearer their principal point.

    Returns:
        The fused cloud in the poses' frame, with at most `MAX_PHOTOS` photos.
    """
    for name, given in {"colors": colors, "depths": depths, "poses": poses, "intrinsics": intrinsics}.items():
        if not hasattr(given, "__len__") or not len(given):
            raise InputError(f"{name} are missing; pass colors, depths and poses as lists, and the camera's intrinsics")
    if np.ndim(to_array(intrinsics[0], "intrinsics")) < 2:
        intrinsics = [to_intrinsics(intrinsics)] * len(colors)
    for name, given in {"depths": depths, "poses": poses, "intrinsics": intrinsics}.items():
        if len(given) != len(colors):
            raise InputError(f"there are {len(colors)} colour images and {len(given)} {name}; give one for each frame")
    load = partial(_capture, colors, depths, intrinsics)
    return scan_from_posed_frames(
        [PosedFrame(f"frame {row}", pose, partial(load, row)) for row, pose in enumerate(poses)]
    )

"""RGB-D frames on disk: ScanNet's export, and nerfstudio's `transforms.json`."""

import json
import logging
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.errors import InputError, located
from ..scan import Scan, to_array
from .point_fields import decoding
from .registry import FOLDER, register_format
from .rgbd import (
    MAX_MEDIAN_DEPTH,
    Capture,
    PosedFrame,
    fit_intrinsics,
    median_depth,
    resize_intrinsics,
    scan_from_posed_frames,
    size_of,
    to_color,
    to_depth,
    to_intrinsics,
)

logger = logging.getLogger(__name__)

SUFFIXES = {"color": (".jpg", ".jpeg", ".png"), "depth": (".png", ".npy", ".tif", ".tiff"), "pose": (".txt",)}
# Exports that shrink the images leave the intrinsics at the sensor's sizes.
SCANNET_SIZES = ((640, 480), (1296, 968))
PINHOLE_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
OPENGL_TO_OPENCV = np.array([1, -1, -1, 1])


def _images(color_file: Path, depth_file: Path, unit: float = 0.001) -> tuple[np.ndarray, np.ndarray]:
    from PIL import Image

    with decoding(f"image {color_file.name}"), Image.open(color_file) as image:
        color = to_color(image)
    with decoding(f"depth image {depth_file.name}"):
        if depth_file.suffix.lower() == ".npy":
            depth = to_depth(np.load(depth_file, allow_pickle=False), unit)
        else:
            with Image.open(depth_file) as image:
                depth = to_depth(image, unit)
    # nerfstudio has float files in mm, and other tools have them in metres.
    return color, depth / 1000 if median_depth(depth) > MAX_MEDIAN_DEPTH else depth


def _fuse_whole(frames: list[PosedFrame], total: int, fix: str) -> Scan:
    """`frames` are those of `total` that have both their images."""
    if not frames:
        raise InputError(f"no frame has both a colour and a depth image; {fix}")
    if len(frames) < total:
        logger.warning("skipped %d of %d frames, which lack a colour or a depth image", total - len(frames), total)
    return scan_from_posed_frames(frames)


def _natural(name: str) -> list[Any]:
    """A key that puts 9 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _listing(folder: Path, kind: str) -> dict[str, Path]:
    """The "color", "depth" or "pose" files, by frame."""
    files = (file for file in (folder / kind).glob("[!.]*") if file.suffix.lower() in SUFFIXES[kind])
    return {file.stem: file for file in sorted(files, key=lambda file: (_natural(file.stem), file.name))}


def _intrinsics_files(folder: Path) -> dict[str, Path]:
    patterns = ("intrinsic*/intrinsic*_{}.txt", "intrinsic*_{}.txt")
    return {
        kind: file
        for kind in ("color", "depth")
        for pattern in patterns
        for file in sorted(folder.glob(pattern.format(kind)))
    }


def _matrix(path: Path) -> np.ndarray:
    try:
        # Windows' C library prints a lost pose as -1.#INF or -nan(ind).
        cells = re.sub(r"\S*(#IN|#QNAN|nan\()\S*", "nan", path.read_text("utf-8-sig")).replace(",", " ").split()
        return np.array(cells, float).reshape(-1, 3 if len(cells) == 9 else 4)
    except ValueError:
        raise InputError(f"{path.parent.name}/{path.name} is not a matrix; write 4 lines of 4 numbers") from None


def _scannet_capture(color_file: Path, depth_file: Path, intrinsics: dict[str, np.ndarray]) -> Capture:
    color, depth = _images(color_file, depth_file)
    sizes = {"color": size_of(color), "depth": size_of(depth)}
    # One file serves for both where the depth is aligned to the colour.
    fitted = (
        fit_intrinsics(intrinsics.get(kind, next(iter(intrinsics.values()))), size, [*sizes.values(), *SCANNET_SIZES])
        for kind, size in sizes.items()
    )
    return Capture(color, depth, *fitted)


def _read_scannet_frames(folder: Path) -> Scan:
    colors, depths, poses = (_listing(folder, kind) for kind in SUFFIXES)
    if not poses:
        raise InputError("there are no poses; export pose/N.txt, a 4 x 4 matrix from camera to world for each frame")
    intrinsics = {}
    for kind, file in _intrinsics_files(folder).items():
        matrix = _matrix(file)
        with located(file.name):
            intrinsics[kind] = to_intrinsics(matrix)
    if not intrinsics:
        raise InputError("there are no intrinsics; export intrinsic/intrinsic_depth.txt and intrinsic_color.txt")
    frames = [
        PosedFrame(
            f"frame {name}",
            _matrix(poses[name]) if name in poses else None,
            partial(_scannet_capture, color, depths[name], intrinsics),
        )
        for name, color in colors.items()
        if name in depths
    ]
    fix = "export color/N.jpg and depth/N.png (16 bits, in mm) under the same names"
    return _fuse_whole(frames, len(colors | depths), fix)


def _nerfstudio_frames(path: Path) -> list[dict[str, Any]]:
    """Each frame's keys, over those that the file states for all."""
    document = json.loads(path.read_bytes())
    frames = document.pop("frames", None) if isinstance(document, dict) else None
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise InputError("not nerfstudio's format: it has no list of frames")
    return sorted((document | frame for frame in frames), key=lambda frame: _natural(str(frame.get("file_path"))))


def _frame_images(frame: dict[str, Any], folder: Path) -> list[Path]:
    """Those of its colour and depth files that exist. Instant NGP's spelling, without a suffix, is taken too."""
    names = frame.get("file_path"), frame.get("depth_file_path", frame.get("depth_path"))
    files = (folder / name.replace("\\", "/") for name in names if name)
    return [file for file in (file if file.suffix else file.with_suffix(".png") for file in files) if file.is_file()]


def _nerfstudio_capture(frame: dict[str, Any], color_file: Path, depth_file: Path) -> Capture:
    if frame.get("camera_model", "OPENCV") not in PINHOLE_MODELS:
        raise InputError(f"the camera model is {frame['camera_model']}; undistort the images to a pinhole camera first")
    if "fl_x" not in frame and "camera_angle_x" not in frame:
        raise InputError("there are no intrinsics; add fl_x, fl_y, cx and cy, for all frames or for each")
    color, depth = _images(color_file, depth_file, float(frame.get("integer_depth_scale", 0.001)))
    width, height = stated = int(frame.get("w") or color.shape[1]), int(frame.get("h") or color.shape[0])
    focal = float(frame["fl_x"]) if "fl_x" in frame else width / 2 / math.tan(frame["camera_angle_x"] / 2)
    # nerfstudio's pixel centres are at halves.
    x, y = float(frame.get("cx", width / 2)) - 0.5, float(frame.get("cy", height / 2)) - 0.5
    matrix = to_intrinsics([[focal, 0, x], [0, float(frame.get("fl_y", focal)), y], [0, 0, 1]])
    return Capture(color, depth, *(resize_intrinsics(matrix, stated, size_of(image)) for image in (color, depth)))


def _nerfstudio_pose(frame: dict[str, Any]) -> np.ndarray | None:
    matrix = frame.get("transform_matrix")
    if matrix is None or None in np.array(matrix, object):  # JSON has null for NaN
        return None
    pose = to_array(matrix, "transform_matrix")
    return pose * OPENGL_TO_OPENCV if pose.shape[1:] == (4,) else pose


def _read_nerfstudio(path: Path) -> Scan:
    listed, frames = _nerfstudio_frames(path), []
    for frame in listed:
        if len(files := _frame_images(frame, path.parent)) == 2:
            with located(frame["file_path"]):
                pose = _nerfstudio_pose(frame)
            frames.append(PosedFrame(frame["file_path"], pose, partial(_nerfstudio_capture, frame, *files)))
    fix = "each needs its file_path and its depth_file_path (16 bits, in mm). Without depth, pass a mesh or a splat"
    return _fuse_whole(frames, len(listed), fix)


def _transforms_file(path: Path) -> Path | None:
    file = path / "transforms.json" if path.is_dir() else path
    return file if re.fullmatch(r"transforms([-_.].*)?\.json", file.name.lower()) and file.is_file() else None


def is_frames(path: Path) -> bool:
    """Whether `path` is a `transforms.json` or a folder of frames. A ScanNet scan with annotations is not."""
    if any(path.glob("*.aggregation.json")):
        return False
    return bool(_transforms_file(path)) or any((path / kind).is_dir() for kind in SUFFIXES)


def frame_files(path: Path) -> list[Path]:
    """The images, poses and intrinsics."""
    if file := _transforms_file(path):
        return [file, *(image for frame in _nerfstudio_frames(file) for image in _frame_images(frame, file.parent))]
    return [*_intrinsics_files(path).values(), *(file for kind in SUFFIXES for file in _listing(path, kind).values())]


@register_format("list of RGB-D frames", ".json", FOLDER, kind="points", recognizes=is_frames, linked_files=frame_files)
def read_frames(path: Path) -> Scan:
    """A `transforms.json`, a folder with one, or a folder in ScanNet's layout."""
    file = _transforms_file(path)
    return _read_nerfstudio(file) if file else _read_scannet_frames(path)

"""A box's turn in any usual form as a rotation matrix, and turned boxes as upright ones with a yaw."""

import numpy as np

from ....utils.errors import InputError
from ...frames import Frame

# Yaws and sizes are rounded, so that a box that is not turned keeps its very numbers.
DECIMALS = 9


def _uprightness(rotations: np.ndarray) -> np.ndarray:
    """[3] how well the rotations [N, 3, 3] keep x, y and z where they are; 1 for the axis that they all turn about."""
    return np.diagonal(rotations, axis1=1, axis2=2).mean(axis=0)


def from_quaternions(quaternions: np.ndarray, scalar_first: bool | None = None) -> np.ndarray:
    """Rotation matrices [N, 3, 3]. A quaternion that is blank or zero is no turn.

    Args:
        quaternions: [N, 4] of any length.
        scalar_first: whether the order is w, x, y, z. By default, the order that leaves the boxes upright.
    """
    from scipy.spatial.transform import Rotation  # slow to import

    turned = np.linalg.norm(quaternions, axis=1, keepdims=True) > 1e-9
    readings = [
        Rotation.from_quat(np.where(turned, np.roll(quaternions, -first, axis=1), (0, 0, 0, 1))).as_matrix()
        for first in ((0, 1) if scalar_first is None else (int(scalar_first),))
    ]
    return max(readings, key=lambda rotations: _uprightness(rotations)[1:].max().round(6))


def from_euler(angles: np.ndarray) -> np.ndarray:
    """Rotation matrices [N, 3, 3] from radians [N, 3] about the file's x, then y, then z."""
    from scipy.spatial.transform import Rotation  # slow to import

    return Rotation.from_euler("xyz", angles).as_matrix()


def from_matrices(matrices: np.ndarray) -> np.ndarray:
    """Rotation matrices [N, 3, 3] from ones whose columns may have any length. One that is blank is no turn."""
    matrices = np.where(np.isnan(matrices).any(axis=(1, 2), keepdims=True), np.eye(3), matrices)
    lengths = np.linalg.norm(matrices, axis=1, keepdims=True)
    rotations = matrices / lengths.clip(1e-9)
    skewed = np.abs(rotations.swapaxes(1, 2) @ rotations - np.eye(3)).max(axis=(1, 2)) > 0.1
    if skewed.any():
        raise InputError(f"the matrix of object {skewed.argmax() + 1} is not a rotation; give a yaw in its place")
    return rotations


def _about_z(yaws: np.ndarray) -> np.ndarray:
    """[..., 3, 3] whose rows are the axes of a box with each yaw."""
    cos, sin, zero = np.cos(yaws), np.sin(yaws), np.zeros_like(yaws)
    return np.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], axis=-1).reshape(*yaws.shape, 3, 3)


def upright_of_rotations(
    sizes: np.ndarray, rotations: np.ndarray, up: str, height_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The upright boxes around turned ones.

    Args:
        sizes: [N, 3] along each box's own axes.
        rotations: [N, 3, 3] whose columns are those axes, in the file's frame.
        up: the file's axis that points up.
        height_last: whether `sizes`, and the sizes returned, end with the height rather than follow the file's axes.

    Returns:
        Sizes [N, 3], and yaws [N] about the up axis.
    """
    frame = Frame(up)
    axes = frame.permutation @ rotations @ frame.permutation.T
    level = np.where(np.abs(axes[:, 2:, 0]) < 0.7, axes[:, :, 0], np.cross(axes[:, :, 1], (0, 0, 1)))
    yaws = np.arctan2(level[:, 1], level[:, 0])
    own = sizes if height_last else frame.sizes_from_file(sizes)
    upright = np.einsum("nij,nj->ni", np.abs(_about_z(yaws) @ axes), own)
    return (upright if height_last else frame.sizes_to_file(upright)).round(DECIMALS), yaws.round(DECIMALS) + 0.0


def upright_of_corners(corners: np.ndarray, up: str) -> tuple[np.ndarray, np.ndarray]:
    """The smallest upright boxes around `corners` [N, 8, 3] in any order, as sizes along the file's axes and yaws."""
    frame = Frame(up)
    points = frame.points_from_file(corners - corners[:, :1])
    # An edge leads from the first corner to one of the others, and a quarter turn gives the same box.
    yaws = (np.arctan2(points[..., 1], points[..., 0]) + np.pi / 4) % (np.pi / 2) - np.pi / 4
    sizes = np.ptp(np.einsum("nyij,npj->nypi", _about_z(yaws), points), axis=2)
    perimeters = sizes[..., :2].sum(axis=-1)
    footprints = sizes[..., :2].prod(axis=-1) + 1e-3 * perimeters**2
    # The first yaw is 0, and it wins where the others are better only by the rounding of the corners.
    best = (footprints <= footprints.min(axis=1, keepdims=True) * 1.001).argmax(axis=1)
    rows = np.arange(len(corners))
    return frame.sizes_to_file(sizes[rows, best]).round(DECIMALS), yaws[rows, best].round(DECIMALS) + 0.0


def turning_axis(rotations: np.ndarray) -> str:
    """The axis that the rotations [N, 3, 3] mostly turn about, and z where they do not turn."""
    return "zyx"[int(_uprightness(rotations)[::-1].round(6).argmax())]

"""Stand a cloud upright: find gravity and the units from its geometry.

Surface normals give the room's three main axes. A linear model scores each of their six directions as "up", a prior
favours the axes that files use, and the winner is levelled. None of this depends on the units, which
are judged last, by the room's height.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..scenes.boxes import robust_extent
from ..scenes.frame_inference import TALLEST_ROOM
from ..scenes.frames import UP_AXES, Frame
from ..utils.errors import InputError

MIN_POINTS = 1000
SAMPLE_POINTS = 100_000
SURFACE_POINTS = 12_000
MIN_SURFACE_POINTS = 200
NEIGHBORS = 16

# Degrees.
LEVEL_TILTS = (1.5, 3.0)  # a smaller lean is left alone: on a flat floor, and on a warped one
KERNEL_WIDTH = 10.0  # wide, to average over a floor that drift has bent into a bowl
USUAL_LEAN = 10.0  # found in scans that are published as upright
MAX_STATED_TILT = 35.0  # about an axis that the user names
NORMAL_TOLERANCE = 15.0
WALL_WEIGHT = 0.3  # against a floor's, in levelling
# With fewer of its normals along three orthogonal axes, a cloud is no room. Random normals give 0.10.
MIN_ALIGNED_SHARE = 0.2

# Log odds, fitted by `benchmarks/upright.py --fit`. See `_features`; "flipped" ones are of the opposite direction.
WEIGHTS = {
    "floor_cover": 6.4,
    "floor_share": -10.5,
    "open_floor": 5.1,
    "floor_where_open": 6.4,
    "under_floor": -3.0,
    "uneven_bottom": 7.8,
    "flipped_uneven_bottom": -5.8,
    "wall_feet": 4.6,
    "low_walls": -1.3,
    "flipped_low_walls": -1.4,
    "clutter_height": -11.8,
    "surface_height": -1.9,
    "raised_cover": 4.4,
    "flipped_raised_cover": -6.0,
    "flipped_largest_raised": 5.9,
    "slanted_share": -8.3,
    "narrow_side": 1.8,
    "long_side": 2.2,
}
# Log odds that an axis of the file is up. Exporters write z or y; a camera's own frame has y down.
AXIS_PRIORS = {"z": 0.0, "y": -2.0, "-z": -2.0, "-y": -3.5, "x": -4.0, "-x": -4.0}
HINT_PRIOR = 1.0
# What a lean from that axis adds, by its degrees. No direction falls under `RARE_PRIOR`.
LEAN_PRIORS = {4: 0.0, 10: -3.5, 45: -4.0, 60: -6.0}
RARE_PRIOR = -5.0
CAMERA_PRIOR = 4.0
MIN_MARGIN = 1.0
CONTEST = 3.0  # directions within this of the best are also judged by how well furniture is recognised
RECOGNITION_WEIGHT = 4.0

# Shares of a room's height, or of its footprint.
SLICES = 25
NEAR = 0.06
WALL_SPAN = 0.4
SLAB_COVER = 0.5  # of a whole floor or ceiling
FLAT = 0.02  # a bare floor has no height to scale by

# Metres.
USUAL_HEIGHT = 2.6
LOWEST_ROOM = 1.8
LOWEST_SEAT = 0.45
NARROWEST_SCAN = 1.5
WIDE_SCAN = 3.5  # a room's width, however low the scan stops
# Units that a room's height alone tells, each with the least such height. Under 2 m, centimetres could be inches.
PLAIN_UNITS = {1.0: LOWEST_ROOM, 0.001: 1.5, 0.01: 2.0}

_COS, _SIN = math.cos(math.radians(NORMAL_TOLERANCE)), math.sin(math.radians(NORMAL_TOLERANCE))


class Surfaces(NamedTuple):
    """Points [S, 3] that are `step` apart, and their unsigned normals [S, 3].

    Even spacing makes a count an area, however long the scanner dwelt on a spot.
    """

    points: np.ndarray
    normals: np.ndarray
    step: float


def _cells(points: np.ndarray, step: float) -> np.ndarray:
    """[P] the number, counted from 0, of the occupied grid cell that holds each of `points` [P, 2 or 3]."""
    cells = ((points - points.min(axis=0)) / step).astype(np.int64)
    return np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1), return_inverse=True)[1]


def _thin(points: np.ndarray, step: float) -> np.ndarray:
    """[V, 3] the mean of the points in each voxel."""
    cells = _cells(points, step)
    return np.column_stack([np.bincount(cells, axis) for axis in points.T]) / np.bincount(cells)[:, None]


def sample_surfaces(points: np.ndarray) -> Surfaces | None:
    """The surfaces of `points` [P, 3], or None if they are too few to have normals."""
    if len(points) < MIN_POINTS:
        return None
    points = points - np.median(points, axis=0)
    reach = float(np.quantile(np.linalg.norm(points, axis=1), 0.99))
    if not reach:
        return None
    points = points[np.linalg.norm(points, axis=1) < 2 * reach]
    wanted, step = min(SURFACE_POINTS, len(points) / 2), reach / 40
    for _ in range(3):
        step = max(step * math.sqrt((_cells(points, step).max() + 1) / wanted), reach / 2000)
    spread, dense = _thin(points, step), _thin(points, step / 2)
    if len(spread) < MIN_SURFACE_POINTS:
        return None
    distances, rows = KDTree(dense).query(spread, NEIGHBORS)
    patches = dense[rows] - dense[rows].mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    # A stray point has a voxel to itself, and points on a line have no normal.
    kept = (distances[:, -1] < 3 * np.median(distances[:, -1])) & (variances[:, 1] > 0.01 * variances[:, 2])
    return Surfaces(spread[kept], directions[kept, :, 0], step) if kept.sum() >= MIN_SURFACE_POINTS else None


def _refine(axis: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[3] the direction near `axis` to which the floors are most nearly normal and the walls parallel."""
    for _ in range(5):
        cos2, width2 = (normals @ axis) ** 2, math.radians(KERNEL_WIDTH) ** 2
        weights = WALL_WEIGHT * np.exp(-cos2 / width2) - np.exp((cos2 - 1) / width2)
        # The last term holds the axis still in a direction that no surface settles.
        scatter = (normals.T * weights) @ normals - 0.002 * len(normals) * np.outer(axis, axis)
        moved = np.linalg.eigh(scatter)[1][:, 0]
        axis = moved * math.copysign(1, moved @ axis)
    return axis


def _axes_about(axis: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[3, 3] a rotation whose last row is `axis`, and whose other rows follow the most normals."""
    first = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    first /= np.linalg.norm(first)
    second = np.cross(axis, first)
    across = normals[np.abs(normals @ axis) < _SIN]
    # Four times the angle makes quarter turns agree.
    angles, tried = 4 * np.arctan2(across @ second, across @ first), np.linspace(0, math.tau, 60, endpoint=False)
    votes = np.histogram((angles + math.tau / 120) % math.tau, 60, (0, math.tau))[0]
    angle = tried[(np.exp(8 * np.cos(tried[:, None] - tried)) @ votes).argmax()] / 4
    first = first * math.cos(angle) + second * math.sin(angle)
    return np.array([first, np.cross(axis, first), axis])


def _aligned_share(axes: np.ndarray, normals: np.ndarray) -> float:
    return float((np.abs(normals @ axes.T).max(axis=1) > _COS).mean())


def main_axes(normals: np.ndarray) -> np.ndarray:
    """[3, 3] the nearly orthogonal directions that most of `normals` [S, 3] follow, one a row."""
    seeds = normals[:: max(len(normals) // 200, 1)]
    support = (np.abs(seeds @ normals[::4].T) > _COS).sum(axis=1)
    tried = []
    # The largest plane may be a sloping roof, so the next two get a turn.
    for _ in range(3):
        seed = seeds[support.argmax()]
        tried.append(_axes_about(_refine(seed, normals[::4]), normals))
        support[np.abs(seeds @ seed) > _COS**4] = 0
    return np.array([_refine(axis, normals) for axis in max(tried, key=lambda axes: _aligned_share(axes, normals))])


def _mean(values: np.ndarray, default: float) -> float:
    """A mean that falls back on `default` as the values grow few."""
    return float((values.sum() + 30 * default) / (len(values) + 30))


def _columns(surfaces: Surfaces, vertical: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each point's height [S], 0 at the bottom and 1 at the top; its column [S] in plan; and the whole height."""
    local = surfaces.points @ _axes_about(vertical, surfaces.normals).T
    low, high = np.quantile(local[:, 2], (0.005, 0.995))
    height = max(float(high - low), surfaces.step)
    return (local[:, 2] - low) / height, _cells(local[:, :2], 2 * surfaces.step), height


def _plane_cover(heights: np.ndarray, columns: np.ndarray, level: np.ndarray, slices: int) -> np.ndarray:
    """[slices] the share of the columns that have a `level` point in or next to each slice of the height."""
    filled = np.zeros((columns.max() + 1, slices + 2), bool)
    filled[columns[level], 1 + (heights[level] * slices).clip(0, slices - 1).astype(int)] = True
    return (filled[:, :-2] | filled[:, 1:-1] | filled[:, 2:]).mean(axis=0)


def _one_storey(surfaces: Surfaces, vertical: np.ndarray) -> Surfaces:
    """The fullest storey with its floor and ceiling, where three or more slabs divide the cloud. Else all of it."""
    (points, normals, step), slices = surfaces, 2 * SLICES
    heights, columns, _ = _columns(surfaces, vertical)
    slabs = np.flatnonzero(_plane_cover(heights, columns, np.abs(normals @ vertical) > _COS, slices) > SLAB_COVER)
    edges = np.array([0, *slabs, slices - 1])
    if (np.diff(slabs) > 3).sum() < 2 or np.diff(edges).max() > 0.55 * slices:
        return surfaces
    places = heights * slices
    low, high = max(pairwise(edges), key=lambda ends: ((places > ends[0] + 1) & (places < ends[1])).sum())
    inside = (places > low - 1.5) & (places < high + 2.5)
    return Surfaces(points[inside], normals[inside], step) if inside.any() else surfaces


def _features(surfaces: Surfaces, vertical: np.ndarray) -> dict[str, float]:
    """How one storey looks if `vertical` [3] is up."""
    heights, columns, height = _columns(surfaces, vertical)
    cos, count = np.abs(surfaces.normals @ vertical), columns.max() + 1
    level, steep, near = cos > _COS, cos < _SIN, max(NEAR, 0.7 * surfaces.step / height)

    # The floor is the lowest large plane, so that ghosts under it and a table over it are both passed over.
    cover = _plane_cover(heights, columns, level, SLICES)
    start = int((cover >= 0.5 * cover[: SLICES // 2].max()).argmax())
    peak = start + int(cover[start : start + 2].argmax())
    on_floor = level & (np.abs(heights * SLICES - peak - 0.5) < 1.5)
    floor = float(np.median(heights[on_floor])) if on_floor.any() else 0.0
    between = (heights > floor + near) & (heights < 1 - near)

    bottoms = np.ones(count)
    np.minimum.at(bottoms, columns, heights.clip(0))
    walls = np.bincount(columns, steep) * surfaces.step / (2 * height) > WALL_SPAN
    has_floor, taken, has_raised = (np.bincount(columns, rows) > 0 for rows in (on_floor, between, between & level))
    profile = np.histogram(heights[~level], 10, (0, 1))[0] + 5
    sides = np.sort(robust_extent(surfaces.points @ _axes_about(vertical, surfaces.normals)[:2].T))
    narrow, long = np.log((sides / height).clip(0.5, 2))
    return {
        "floor_cover": math.sqrt(cover[peak]),
        "floor_share": on_floor.mean(),
        "open_floor": (has_floor & ~taken).mean(),
        "floor_where_open": _mean(has_floor[~taken], 0.5),
        "under_floor": math.sqrt((heights < floor - near).mean()),
        # Furniture hides the floor under it from a scanner; nothing hides a ceiling.
        "uneven_bottom": bottoms.std(),
        "wall_feet": _mean(bottoms[walls] < floor + 2 * near, 0.5),
        "low_walls": math.log(profile[1] / profile[3:7].mean()),
        "clutter_height": _mean(heights[between & ~walls[columns]], 0.5),
        "surface_height": _mean(heights[between & level], 0.5),
        "raised_cover": has_raised.mean(),
        "largest_raised": cover[peak + 3 : -3].max(initial=0),
        # Things turn freely about the vertical only, so about it the fewest surfaces are neither level nor steep.
        "slanted_share": math.log(0.03 + (~level & ~steep).mean()),
        "narrow_side": narrow,
        "long_side": long,
    }


def up_features(surfaces: Surfaces, axes: np.ndarray) -> np.ndarray:
    """[6, len(WEIGHTS)] for each of `axes` [3, 3] as up, and then for the opposite of each."""
    storeys = [_one_storey(surfaces, axis) for axis in axes]
    sides = [_features(storey, sign * axis) for sign in (1, -1) for storey, axis in zip(storeys, axes, strict=True)]
    both = [
        side | {f"flipped_{name}": value for name, value in sides[row - 3].items()} for row, side in enumerate(sides)
    ]
    return np.array([[side[name] for name in WEIGHTS] for side in both])


def _lean(vertical: np.ndarray, up: str) -> float:
    """Degrees between a direction [3] and one of the file's axes."""
    return math.degrees(math.acos(np.clip(vertical @ UP_AXES[up][2], -1, 1)))


def _warp(vertical: np.ndarray, normals: np.ndarray) -> float:
    """Degrees by which the level surfaces disagree with each other, so that a lesser lean means nothing."""
    cos = np.abs(normals @ vertical)
    return 0.6 * math.degrees(math.acos(min(np.median(cos[cos > _COS]), 1))) if cos.max() > _COS else math.inf


def _nearest_axis(vertical: np.ndarray) -> str:
    """Of two axes that are within a few degrees of being as near, the likelier one."""
    return min(UP_AXES, key=lambda up: _lean(vertical, up) - 2 * AXIS_PRIORS[up])


def _prior(vertical: np.ndarray, hint: str | None, camera_up: np.ndarray) -> float:
    """Log odds that a direction [3] is up, before the cloud is looked at."""
    priors = AXIS_PRIORS if hint is None else AXIS_PRIORS | {"z": AXIS_PRIORS["y"], hint: HINT_PRIOR}
    costs = np.interp([_lean(vertical, up) for up in priors], list(LEAN_PRIORS), list(LEAN_PRIORS.values()))
    return max(RARE_PRIOR, *(costs + list(priors.values()))) + CAMERA_PRIOR * float(vertical @ camera_up)


def _find_vertical(
    surfaces: Surfaces,
    up: str | None,
    hint: str | None,
    camera_up: np.ndarray,
    second_opinion: Callable[[np.ndarray], float] | None,
) -> np.ndarray | None:
    """[3] the direction that points up, or None if the cloud has no planes that could tell."""
    axes = main_axes(surfaces.normals)
    if _aligned_share(axes, surfaces.normals) < MIN_ALIGNED_SHARE:
        return None
    directions = np.vstack([axes, -axes])
    if up is not None:
        nearest = min(directions, key=lambda direction: _lean(direction, up))
        return nearest if _lean(nearest, up) <= MAX_STATED_TILT else None
    scores = up_features(surfaces, axes) @ list(WEIGHTS.values())
    scores += [_prior(direction, hint, camera_up) for direction in directions]
    contenders = np.flatnonzero(scores > scores.max() - CONTEST)
    if second_opinion is not None and len(contenders) > 1:
        directions = directions[contenders]
        scores = scores[contenders] + [second_opinion(direction) for direction in directions]
    rivals = directions[np.argsort(-scores)[: (scores > scores.max() - MIN_MARGIN).sum()]]
    # A doubt is settled for the usual axis if that is level as it stands, or ahead.
    usual = hint or "z"
    for rival in rivals:
        if _lean(rival, usual) < USUAL_LEAN:
            return rival
    first, *others = map(_nearest_axis, rivals)
    if others and first != usual:
        raise InputError(
            f"cannot tell which way the cloud stands: along {first} or along {others[0]}."
            " Pass --up with the axis that points up"
        )
    return rivals[0]


def _is_partial_scan(surfaces: Surfaces, vertical: np.ndarray, width: float) -> bool:
    """Whether a low cloud is in metres. A scan may stop at table height, but its furniture is as high as ever."""
    heights, columns, height = _columns(surfaces, vertical)
    level = np.abs(surfaces.normals @ vertical) > _COS
    cover = _plane_cover(heights, columns, level, SLICES)
    if min(cover[:2].max(), cover[-2:].max()) > SLAB_COVER:
        return False  # a floor and a ceiling: the room is whole
    raised = heights[level & (heights > 0.2)]
    furnished = len(raised) > 0 and height * float(np.median(raised)) >= LOWEST_SEAT
    return (furnished and width >= NARROWEST_SCAN) or width >= WIDE_SCAN


def _find_scale(points: np.ndarray, surfaces: Surfaces | None, frame: Frame) -> tuple[float, bool]:
    """Metres in a unit of the file, and whether that is a guess. `frame` stands the cloud upright."""
    extents, vertical = robust_extent(frame.points_from_file(points)), frame.rotation[2]
    height, width = float(extents[2]), float(extents[:2].max())
    storey = height if surfaces is None else _columns(_one_storey(surfaces, vertical), vertical)[2]
    for tall in (height, storey):
        for scale, least in PLAIN_UNITS.items():
            if least <= tall * scale <= TALLEST_ROOM:
                return scale, False
    if height < LOWEST_ROOM:
        partial = width >= NARROWEST_SCAN if surfaces is None else _is_partial_scan(surfaces, vertical, width)
        if partial or height <= FLAT * width:
            return 1.0, False
    return USUAL_HEIGHT / storey, True


def find_frame(
    points: np.ndarray,
    up: str | None = None,
    scale: float | None = None,
    *,
    hint: str | None = None,
    camera_ups: np.ndarray | None = None,
    recognition: Callable[[Frame], float] | None = None,
) -> tuple[Frame, bool]:
    """The frame that stands a cloud upright, in metres.

    Args:
        points: [P, 3] finite, in the file's frame.
        up, scale: what the user stated, which is obeyed. A lean of up to 35 degrees from `up` is still levelled.
        hint: the up axis that the file's format states. Plain evidence overrules it.
        camera_ups: [F, 3] the up direction of each camera, in the file's frame. Plain evidence overrules these too.
        recognition: from 0 to 1, how well the furniture is recognised in a frame. It is asked only in a close call.

    Returns:
        The frame, and whether its scale is only a guess: the one that makes the room 2.6 m high.

    Raises:
        InputError: if the cloud does not stand along z (or `hint`), and two other directions fit about as well.
    """
    frame = Frame(up or hint or "z")
    if len(points) > SAMPLE_POINTS:
        points = points[np.random.default_rng(0).choice(len(points), SAMPLE_POINTS, replace=False)]
    points = np.asarray(points, dtype=float)
    camera_up = np.zeros(3)
    if camera_ups is not None:
        lengths = np.linalg.norm(camera_ups, axis=1)
        known = np.isfinite(lengths) & (lengths > 0)
        # The mean keeps its length, since the ups of a phone that is held sideways cancel as it turns.
        camera_up = (camera_ups[known] / lengths[known, None]).sum(axis=0) / max(known.sum(), 1)

    surfaces = sample_surfaces(points)

    def opinion(vertical: np.ndarray) -> float:
        assert recognition is not None
        trial = Frame.levelling(vertical, _nearest_axis(vertical))
        trial = replace(trial, scale=scale or _find_scale(points, surfaces, trial)[0])
        return RECOGNITION_WEIGHT * math.log(recognition(trial) + 0.02)

    vertical = (
        None if surfaces is None else _find_vertical(surfaces, up, hint, camera_up, opinion if recognition else None)
    )
    if surfaces is not None and vertical is not None:
        up = up or _nearest_axis(vertical)
        level = _lean(vertical, up) <= np.clip(_warp(vertical, surfaces.normals), *LEVEL_TILTS)
        frame = Frame(up) if level else Frame.levelling(vertical, up)
    scale, guessed = _find_scale(points, surfaces, frame) if scale is None else (scale, False)
    return replace(frame, scale=scale), guessed

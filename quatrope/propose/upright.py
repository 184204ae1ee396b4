"""Stand a cloud upright: find gravity and the units from its geometry alone.

Surface normals give the room's three main axes. A linear model scores each of their six directions as "up", a prior
favours the axes that files use, and the winner is levelled. Nothing but `_find_scale` depends on the units.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..errors import InputError
from ..scenes.frames import UP_AXES, Frame
from ..scenes.inference import TALLEST_ROOM

MIN_POINTS = 1000
SAMPLE_POINTS = 100_000
SURFACE_POINTS = 12_000
NEIGHBORS = 16

# Degrees.
LEVEL_TILT = 1.5  # a smaller lean is left alone
MAX_STATED_TILT = 35.0  # about an axis that the user names
NORMAL_TOLERANCE = 15.0
# With fewer of its normals along three orthogonal axes, a cloud is no room. Random normals give 0.10.
MIN_ALIGNED_SHARE = 0.2

# Log odds, fitted by `benchmarks/upright.py --fit`. `up_features` says what each one measures.
WEIGHTS = {
    "floor_cover": 9.9,
    "under_floor": -2.3,
    "even_bottom": -5.0,
    "even_top": 4.5,
    "wall_feet": 2.0,
    "surface_height": 2.0,
    "clutter_height": -15.6,
    "resting": 0.5,
    "level_share": -0.5,
    "raised_share": 9.5,
    "slanted_share": -20.4,
    "wall_span": -4.8,
    "narrow_side": 2.5,
    "long_side": 0.5,
}
# Log odds of the file's axis that is up, against z. Any other axis, and any steep lean, gets `RARE_PRIOR`.
AXIS_PRIORS = {"z": 0.0, "y": -2.0}
RARE_PRIOR = -4.5
TILT_PRIOR = -1.5
HINT_PRIOR = 3.0
CAMERA_PRIOR = 6.0
MIN_MARGIN = 1.0

# Metres.
USUAL_HEIGHT = 2.6
LOWEST_ROOM = 1.8
LOWEST_SEAT = 0.4
NARROWEST_SCAN = 1.5
# Only these units give a room a height that no other could. Each has the least such height.
PLAIN_UNITS = {0.001: 1.5, 0.01: 2.0}

_COS, _SIN = math.cos(math.radians(NORMAL_TOLERANCE)), math.sin(math.radians(NORMAL_TOLERANCE))


def _cells(points: np.ndarray, step: float) -> np.ndarray:
    """[P] the number, counted from 0, of the occupied grid cell that holds each of `points` [P, 2 or 3]."""
    cells = ((points - points.min(axis=0)) / step).astype(np.int64)
    return np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1), return_inverse=True)[1]


def _thin(points: np.ndarray, step: float) -> np.ndarray:
    """[V, 3] the mean of the points in each voxel."""
    cells = _cells(points, step)
    return np.column_stack([np.bincount(cells, axis) for axis in points.T]) / np.bincount(cells)[:, None]


def _span(values: np.ndarray) -> np.ndarray:
    """The extent along the first axis, without stray points."""
    return np.ptp(np.quantile(values, (0.01, 0.99), axis=0), axis=0)


def sample_surfaces(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Points [S, 3] spread evenly over the surfaces, their unsigned normals [S, 3], and their spacing.

    Even spacing makes a count an area, however long the scanner dwelt on a spot. None if there are too few points.
    """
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
    if len(spread) < MIN_POINTS / 5:
        return None
    distances, rows = KDTree(dense).query(spread, NEIGHBORS)
    kept = distances[:, -1] < 3 * np.median(distances[:, -1])  # a stray point has a voxel to itself
    patches = dense[rows[kept]]
    patches -= patches.mean(axis=1, keepdims=True)
    return spread[kept], np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][..., 0], step


def _refine(axis: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[3] the direction near `axis` to which the floors are most nearly normal and the walls parallel."""
    for width in np.radians((10, 6, 4, 3, 3)):
        cos = normals @ axis
        sin2 = 1 - cos**2
        weights = np.exp(-((cos / width) ** 2)) - np.exp(-sin2 / width**2)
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


def _plane_cover(heights: np.ndarray, columns: np.ndarray, level: np.ndarray, bins: int) -> np.ndarray:
    """[bins] the share of the footprint that has a level surface in or next to each slice of `heights` (0 to 1)."""
    filled = np.zeros((columns.max() + 1, bins + 2), bool)
    filled[columns[level], 1 + (heights[level] * bins).clip(0, bins - 1).astype(int)] = True
    return (filled[:, :-2] | filled[:, 1:-1] | filled[:, 2:]).mean(axis=0)


def up_features(points: np.ndarray, normals: np.ndarray, step: float, vertical: np.ndarray) -> dict[str, float]:
    """How a room looks if `vertical` [3] is up. The first three arguments are those of `sample_surfaces`."""
    local = points @ _axes_about(vertical, normals).T
    low, high = np.quantile(local[:, 2], (0.005, 0.995))
    height = max(high - low, step)
    heights, columns = (local[:, 2] - low) / height, _cells(local[:, :2], 2 * step)
    cos = np.abs(normals @ vertical)
    level, steep = cos > _COS, cos < _SIN
    bottoms, tops = np.full(columns.max() + 1, np.inf), np.full(columns.max() + 1, -np.inf)
    np.minimum.at(bottoms, columns, heights)
    np.maximum.at(tops, columns, heights)

    bins, near = 50, max(0.04, 0.7 * step / height)
    cover = _plane_cover(heights, columns, level, bins)
    # The lowest large plane, so that ghosts under it and a table over it are both passed over.
    lowest = cover[: bins // 2]
    start = int((lowest >= 0.5 * lowest.max()).argmax())
    peak = start + int(cover[start : start + 3].argmax())
    on_floor = level & (np.abs(heights - (peak + 0.5) / bins) < 2 / bins)
    floor = float(np.median(heights[on_floor])) if on_floor.any() else 0.0

    between = (heights > floor + near) & (heights < 1 - near)
    spans = np.bincount(columns, steep) * step / (2 * height)  # 1 for a wall that crosses a column at full height
    walls = spans > 0.5
    clutter = between & ~walls[columns]
    # Every large plane counts, which serves several storeys too: things stand on a floor, and few hang from a ceiling.
    offsets = (np.arange(bins)[:, None] + 0.5) / bins - (np.arange(bins) + 0.5) / bins
    reach = min(0.3, 8 * step / height)
    mass = np.histogram(heights[clutter & ~level], bins, (0, 1))[0] * (np.abs(offsets) < reach).T
    above = (mass * np.sign(-offsets)).sum(axis=1) / (mass.sum(axis=1) + 30)
    narrow, long = np.log(np.sort(np.maximum(_span(local[:, :2]), step)) / height)
    return {
        "floor_cover": float(cover[peak]),
        "under_floor": math.sqrt((heights < floor - near).mean()),
        "even_bottom": float((np.abs(bottoms - floor) < near).mean()),
        "even_top": float((tops > 1 - 2 * near).mean()),
        "wall_feet": _mean((bottoms[walls] < floor + 2 * near) * 1.0 - (tops[walls] > 1 - 2 * near), 0),
        "surface_height": _mean(heights[between & level], 0.5),
        "clutter_height": _mean(heights[clutter], 0.5),
        "resting": float(cover**2 @ above / ((cover**2).sum() + 0.05)),
        "level_share": float(level.mean()),
        "raised_share": float((between & level).mean()),
        "slanted_share": float((~level & ~steep).sum() / (30 + (~level).sum())),
        "wall_span": _mean((tops - bottoms)[columns[steep]].clip(0, 1), 0.5),
        "narrow_side": float(np.clip(narrow, -0.7, 0.7)),
        "long_side": float(np.clip(long, -0.7, 0.7)),
    }


def _lean(vertical: np.ndarray, up: str) -> float:
    """Degrees between a direction [3] and one of the file's axes."""
    return math.degrees(math.acos(np.clip(vertical @ UP_AXES[up][2], -1, 1)))


def _nearest_axis(vertical: np.ndarray) -> str:
    """Of two axes that are about as near, z and then y."""
    return min(UP_AXES, key=lambda up: _lean(vertical, up) + AXIS_PRIORS.get(up, RARE_PRIOR) * -1.5)


def _prior(vertical: np.ndarray, hint: str | None, camera_up: np.ndarray) -> float:
    """Log odds that a direction [3] is up, before the cloud is looked at."""
    prior = RARE_PRIOR
    for up, odds in (AXIS_PRIORS if hint is None else {"z": AXIS_PRIORS["y"], hint: HINT_PRIOR}).items():
        lean = _lean(vertical, up)
        prior = max(prior, odds + float(np.interp(lean, (3, 6, 45, 70), (0, TILT_PRIOR, 2 * TILT_PRIOR, -20))))
    return prior + CAMERA_PRIOR * float(vertical @ camera_up)


def _find_vertical(
    surfaces: tuple[np.ndarray, np.ndarray, float], up: str | None, hint: str | None, camera_up: np.ndarray
) -> np.ndarray | None:
    """[3] the direction that points up, or None if the cloud has no planes that could tell."""
    axes = main_axes(surfaces[1])
    if _aligned_share(axes, surfaces[1]) < MIN_ALIGNED_SHARE:
        return None
    directions = np.vstack([axes, -axes])
    if up is not None:
        nearest = min(directions, key=lambda direction: _lean(direction, up))
        return nearest if _lean(nearest, up) <= MAX_STATED_TILT else None
    scores = np.array(
        [
            sum(WEIGHTS[name] * value for name, value in up_features(*surfaces, direction).items())
            + _prior(direction, hint, camera_up)
            for direction in directions
        ]
    )
    rivals = directions[np.argsort(-scores)[: (scores > scores.max() - MIN_MARGIN).sum()]]
    names = [_nearest_axis(direction) for direction in rivals]
    if (hint or "z") in names:
        return rivals[names.index(hint or "z")]
    if len(rivals) > 1:
        raise InputError(
            f"the cloud does not seem to stand along {hint or 'z'}; it may stand along {names[0]} or {names[1]}."
            " Pass --up with the axis that points up"
        )
    return rivals[0]


def _find_scale(
    points: np.ndarray, surfaces: tuple[np.ndarray, np.ndarray, float] | None, frame: Frame
) -> tuple[float, bool]:
    """Metres in a unit of the file, and whether that is a guess. `frame` stands the cloud upright."""
    extents = _span(frame.points_from_file(points))
    height, width = float(extents[2]), float(extents[:2].max())
    storey, seat, has_ceiling = height, height, False
    if surfaces is not None and height > 0:
        local, level = frame.points_from_file(surfaces[0]), np.abs(surfaces[1] @ frame.rotation[2]) > _COS
        heights, bins = (local[:, 2] - np.quantile(local[:, 2], 0.01)) / height, 50
        planes = np.flatnonzero(_plane_cover(heights, _cells(local[:, :2], 2 * surfaces[2]), level, bins) > 0.5)
        has_ceiling = len(planes) > 0 and planes[0] < 0.1 * bins and planes[-1] > 0.9 * bins
        gap = (np.diff([0, *planes, bins]).max() + 2) / bins
        storey = height * gap if gap < 0.55 else height
        raised = heights[level & (heights > 0.1)]
        seat = height * float(np.median(raised)) if len(raised) else height

    if height <= TALLEST_ROOM:
        # A scan may stop at table height. Its furniture is then as high as ever, which a shrunken room's is not.
        partial = width >= NARROWEST_SCAN and seat >= LOWEST_SEAT and not has_ceiling
        bare_floor = height <= 0.02 * width
        if height >= LOWEST_ROOM or partial or bare_floor:
            return 1.0, False
    for tall in (height, storey):
        for scale, least in (PLAIN_UNITS | {1.0: LOWEST_ROOM}).items():
            if least <= tall * scale <= TALLEST_ROOM:
                return scale, False
    return USUAL_HEIGHT / storey, True


def find_frame(
    points: np.ndarray,
    up: str | None = None,
    scale: float | None = None,
    *,
    hint: str | None = None,
    camera_ups: np.ndarray | None = None,
) -> tuple[Frame, bool]:
    """The frame that stands a cloud upright, in metres.

    Args:
        points: [P, 3] finite, in the file's frame.
        up, scale: what the user stated, which is obeyed. A lean of up to 35 degrees from `up` is still levelled.
        hint: the up axis that the file's format states. Plain evidence overrules it.
        camera_ups: [F, 3] the up direction of each camera, in the file's frame. Plain evidence overrules these too.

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
    if camera_ups is not None and len(camera_ups):
        # Not normalised: the ups of a phone that is held sideways cancel as it turns.
        camera_up = np.mean(camera_ups / np.linalg.norm(camera_ups, axis=1, keepdims=True), axis=0)

    surfaces = sample_surfaces(points)
    vertical = None if surfaces is None else _find_vertical(surfaces, up, hint, camera_up)
    if vertical is not None:
        up = up or _nearest_axis(vertical)
        frame = Frame.levelling(vertical, up) if _lean(vertical, up) > LEVEL_TILT else Frame(up)
    scale, guessed = _find_scale(points, surfaces, frame) if scale is None else (scale, False)
    return replace(frame, scale=scale), guessed

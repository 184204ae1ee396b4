"""Notice that a whole set of boxes leans: their bottoms lie on one sloping plane, and on no level one."""

import math
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from .boxes import aligned_size, turn
from .frame_features import EXACT_LEVEL, BoxSample, closeness

# Degrees. A scan's floor is warped by drift, and ScanNet's train rooms, published as upright, lean by up to 14. So a
# slope is plain from the first of these if the boxes lie exactly on it, and else only from the second.
PLAIN_EXACT_TILT, PLAIN_TILT = 5.0, 15.0
MOST_TILT = 35.0
EXACT_SHARE = 0.9  # of the boxes near a plane that are exactly on it
FLOOR_TOLERANCE = 0.06  # in units of the median box's longest side
# Boxes that a sloping floor must carry beyond what a level one does: any three lie on a plane.
LEAST_GAIN = 2.5
PLAIN_EXACT_GAIN, PLAIN_GAIN = 3.5, 4.5
LEAST_RATIO = 1.4  # of the same two counts, for large scenes
LEAST_SHARE = 0.2  # of the boxes that may stand on a floor
# A floor's box that is as thick as a slope would make it, within this log ratio, counts as so many boxes more.
THICKNESS_SPREAD, THICK_FLOOR_GAIN = 0.3, 2.0
TRIALS, REFITS = 100, 4


class Convention(Enum):
    """How a file writes a box that leans."""

    OWN_SIZE = "its centre, and its size along its own axes"
    ENCLOSING = "the axis-aligned box around it"
    BOTTOM_CENTER = "the centre of its bottom face"


class Tilt(NamedTuple):
    """`vertical` [3] is the floor's normal, in our axes. A tilt that is not `plain` may be only a scan's drift."""

    vertical: np.ndarray
    convention: Convention
    degrees: float
    plain: bool


def own_sizes(enclosing: np.ndarray, yaws: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """[N, 3] the sizes of the boxes that `rotation` [3, 3] levels, from those of the upright boxes around them."""
    axes = turn(np.broadcast_to(np.eye(3), (len(yaws), 3, 3)), yaws[:, None])
    spans = np.abs(axes @ rotation.T @ axes.transpose(0, 2, 1))
    return np.linalg.solve(spans, enclosing[..., None])[..., 0].clip(0)


def _drops(sizes: np.ndarray, slopes: np.ndarray, convention: Convention) -> np.ndarray:
    """[T, N] how far under each box's position the floor is, measured along z, for floors of `slopes` [T, 2]."""
    if convention is Convention.BOTTOM_CENTER:
        return np.zeros((len(slopes), len(sizes)))
    secant_squared = 1 + (np.square(slopes[:, :1]) + np.square(slopes[:, 1:]))
    if convention is Convention.OWN_SIZE:
        return sizes[:, 2] * (np.sqrt(secant_squared) / 2)
    # Exact for a lean about x or about y, and right to first order between them.
    heights = np.maximum(sizes[:, 2] - np.abs(slopes) @ sizes[:, :2].T, 0)
    return heights * secant_squared / (2 * np.maximum(2 - secant_squared, 0.5))


@cache
def _draws(count: int) -> np.ndarray:
    """[TRIALS, count] random numbers, the same for every scene."""
    return np.random.default_rng(0).random((TRIALS, count))


def find_tilt(boxes: BoxSample, up: int, conventions: list[Convention]) -> Tilt | None:
    """The plane that the boxes stand on, by RANSAC, if it fits better than a level one. `up` indexes `UP_AXES`."""
    grounded, weights, side = boxes.grounded, boxes.weights, boxes.typical_side
    total = weights @ grounded
    if total < LEAST_GAIN + 1:
        return None
    centers = (boxes.centers[up] - boxes.centers[up].mean(axis=0)) / side
    sizes = aligned_size(boxes.sizes[up], boxes.yaws) / side
    floors = sizes[boxes.has_role("floor")]
    places, levels = np.column_stack([centers[:, :2], np.ones(len(centers))]), centers[:, 2]

    def gaps(planes: np.ndarray, convention: Convention) -> np.ndarray:
        return levels - _drops(sizes, planes[:, :2], convention) - planes @ places.T

    def on_plane(above: np.ndarray) -> np.ndarray:
        return (closeness(above, FLOOR_TOLERANCE) + closeness(above, EXACT_LEVEL)) / 2 * grounded

    def support(planes: np.ndarray, convention: Convention) -> np.ndarray:
        """[T] the boxes that stand on each of `planes` [T, 3], less those that reach through it."""
        above = gaps(planes, convention)
        count = (on_plane(above) - (above < -3 * FLOOR_TOLERANCE)) @ weights
        if convention is Convention.ENCLOSING and len(floors):
            ratios = (np.abs(planes[:, :2]) @ floors[:, :2].T + EXACT_LEVEL) / (floors[:, 2] + EXACT_LEVEL)
            count += THICK_FLOOR_GAIN * closeness(np.log(ratios), THICKNESS_SPREAD).mean(axis=1)
        return count

    level_gaps = {convention: gaps(np.zeros((1, 3)), convention)[0] for convention in conventions}
    level_support = 0.0
    for bottoms in level_gaps.values():
        # Nothing is taken off for boxes under a level floor: they may be on a lower storey.
        carried = on_plane(bottoms[:, None] - bottoms) @ weights
        level_support = max(level_support, carried.max())
    needed = max(level_support + LEAST_GAIN, LEAST_RATIO * level_support, LEAST_SHARE * total)
    if needed > total + THICK_FLOOR_GAIN * bool(len(floors)):
        return None

    triples = np.argsort(_draws(len(weights)) * grounded)[:, -3:]
    triples = triples[np.abs(np.linalg.det(places[triples])) > FLOOR_TOLERANCE]  # not on one line
    if not len(triples):
        return None
    solvers, found = np.linalg.inv(places[triples]), None
    trials = np.arange(len(triples))[:, None]
    for convention, bottoms in level_gaps.items():
        planes = np.zeros((len(triples), 3))
        for refining in (False, True):  # where the bottoms are depends on the slope
            above = gaps(planes, convention)[trials, triples] if refining else bottoms[triples]
            planes += (solvers @ above[..., None])[..., 0]
            planes[:, :2] = planes[:, :2].clip(-1, 1)
        plane = planes[None, support(planes, convention).argmax()]
        for _ in range(REFITS):
            above = gaps(plane, convention)[0]
            root = np.sqrt(closeness(above, FLOOR_TOLERANCE) * weights * grounded)
            plane = plane + np.linalg.lstsq(places * root[:, None], above * root, rcond=None)[0]
        if (carried := support(plane, convention)[0]) > needed:
            needed, found = carried, (plane, convention)
    if found is None:
        return None
    slopes, above = found[0][0, :2], gaps(*found)[0]
    exact = closeness(above, EXACT_LEVEL) @ grounded >= EXACT_SHARE * closeness(above, FLOOR_TOLERANCE) @ grounded
    degrees = math.degrees(math.atan(math.hypot(*slopes)))
    plain_tilt, plain_gain = (PLAIN_EXACT_TILT, PLAIN_EXACT_GAIN) if exact else (PLAIN_TILT, PLAIN_GAIN)
    plain = degrees >= plain_tilt and needed >= level_support + plain_gain
    return Tilt(np.append(-slopes, 1), found[1], degrees, bool(plain)) if degrees <= MOST_TILT else None

"""How much a set of boxes looks like a room under each reading of its file: features for a linear model.

A reading is an up axis, whether positions are true centres or bottom centres, and a scale. Nothing here is fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from .boxes import aligned_size
from .catalog import is_known, kind_of, normalize
from .frames import UP_AXES
from .scene import SceneObject

MAX_BOXES = 64  # bounds the work on pairs of boxes
ROLES = ("floor", "ceiling", "wall", "standing", "raised", "other")
SIZE_CLASSES = ("furniture", "small", "wall", "variable")
FLOOR_PLACES = ("wall", "free", "around", "beside", "front", "under")
# Kinds that a warehouse or a hall has at several times their size in a home.
VARIABLE_KINDS = frozenset({
    "banner", "barrel", "board", "bookshelf", "box", "cage", "cardboard box", "cart", "ceiling", "ceiling fan",
    "ceiling light", "column", "container", "counter", "crate", "curtain", "fan", "floor", "garage door", "ladder",
    "machine", "partition", "pipe", "plant", "projector screen", "rack", "railing", "robot", "shelf", "sign", "stair",
    "stand", "statue", "storage bin", "vent", "window",
})  # fmt: skip

MINIATURE = frozenset({"toy", "model", "mini", "miniature", "doll", "dollhouse"})
# Width, depth and height in metres, of what marks a warehouse. The catalogue, which is of homes, lacks these.
WAREHOUSE_SIZES = {"forklift": (2.6, 1.2, 2.2), "pallet": (1.2, 1.0, 0.5), "pallet rack": (3.0, 1.1, 5.5)}

# Boxes whose sides agree within this log ratio are copies, and n of them count as n ** COPY_EXPONENT.
COPY_BIN, COPY_EXPONENT = 0.35, 0.25
LAYOUT_EXPONENT, SIZE_EXPONENT = 0.5, 0.7  # see `_pooling`
# Boxes of one kind stray from its usual size together, as a library's books do. So n count as n ** KIND_EXPONENT.
KIND_EXPONENT = 0.4
# In units of the median box's longest side, so that they hold at any scale.
EXACT_LEVEL, NEAR_LEVEL, THINNEST, HIGHEST = 0.02, 0.15, 0.1, 1.5
# Log ratios to a kind's usual size. A scan often shows only a part of a thing, so too small is the lesser fault.
SIZE_SPREAD, OVERSIZE, UNDERSIZE, MOST_MISFIT = 0.3, 0.4, 0.6, 1.5
# Metres. A home's median longest side and height, and the range of that side from a tabletop to a warehouse.
HOME_SIDE, HOME_HEIGHT, SIDE_RANGE = 1.0, 2.4, (0.06, 8.0)
HALL_HEIGHT, HOME_SPREAD, HALL_SPREAD = 7.0, 0.35, 0.6  # metres, and two log ratios
FURNITURE_SIDE = 0.7  # metres
FEW_BOXES = 5
RICH_SCENE = 16  # different boxes; with fewer, the scene's overall size says less

_PERMUTATIONS = np.array(list(UP_AXES.values()), dtype=float)


@lru_cache(maxsize=1 << 14)
def _expectation(label: str | None) -> tuple[float, ...]:
    """A label's role and size class, as indices, and the usual width, depth and height. The class is -1 if unknown."""
    name = normalize(label or "")
    if name in WAREHOUSE_SIZES:
        return ROLES.index("other"), SIZE_CLASSES.index("furniture"), *WAREHOUSE_SIZES[name]
    # No allowance for spelling, which would take a pallet for a wallet.
    if not is_known(name) and not MINIATURE & set(name.split()):
        name = name.rpartition(" ")[2]
    if not is_known(name) or not (kind := kind_of(name)):
        return ROLES.index("other"), -1, 1.0, 1.0, 1.0
    on_floor = [place.split()[0] in FLOOR_PLACES for place in kind.places]
    role = (
        kind.label if kind.label in ROLES else "standing" if all(on_floor) else "other" if any(on_floor) else "raised"
    )
    # One box of "books" may hold a whole shelf of them.
    variable = normalize(kind.label) in VARIABLE_KINDS or (label or "").lower().endswith(f"{name}s")
    size_class = "variable" if variable else "furniture" if max(kind.size) >= FURNITURE_SIDE else "small"
    return ROLES.index(role), SIZE_CLASSES.index("wall" if role == "wall" else size_class), *kind.size


@dataclass(frozen=True)
class BoxSample:
    """Up to `MAX_BOXES` of a file's boxes, in its own units, and in an order that does not depend on its rows'.

    Attributes:
        centers, sizes: [6, N, 3] in our axes, for each of `UP_AXES`.
        yaws: [N] radians.
        weights: [N] less than 1 for a box that has copies: a hall of one model of chair is little evidence.
        roles, size_classes: [N] indices of `ROLES` and `SIZE_CLASSES`.
        usual_sizes: [N, 3] metres, where the size class is not -1.
    """

    centers: np.ndarray
    sizes: np.ndarray
    yaws: np.ndarray
    weights: np.ndarray
    roles: np.ndarray
    size_classes: np.ndarray
    usual_sizes: np.ndarray

    @classmethod
    def of(cls, objects: Sequence[SceneObject], height_last: bool = False) -> Self | None:
        """None if no box has a size. With `height_last`, sizes end with the height whichever axis is up."""
        table = np.array([(*item.center, *item.size, item.yaw or 0.0, *_expectation(item.label)) for item in objects])
        table = table[table[:, 3:6].any(axis=1)]  # detectors write a box of zeros for an empty mask
        if not len(table):
            return None
        table = table[np.lexsort(table.T)]
        sides = np.sort(table[:, 3:6], axis=1)
        bins = np.log(np.maximum(sides, THINNEST * sides[:, 2:]) / np.median(sides[:, 2])) / COPY_BIN
        _, groups, counts = np.unique(bins.round() @ (1, 1e3, 1e6), return_inverse=True, return_counts=True)
        if len(table) > MAX_BOXES:
            rows = np.argsort(np.random.default_rng(0).random(len(table)) * counts[groups])[:MAX_BOXES]
            table, groups = table[rows], groups[rows]
        turned = _PERMUTATIONS.transpose(0, 2, 1)
        return cls(
            centers=table[:, :3] @ turned,
            sizes=np.tile(table[:, 3:6], (len(turned), 1, 1)) if height_last else table[:, 3:6] @ np.abs(turned),
            yaws=table[:, 6],
            weights=np.bincount(groups)[groups] ** (COPY_EXPONENT - 1),
            roles=table[:, 7].astype(int),
            size_classes=table[:, 8].astype(int),
            usual_sizes=table[:, 9:],
        )

    @cached_property
    def typical_side(self) -> float:
        """The median of the boxes' longest sides."""
        return float(np.median(self.sizes[0].max(axis=1)))

    def has_role(self, *roles: str) -> np.ndarray:
        return np.array([role in roles for role in ROLES])[self.roles]

    @property
    def grounded(self) -> np.ndarray:
        """[N] whether a box may stand on a floor."""
        return self.has_role("floor", "wall", "standing", "other")

    @cached_property
    def role_pooling(self) -> np.ndarray:
        """[N, len(ROLES)] sums a value over the boxes of each role."""
        return _pooling(self.roles, len(ROLES), self.weights, LAYOUT_EXPONENT)

    @cached_property
    def size_pooling(self) -> np.ndarray:
        """[N, len(SIZE_CLASSES)] sums a value over the boxes of each size class."""
        same_kind = (self.usual_sizes[:, None] == self.usual_sizes).all(axis=-1)
        weights = self.weights * (same_kind @ self.weights).clip(1) ** (KIND_EXPONENT - 1)
        return _pooling(self.size_classes, len(SIZE_CLASSES), weights, SIZE_EXPONENT)


def _pooling(groups: np.ndarray, count: int, weights: np.ndarray, exponent: float) -> np.ndarray:
    """[N, count] sums over `groups` [N] that grow as a group's size to the `exponent`: boxes are not independent."""
    members = (groups[:, None] == np.arange(count)) * weights[:, None]
    return members * members.sum(axis=0).clip(1) ** (exponent - 1)


def closeness(distances: np.ndarray, tolerance: float) -> np.ndarray:
    """1 at no distance and a half at `tolerance`, falling fast beyond it."""
    return 1 / (1 + np.square(np.square(distances / tolerance)))


def _log_ratios(sizes: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """[..., N, 3] of the shorter side, the longer side and the height to the usual ones. Thickness matters little."""

    def log_sides(size: np.ndarray) -> np.ndarray:
        width, depth, height = size[..., 0], size[..., 1], size[..., 2]
        sides = np.stack([np.minimum(width, depth), np.maximum(width, depth), height], axis=-1)
        return np.log(sides + THINNEST * np.maximum(sides[..., 1:2], sides[..., 2:]))

    return log_sides(sizes) - log_sides(usual)


def _pair_features(centers: np.ndarray, sizes: np.ndarray, bottoms: np.ndarray) -> dict[str, np.ndarray]:
    """[6, 2, N] each, from the arrays of `up_features`."""
    centers, sizes = (centers - centers[:, :1]).astype(np.float32), sizes.astype(np.float32)
    bottoms = (bottoms - bottoms[..., :1]).astype(np.float32)
    x, y, _ = centers.transpose(2, 0, 1)
    width, depth, height = sizes.transpose(2, 0, 1)

    def apart(values: np.ndarray) -> np.ndarray:
        return values[..., :, None] - values[..., None, :]

    # Boxes of one height are level at the top and the middle too, which tells nothing.
    unlike = np.abs(apart(height)) > NEAR_LEVEL
    over = (
        (2 * np.abs(apart(x)) < width[:, None]) & (2 * np.abs(apart(y)) < depth[:, None]) & (apart(width * depth) < 0)
    )
    steps = apart(bottoms)
    level_gaps = np.where(unlike[:, None], np.abs(steps), HIGHEST).min(axis=-1)
    support_gaps = np.where(over[:, None], np.abs(steps - height[:, None, None]), HIGHEST).min(axis=-1)
    return {"shares_level": closeness(level_gaps, EXACT_LEVEL), "supported": closeness(support_gaps, NEAR_LEVEL)}


def _floor_level(bottoms: np.ndarray) -> np.ndarray:
    """[..., 1] of `bottoms` [..., N]. A few boxes may reach through the floor."""
    return np.sort(bottoms)[..., bottoms.shape[-1] // 10, None]


def level_share(boxes: BoxSample) -> np.ndarray:
    """[6] of the boxes that may stand on a floor, the share whose positions are at the lowest level."""
    levels, weights = boxes.centers[..., 2] / boxes.typical_side, boxes.weights * boxes.grounded
    return closeness(levels - _floor_level(levels), NEAR_LEVEL) @ weights / (weights.sum() or 1)


def up_features(boxes: BoxSample) -> dict[str, np.ndarray]:
    """Features of the floor, the walls and the supports, none of which depends on the scale.

    Returns:
        By name, [6, 2, K]: for each of `UP_AXES`, with true centres and with bottom centres. K counts `ROLES`,
        or `SIZE_CLASSES`, or is 1.
    """
    side = boxes.typical_side
    centers, own_sizes = boxes.centers / side, boxes.sizes / side
    sizes = aligned_size(own_sizes, boxes.yaws) if boxes.yaws.any() else own_sizes
    heights = sizes[:, None, :, 2]
    bottoms = centers[:, None, :, 2] - heights * np.array([[0.5], [0.0]])
    floor = _floor_level(bottoms)
    elevations = np.abs(bottoms - floor)
    lowest = bottoms.min(axis=-1, keepdims=True)
    room_height = (bottoms + heights).max(axis=-1, keepdims=True) - lowest + THINNEST
    room_width = ((centers + sizes / 2).max(axis=1) - (centers - sizes / 2).min(axis=1))[:, :2].min(axis=1) + THINNEST

    # Someone who types a few boxes may give them all one height above the floor, whatever their sizes.
    typed_level = (
        (np.ptp(centers[..., 2], axis=1) == 0) & (centers[:, 0, 2] > 0) & (1 < len(boxes.weights) <= FEW_BOXES)
    )

    by_role = _pair_features(centers, sizes, bottoms) | {
        "on_floor": closeness(elevations, NEAR_LEVEL),
        "elevation": np.minimum(elevations, HIGHEST),
        "relative_level": (bottoms + heights / 2 - lowest) / room_height,
        "flatness": -np.log(THINNEST + heights / sizes.max(axis=-1)[:, None]),
    }
    ratios = _log_ratios(own_sizes, boxes.usual_sizes)
    shape_misfit = np.abs(ratios - ratios.mean(axis=-1, keepdims=True)).sum(axis=-1).clip(0, MOST_MISFIT)

    features = {name: values @ boxes.role_pooling for name, values in by_role.items()} | {
        "shape_misfit": shape_misfit[:, None] @ boxes.size_pooling,
        "tall_room": np.log(room_height / room_width[:, None, None]).clip(-MOST_MISFIT, MOST_MISFIT),
        "floor_at_zero": closeness(floor, NEAR_LEVEL),
        "typed_level": (typed_level[:, None] * (1, 0))[..., None],
    }
    return {name: values + np.zeros((len(UP_AXES), 2, 1)) for name, values in features.items()}


def scale_features(boxes: BoxSample, scales: np.ndarray) -> dict[str, np.ndarray]:
    """Features of the boxes' sizes, were a unit each of `scales` [S] metres.

    Returns:
        By name, [6, S, K]: for each of `UP_AXES`. K counts `SIZE_CLASSES`, or is 1.
    """
    log_scales = np.log(scales)[:, None]
    ratios = _log_ratios(boxes.sizes, boxes.usual_sizes)[:, None]
    length_ratios, height_ratios = ratios[..., 1] + log_scales, ratios[..., 2] + log_scales
    size_ratios = (length_ratios + height_ratios) / 2
    by_class = {
        "usual_length": closeness(length_ratios, SIZE_SPREAD),
        "usual_height": closeness(height_ratios, SIZE_SPREAD),
        "oversize": (size_ratios - OVERSIZE).clip(0, MOST_MISFIT),
        "undersize": (-size_ratios - UNDERSIZE).clip(0, MOST_MISFIT),
    }
    levels, heights = boxes.centers[..., 2], boxes.sizes[..., 2]
    side = boxes.typical_side
    room_height = (levels + heights / 2).max(axis=1) - (levels - heights / 2).min(axis=1) + THINNEST * side
    log_side, (least, most) = np.log(side) + log_scales, np.log(SIDE_RANGE)
    home_side = closeness(log_side - np.log(HOME_SIDE), HOME_SPREAD)
    log_height = np.log(room_height)[:, None, None] + log_scales
    home_height = closeness(log_height - np.log(HOME_HEIGHT), HOME_SPREAD)
    hall_height = closeness(log_height - np.log(HALL_HEIGHT), HALL_SPREAD)
    stores = np.mean((boxes.size_classes == SIZE_CLASSES.index("variable")) & boxes.has_role("standing", "other"))
    richness = min(boxes.weights.sum() / RICH_SCENE, 1)
    variety = richness * boxes.weights.mean() ** 2  # a warehouse is large and repeats itself, and a home does neither

    features = {name: values @ boxes.size_pooling for name, values in by_class.items()} | {
        "home_side": richness * home_side,
        "varied_home_side": variety * home_side,
        "varied_home_height": variety * home_height,
        "hall_height": hall_height,
        "hall_of_stores": stores * hall_height,
        "hall_of_copies": (1 - boxes.weights.mean()) * hall_height,
        "giant": (log_side - most).clip(0),
        "tiny": (least - log_side).clip(0),
    }
    return {name: values + np.zeros((len(UP_AXES), len(scales), 1)) for name, values in features.items()}

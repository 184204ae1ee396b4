"""Check a scan's frame: in the right one, the segmenter knows its furniture, and finds it of the usual sizes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..scenes.boxes import robust_extent
from ..scenes.frame_inference import TALLEST_ROOM
from ..scenes.frames import Frame
from ..scenes.scan import Scan
from ..utils.errors import InputError
from .candidates import structure_share
from .examination import examine, fitted_weights
from .naming import size_misfits, vocabulary
from .proposer import LEAST_POINTS
from .rooms import find_rooms
from .structure import find_structure
from .upright import USUAL_HEIGHT

SAMPLE, REACH = 60_000, 5.0  # points, and metres around the middle, of the part that is judged
UNITS = (1.0, 0.3048, 0.0254, 0.01, 0.001)
HEIGHTS = (1.3, 1.7, 2.15, 2.6, 3.2)  # metres that the scan may be high, if it has no unit
# How much better a scale must fit than a unit of length does, and than the one that the scan's height speaks for.
UNIT_FAVOUR, PLAIN_FAVOUR = 1.25, 1.8
LEAST_FIT, LEAST_KNOWN = 0.08, 2


class Reading(NamedTuple):
    """At one scale: how well things are recognised, how many stand on a floor, and their log excess height."""

    fit: float
    known: int
    excess: float


def _read(scan: Scan, frame: Frame) -> Reading:
    sample = np.random.default_rng(0).permutation(len(scan.points))[:SAMPLE]
    points, colors = frame.points_from_file(scan.points[sample]), None if scan.colors is None else scan.colors[sample]
    near = np.abs(points - np.median(points, axis=0)).max(axis=1) < REACH
    if near.sum() < LEAST_POINTS:
        return Reading(0, 0, 0)
    room = max(
        find_rooms(points[near], None if colors is None else colors[near], turns=2), key=lambda each: len(each.rows)
    )
    found, words = examine(room), vocabulary()
    rows, scores = found.likeliest(fitted_weights())
    groups = found.groups[rows]
    fits = groups.kinds @ words.shapes * ~words.structure * np.exp(-2 * size_misfits(groups.boxes, words))
    sure = scores * fits.max(axis=1)
    excess = np.log(groups.boxes[:, 5].clip(0.05) / words.sizes[fits.argmax(axis=1), 2])
    # Heights vary far less than widths, and a scan seldom misses a top.
    weights = sure * np.sqrt(groups.areas) * (groups.boxes[:, 2] < 0.3) * (np.abs(excess) < 0.4)
    furnished = room.patches.areas @ (1 - structure_share(room.predictions.kinds)) + 1
    floored = any(label == "floor" for label, _, _ in find_structure(room, np.ones(len(room.patches), bool)))
    return Reading(
        sure @ groups.areas / furnished, floored * int((weights > 0.08).sum()), weights @ excess / (weights.sum() + 0.1)
    )


def recognition(scan: Scan, frame: Frame) -> float:
    """From 0 to 1: the share of the furniture that is recognised in this frame. It falls on a scan's side."""
    return _read(scan, frame).fit


def checked_scale(scan: Scan, frame: Frame, guessed: bool) -> float:
    """The metres in a unit of the scan. `frame` stands it upright, with a `guessed` scale or a plain one.

    Raises:
        InputError: if the scan cannot be in metres, and too little in it is recognised at any scale.
    """
    extents = robust_extent(scan.points @ frame.rotation.T)
    usual = frame.scale if guessed else USUAL_HEIGHT / extents[2]
    favours = {usual * height / USUAL_HEIGHT: 1 - 0.3 * abs(np.log(height / USUAL_HEIGHT)) for height in HEIGHTS}
    favours |= {unit: UNIT_FAVOUR for unit in UNITS if 0.35 < unit / usual < 1.5}
    plain = None if guessed else frame.scale
    if guessed and extents[2] <= TALLEST_ROOM and extents.max() > 1.2:
        plain = 1.0  # a part of a room, if nothing shows otherwise
    if plain:
        favours[plain] = UNIT_FAVOUR if guessed else PLAIN_FAVOUR
    readings = {scale: _read(scan, replace(frame, scale=scale)) for scale in favours}
    scale = max(readings, key=lambda each: readings[each].fit * favours[each])
    if readings[scale].fit < LEAST_FIT or readings[scale].known < LEAST_KNOWN:
        if plain:
            return plain
        raise InputError(
            f"the scan is {extents[2]:.3g} units high, and too little in it is recognised to tell its scale. Pass"
            " --scale with the metres in one unit: 0.001 for mm, 0.01 for cm, 0.0254 for inches, 0.3048 for feet,"
            " or 1 for metres"
        )
    return scale if scale in UNITS else float(f"{scale * np.exp(-readings[scale].excess):.3g}")

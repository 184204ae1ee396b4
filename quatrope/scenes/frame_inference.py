"""Work out the frame that a file of boxes leaves unsaid, and refuse where it stays in doubt.

A linear model scores every combination of an up axis, true or bottom centres, and a scale. With a prior from what
files usually hold, and from what their format states, that gives a posterior over the combinations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..utils.errors import InputError
from .frame_features import FEW_BOXES, BoxSample, level_share, scale_features, up_features
from .frame_tilt import Convention, find_tilt
from .frames import UP_AXES, Frame, FrameOptions
from .scene import SceneObject

TALLEST_ROOM = 6.5
UNITS = {1.0: "metres", 0.3048: "feet", 0.0254: "inches", 0.01: "cm", 0.001: "mm"}
# These stand for any other scale. Boxes that fit one of them best are refused.
ODD_SCALES = (10.0, 3.0, 0.1, 0.003, 0.0002)

# Log odds, fitted by `benchmarks/frames.py --fit`. Six are for each of `ROLES`, and four for each of `SIZE_CLASSES`.
WEIGHTS: dict[str, tuple[float, ...]] = {
    "shares_level": (0.0, 0.1, 1.2, 0.2, 0.5, 0.9),
    "supported": (0.8, 0.8, 0.7, 0.8, 2.4, 2.3),
    "on_floor": (0.1, 1.0, 2.2, 1.3, 1.0, 1.2),
    "elevation": (-0.9, 2.9, -2.9, -0.9, 0.8, -0.5),
    "relative_level": (-4.0, 3.9, 4.4, -0.1, 1.8, 0.7),
    "flatness": (1.2, 0.3, -1.9, -0.9, -1.2, -2.7),
    "shape_misfit": (-3.3, -2.9, -0.9, -3.6),
    "tall_room": (-2.0,),
    "floor_at_zero": (2.4,),
    "typed_level": (3.3,),
    "usual_length": (2.5, 1.6, 0.0, 0.0),
    "usual_height": (1.7, 1.4, 0.0, 0.0),
    "oversize": (-1.8, -2.0, 0.0, 0.0),
    "undersize": (-2.4, -1.3, -2.5, -2.7),
    "home_side": (1.8,),
    "varied_home_side": (3.0,),
    "varied_home_height": (4.8,),
    "hall_height": (-0.9,),
    "hall_of_stores": (3.1,),
    "hall_of_copies": (4.4,),
    "giant": (-7.1,),
    "tiny": (-7.4,),
}
# Log odds before the boxes are seen. Exporters write z or y up.
UP_PRIORS = {"z": 0.0, "y": -2.0, "x": -5.0, "-z": -5.0, "-y": -5.0, "-x": -6.0}
BOTTOM_PRIOR, UNIT_PRIOR, ODD_SCALE_PRIOR = -2.5, -2.0, -5.0
# In a leaning room, bottom centres may fit better by chance. Real ones put this share of the positions on one floor.
LEAST_LEVEL_SHARE, NO_FLOOR_PRIOR = 1 / 3, -3.0
STATED_PRIOR = 3.5  # what a format adds for the axis or the unit that it prescribes, and for true centres
# The posterior that the usual up axis, centres and scale each need to be kept, and that any other needs to be taken.
KEEP, SURE = (0.25, 0.35, 0.35), 0.9
KEEP_FEW = 0.2  # a few boxes may have been typed with rough sizes
NOTABLE_TILT = 7.0  # degrees; a smaller slope is not worth a warning
LIKELY = 0.02  # a refusal mentions the readings above this

_UPS = list(UP_AXES)
_QUESTIONS = _UP, _CENTERS, _SCALE = range(3)


class BoxFrame(NamedTuple):
    """How to read a file's boxes.

    Attributes:
        enclosing: whether a size is that of the upright box around a leaning one.
        slope_degrees: of a floor that is left sloping, though the user may want it levelled.
    """

    frame: Frame
    bottom_centers: bool = False
    enclosing: bool = False
    slope_degrees: float = 0.0


def _log_likelihoods(boxes: BoxSample, scales: np.ndarray) -> np.ndarray:
    """[6, 2, S] for each of `UP_AXES`, with true centres and with bottom centres, at each of `scales` [S]."""
    by_up, by_scale = (
        sum(values @ np.array(WEIGHTS[name]) for name, values in features.items())
        for features in (up_features(boxes), scale_features(boxes, scales))
    )
    return np.expand_dims(by_up, 2) + np.expand_dims(by_scale, 1)


def _log_priors(given: FrameOptions, stated_up: str | None, stated_metres: bool) -> np.ndarray:
    """[6, 2, S]. What the user rules out is minus infinity, and a given scale is the only one."""
    ups = np.array([UP_PRIORS[up] + STATED_PRIOR * (up == stated_up) for up in _UPS])
    if given.up is not None:
        ups = np.where(np.equal(_UPS, given.up), 0, -np.inf)
    centers = np.array([STATED_PRIOR * (stated_up is not None), BOTTOM_PRIOR])
    if given.bottom_centers is not None:
        centers = np.where(np.equal((False, True), given.bottom_centers), 0, -np.inf)
    scales = np.array(
        [STATED_PRIOR * stated_metres, *[UNIT_PRIOR] * (len(UNITS) - 1), *[ODD_SCALE_PRIOR] * len(ODD_SCALES)]
    )
    return ups[:, None, None] + centers[:, None] + (scales if given.scale is None else 0)


@dataclass(frozen=True)
class _Posterior:
    """`weights` [6, 2, S] are in proportion to the readings' probabilities. Each axis of that array is a question.

    `usual` has the index of each question's usual answer, and `keep` the probability that it needs.
    """

    weights: np.ndarray
    usual: tuple[int, int, int]
    keep: tuple[float, float, float]

    def marginal(self, question: int) -> np.ndarray:
        return np.moveaxis(self.weights, question, 0).sum(axis=(1, 2)) / self.weights.sum()

    def answer(self, question: int) -> int | None:
        """None where it is in doubt."""
        probs = self.marginal(question)
        if probs[self.usual[question]] >= self.keep[question]:
            return self.usual[question]
        best = int(probs.argmax())
        return best if probs[best] >= SURE and (question != _SCALE or best < len(UNITS)) else None

    def refusal(self, doubts: list[int]) -> InputError:
        """Names the flags for the questions `doubts`, and for any other that their answers would leave open."""
        questions = set(doubts)
        for reading in np.argwhere(self.weights > LIKELY * self.weights.max()):
            cells = tuple(index if question in doubts else slice(None) for question, index in enumerate(reading))
            answered = replace(self, weights=np.zeros_like(self.weights))
            answered.weights[cells] = self.weights[cells]
            questions |= {each for each in _QUESTIONS if each not in doubts and answered.answer(each) is None}
        probs = self.marginal(_UP)
        ups = " or ".join(_UPS[row] for row in np.argsort(-probs)[: max(2, (probs > LIKELY).sum())])
        units = ", ".join(f"{scale:g} for {name}" for scale, name in UNITS.items())
        messages = {
            _UP: f"the boxes may stand along {ups}: pass --up with the axis that points up",
            _CENTERS: "the positions may be the centres of the boxes' bottom faces, as in mmdet3d: pass"
            " --bottom-centers if they are, or else --no-bottom-centers",
            _SCALE: f"the sizes may not be in metres: pass --scale with the metres in one unit ({units})",
        }
        return InputError("; and ".join(messages[each] for each in sorted(questions)))


def infer_frame(
    objects: Sequence[SceneObject],
    given: FrameOptions,
    stated_up: str | None = None,
    stated_metres: bool = False,
    height_last: bool = False,
) -> BoxFrame:
    """How to read `objects`, which hold the file's own numbers.

    Args:
        given: what the user says, which is believed. With `up`, boxes are levelled only if `level` says so.
        stated_up, stated_metres: what the file's format prescribes. Plain evidence overrules it.
        height_last: whether sizes end with the height, whichever axis is up.

    Raises:
        InputError: if the usual reading is unlikely, and no other is sure.
    """
    settled = None not in (given.up, given.scale, given.bottom_centers) and not given.level
    if settled or (boxes := BoxSample.of(objects, height_last)) is None:
        return BoxFrame(given.to_frame(stated_up or "z"), bool(given.bottom_centers))
    scales = np.array([*UNITS, *ODD_SCALES] if given.scale is None else [given.scale])
    scores = _log_likelihoods(boxes, scales) + _log_priors(given, stated_up, stated_metres)
    if given.bottom_centers is None:
        scores[level_share(boxes) < LEAST_LEVEL_SHARE, 1] += NO_FLOOR_PRIOR
    keep = KEEP if len(boxes.weights) > FEW_BOXES else (KEEP_FEW,) * 3
    posterior = _Posterior(np.exp(scores - scores.max()), (_UPS.index(stated_up or "z"), 0, 0), keep)
    up, bottom, scale = map(posterior.answer, _QUESTIONS)
    if up is None and stated_up and len(boxes.weights) <= FEW_BOXES:  # too few to doubt what the format prescribes
        return infer_frame(objects, replace(given, up=stated_up), stated_up, stated_metres, height_last)

    # A tilt blurs the evidence for true centres, so they stay possible unless the user has ruled them out.
    conventions = [] if given.bottom_centers else [Convention.OWN_SIZE, Convention.ENCLOSING]
    conventions += [] if bottom == 0 else [Convention.BOTTOM_CENTER]
    tilt = None if up is None else find_tilt(boxes, up, conventions)
    if tilt:
        bottom = int(tilt.convention is Convention.BOTTOM_CENTER)
    if up is None or bottom is None or scale is None:
        answers = zip(_QUESTIONS, (up, bottom, scale), strict=True)
        raise posterior.refusal([question for question, answer in answers if answer is None])

    frame = Frame(_UPS[up], scales[scale])
    if tilt is None or given.level is False:
        return BoxFrame(frame.with_handedness(given.left_handed), bool(bottom))
    if not (given.level or (tilt.plain and given.up is None)):
        slope = tilt.degrees if tilt.plain or tilt.degrees >= NOTABLE_TILT else 0.0
        return BoxFrame(frame.with_handedness(given.left_handed), bool(bottom), slope_degrees=slope)
    frame = Frame.levelling(tilt.vertical @ frame.rotation, frame.up, frame.scale)
    return BoxFrame(frame.with_handedness(given.left_handed), bool(bottom), tilt.convention is Convention.ENCLOSING)

"""Which objects to show a selector that has relation cues. Each object's cues hold what it needs of the rest."""

import numpy as np
from torch import Tensor

from .language.names import BROADER, mentions
from .object_inputs import MOST_IN_ROOM, name_fits
from .scenes.canonical import CanonicalScene
from .scenes.pairs import pairwise_gaps

MOST_CONTENDERS = 24  # in a building, where a sentence that leaves more singles out none
MOST_ANCHORS = 3  # for each name
MOST_ASKED = 48  # objects, for a question


def _first(room: CanonicalScene, values: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` least finite `values` [N]. Places settle ties, so that the objects' order cannot."""
    order = np.lexsort((room.label_numbers, *room.centers.T, values.round(4)))[:count]
    return order[np.isfinite(values[order])]


def _named(room: CanonicalScene, text: str) -> list[np.ndarray]:
    """For each name in `text`, [N] the objects that it fits about as well as any."""
    fits = (name_fits(room, name, True) for name in {name for name, _ in mentions(text.lower(), room.labels)})
    return [each >= BROADER * each.max() for each in fits if each.any()]


def is_in_doubt(room: CanonicalScene, contenders: np.ndarray | None) -> bool:
    """Whether it is worth asking the selector about the `contenders`. None stands for every object."""
    count = len(room) if contenders is None else len(contenders)
    return count > 1 and (count <= MOST_CONTENDERS or len(room) <= MOST_IN_ROOM)


def for_description(room: CanonicalScene, text: str, contenders: np.ndarray) -> np.ndarray:
    """The rows of the `contenders`, and of the things nearest to them that the sentence names."""
    gaps = pairwise_gaps(room, contenders, np.arange(len(room))).min(axis=0)
    anchors = [
        _first(room, np.where(named, gaps, np.inf), MOST_ANCHORS)
        for named in _named(room, text)
        if not named[contenders].all()
    ]
    return np.unique(np.concatenate([contenders, *anchors]))


def for_question(room: CanonicalScene, text: str) -> np.ndarray:
    """The rows of the things that a question names, those near the speaker first, and then of what is around them."""
    if len(room) <= MOST_ASKED:
        return np.arange(len(room))
    far = np.linalg.norm(room.centers[:, :2] - (0 if room.viewer_position is None else room.viewer_position), axis=1)
    if names := _named(room, text):
        each_name = max(1, MOST_ASKED // 2 // len(names))
        named = np.concatenate([_first(room, np.where(each, far, np.inf), each_name) for each in names])
        far = pairwise_gaps(room, named, np.arange(len(room))).min(axis=0) + far / 100
        far[named] = -1
    return np.sort(_first(room, far, MOST_ASKED))


def by_row(values: Tensor, shown: np.ndarray | None, count: int, fill: float) -> np.ndarray:
    """[count] from a model's `values` for the rows `shown`, by default all, and any padding after them."""
    rows, result = np.arange(count) if shown is None else shown, np.full(count, fill, float)
    result[rows] = values[: len(rows)].double().cpu().numpy()
    return result

"""What the checks of a sentence share: the room and the speaker, and the score that each constraint gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..language.tree import Entity, Relation
from ..relations import degree
from ..scenes.canonical import CanonicalScene
from ..scenes.pairs import Pairs
from .names import Names
from .weights import ScoringWeights

# (relation, anchor's name, pairs, target rows, anchor rows) -> how far the relation holds for each pair, from 0 to 1.
RelationScorer = Callable[[str, str, Pairs, np.ndarray, np.ndarray], np.ndarray]


def by_geometry(relation: str, anchor_name: str, pairs: Pairs, targets: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The relation scorer that needs no weights: the definitions in `relations`."""
    return degree(relation, pairs)


@dataclass
class ConstraintScore:
    """One thing that is said, checked for R candidates.

    Attributes:
        claim: the relation, or the attribute.
        truth: [R] from 0 to 1; None where it cannot be checked, as when the room has no such anchor.
        weight: [R] its factor in a candidate's score.
        anchors: for each candidate, the rows of the anchors that bear it out best.
        literal: whether it cannot be meant loosely, as a length or a room cannot.
        assumed: whether it rests on a guess at what was meant, so that it proves nothing false and settles no doubt.
        read_as: the ordering that was checked in place of a relation to a speaker who has no place.
    """

    claim: Relation | str
    truth: np.ndarray | None = None
    weight: np.ndarray | float = 1.0
    anchors: list[list[int]] = field(default_factory=list)
    literal: bool = False
    assumed: bool = False
    read_as: str | None = None


@dataclass(frozen=True)
class Pose:
    """The speaker's `position` [3] and line of sight [2], in the room's frame."""

    position: np.ndarray
    direction: np.ndarray | None


class Context(ABC):
    """One sentence's room.

    Attributes:
        view_direction: [2] in which things are looked at, where the sentence states a view.
        pose: the speaker's, as given or as stated.
    """

    def __init__(
        self, room: CanonicalScene, relation_scorer: RelationScorer, weights: ScoringWeights, names: Names
    ) -> None:
        self.room, self.relation_scorer, self.weights, self.names = room, relation_scorer, weights, names
        self.view_direction: np.ndarray | None = None
        self.pose: Pose | None = None
        if room.viewer_position is not None:
            self.pose = Pose(np.append(room.viewer_position, room.viewer_height), room.viewer_direction)

    @abstractmethod
    def resolve(self, entity: Entity) -> np.ndarray | None:
        """[N] how well each object fits an anchor's whole phrase."""

    def normalized(self, truth: np.ndarray, membership: np.ndarray, floor: float) -> np.ndarray:
        """Normalise by the best score in the class, then apply a floor."""
        best = (truth * membership).max() + self.weights.best_fit_margin
        return floor + (1 - floor) * (truth / best).clip(max=1)


def top_rows(weights: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` greatest weights, and any that tie with the last, so that order never decides."""
    bar = np.sort(weights)[-min(count, len(weights))]
    rows = np.flatnonzero((weights >= bar) & (weights > 0))
    return rows[np.argsort(-weights[rows], kind="stable")]


def rows_above(weights: np.ndarray, bar: float) -> np.ndarray:
    """The rows whose weight is above `bar`, the greatest first."""
    return top_rows(weights * (weights > bar), len(weights))

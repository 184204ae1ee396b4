"""Choose the candidates for a sentence's target, and gather the evidence on them."""

from dataclasses import dataclass

import numpy as np

from ..colors import COLOR_WORDS
from ..lexicon import UNNAMED
from ..parsing.tree import NOT, Entity, Relation
from ..relations import SIZES
from .evidence import Examiner, Finding, rows_above, top_rows
from .guesses import SETTINGS

NAME_DOUBT = 0.01
# The weight of an object that has the size of the target's kind, but another label.
MISLABELLED = 0.04
# Below this weight, an object is no candidate unless a selector makes it one.
FAINT = 0.002
# The orderings that a box settles by itself.
OWN_ORDERINGS = (*SIZES, "highest", "lowest")


@dataclass
class Evidence:
    """All that the geometry says of the candidates `rows` [R]. `likelihood` [R] is the paper's geometric score.

    `group` [R] says how far each is of the target's kind, and `weighed` [R] is a weigher's likelihood.
    `by_looks` marks a target that has no name, and is told by its colour or by its size alone.
    `guessed` marks a room whose names are a model's.
    """

    rows: np.ndarray
    named: np.ndarray
    group: np.ndarray
    name_fits: np.ndarray
    findings: list[Finding]
    by_looks: bool = False
    guessed: bool = False
    weighed: np.ndarray | None = None

    @property
    def has_relation(self) -> bool:
        """Whether any relation could be checked."""
        return any(isinstance(finding.claim, Relation) and finding.truth is not None for finding in self.findings)

    @property
    def support(self) -> np.ndarray:
        return np.prod(
            [np.ones(len(self.rows)), *(finding.weight * np.ones(len(self.rows)) for finding in self.findings)], axis=0
        )

    @property
    def likelihood(self) -> np.ndarray:
        if self.guessed:
            return (self.named + SETTINGS.doubt) * self.support**SETTINGS.support_power
        return (self.named + NAME_DOUBT) * self.support if self.weighed is None else self.weighed


def is_plain(target: Entity) -> bool:
    """Whether all that is said can be measured, with no name to match: "the red thing", "the tallest object"."""
    colors = all(word.removeprefix(NOT) in COLOR_WORDS for word in target.attributes)
    sizes = all(relation.type in OWN_ORDERINGS and not relation.anchors for relation in target.relations)
    return target.name in UNNAMED and colors and sizes and bool(target.attributes or target.relations)


def gather(examiner: Examiner, target: Entity, chances: np.ndarray, rivals: np.ndarray | None = None) -> Evidence:
    """Check the selector's first candidates, and every object that bears the target's name.

    With `rivals` [N], from 0 to 1, the likeliest by those weights or by a loose fit to the name are checked too.
    """
    name_fits = examiner.names.fits(target.name)
    named = examiner.names.named(target.name, target.plural)
    sized = examiner.names.size_fits(target.name)
    favoured, guesses = chances / chances.max(), examiner.names.guesses
    colored = any(word in COLOR_WORDS for word in target.attributes) and not np.isnan(examiner.layout.colors).all()
    plain = is_plain(target)
    by_looks = plain or (target.name in UNNAMED and colored)
    if named is None:
        named = np.where(np.isnan(name_fits), 1.0, 0.3) * (0.05 + 0.95 * sized)
        named = named * guesses.priors
        group = named * favoured**0.3
    elif guesses.mostly:
        group = named**SETTINGS.group_power
    else:
        named = np.maximum(named, np.where(np.isnan(name_fits), 2, 1) * MISLABELLED * sized * guesses.priors)
        group = named if target.name not in UNNAMED or plain else named * favoured**0.3
    rows = np.union1d(top_rows(chances, examiner.num_candidates), rows_above(group, 0.05 * group.max()))
    if rivals is not None:
        hopes = np.maximum(named, rivals)
        rows = np.union1d(rows, top_rows(hopes * (hopes > FAINT), 2 * examiner.num_candidates))
    group = (group + 1e-6) / (group.max() + 1e-6)
    examiner.look(group * (group > 0.3))
    findings = examiner.examine(target, rows, group[rows], top=True)
    return Evidence(rows, named[rows], group[rows], name_fits, findings, by_looks, guesses.mostly)

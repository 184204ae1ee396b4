"""Choose the candidates for a sentence's target, and gather the evidence on them."""

from dataclasses import dataclass

import numpy as np

from ..lexicon import UNNAMED
from ..parsing.tree import Entity, Relation
from .evidence import MAX_GROUP, Examiner, Finding, top_rows

NAME_DOUBT = 0.01
# The weight of an object that has the size of the target's kind, but another label.
MISLABELLED = 0.04
# Below this weight, an object is no candidate unless a selector makes it one.
FAINT = 0.002


@dataclass
class Evidence:
    """All that the geometry says of the candidates `rows` [R]. `likelihood` [R] is the paper's geometric score.

    `group` [R] says how far each is of the target's kind, and `weighed` [R] is a weigher's likelihood.
    """

    rows: np.ndarray
    named: np.ndarray
    group: np.ndarray
    name_fits: np.ndarray
    findings: list[Finding]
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
        return (self.named + NAME_DOUBT) * self.support if self.weighed is None else self.weighed


def gather(examiner: Examiner, target: Entity, chances: np.ndarray, rivals: np.ndarray | None = None) -> Evidence:
    """Check the selector's first candidates, and every object that bears the target's name.

    With `rivals` [N], from 0 to 1, the likeliest by those weights or by a loose fit to the name are checked too.
    """
    name_fits = examiner.names.fits(target.name)
    named = examiner.names.named(target.name, target.plural)
    sized = examiner.names.size_fits(target.name)
    favoured = chances / chances.max()
    if named is None:
        named = np.where(np.isnan(name_fits), 1.0, 0.3) * (0.05 + 0.95 * sized)
        group = named * favoured**0.3
    else:
        named = np.maximum(named, np.where(np.isnan(name_fits), 2, 1) * MISLABELLED * sized)
        group = named if target.name not in UNNAMED else named * favoured**0.3
    rows = np.union1d(
        top_rows(chances, examiner.num_candidates),
        top_rows(group * (group > 0.05 * group.max()) * (1 + favoured), MAX_GROUP),
    )
    if rivals is not None:
        hopes = np.maximum(named, rivals)
        rows = np.union1d(rows, top_rows(hopes * (hopes > FAINT), 2 * examiner.num_candidates))
    group = (group + 1e-6) / (group.max() + 1e-6)
    examiner.look(group * (group > 0.3))
    return Evidence(rows, named[rows], group[rows], name_fits, examiner.examine(target, rows, group[rows], top=True))

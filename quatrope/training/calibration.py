"""Fit the verifier's weights and thresholds to a selector, on rows that it has not trained on."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.special import softmax

from ..answers import scores_by_row
from ..language.tree import Parse
from ..metrics.evaluation import Row
from ..modeling_gverifier import GVerifierModel
from ..pipelines import GroundingPipeline, pipeline
from ..scenes.canonical import CanonicalScene
from ..utils.errors import InputError
from ..verify.scores import SelectorScores
from .recipe import Recipe

LEAST_ROWS = 200
TEMPERATURES = [step / 20 for step in range(4, 61)]
# Added to the right answer's probability, so that a few wrong labels cannot rule a log loss.
LOSS_FLOOR = 0.01
STEP, LEAST_GAIN = 1.4, 0.001


@dataclass
class Case:
    """A sentence with the selector's `scores`, and how right each object [N] would be, from 0 to 1."""

    room: CanonicalScene
    text: str
    parse: Parse
    scores: SelectorScores
    right: np.ndarray
    anchor_scores: np.ndarray | None = None


Objective = Callable[[Sequence[Case], Sequence[dict[str, Any]]], float]


def make_cases(pipe: GroundingPipeline, rows: Sequence[Row]) -> list[Case]:
    """The rows, selected and parsed once, so that they can be verified many times."""
    inputs = [{"scene": scene, "text": query.text, "viewpoint": query.viewpoint} for scene, query in rows]
    return [
        Case(
            each["room"],
            query.text,
            each["parse"],
            SelectorScores.from_logits(each["logits"]),
            np.array([float(item.id in (query.target_ids or ())) for item in scene.objects]),
            each["anchors"],
        )
        for (scene, query), each in zip(rows, pipe.select(inputs), strict=True)
    ]


def log_score(cases: Sequence[Case], answers: Sequence[dict[str, Any]]) -> float:
    """The mean log probability of the right objects, or of refusing rightly where there are none."""
    probs = [
        scores_by_row(case.room.scene, answer) @ case.right if case.right.any() else float(not answer["object_ids"])
        for case, answer in zip(cases, answers, strict=True)
    ]
    return float(np.log(np.add(probs, LOSS_FLOOR)).mean())


def honesty(cases: Sequence[Case], answers: Sequence[dict[str, Any]]) -> float:
    """How near the top score is, on average, to the accuracy. The floored log loss leans to being too sure."""
    tops = [(scores_by_row(case.room.scene, answer), case.right) for case, answer in zip(cases, answers, strict=True)]
    return -abs(float(np.mean([scores.max() - right[scores.argmax()] for scores, right in tops if right.any()])))


def top_score_likelihood(cases: Sequence[Case], answers: Sequence[dict[str, Any]]) -> float:
    """How well the top score tells whether the top candidate is right."""
    tops = [(scores_by_row(case.room.scene, answer), case.right) for case, answer in zip(cases, answers, strict=True)]
    return float(
        np.mean([np.log(scores.max() if right[scores.argmax()] else 1.001 - scores.max()) for scores, right in tops])
    )


def answers_to(verifier: GVerifierModel, cases: Sequence[Case]) -> list[dict[str, Any]]:
    return [
        verifier.check(
            case.room, case.text, case.parse, case.scores, anchor_scores=case.anchor_scores, own_selector=True
        )
        for case in cases
    ]


def fit_weights(
    verifier: GVerifierModel,
    cases: Sequence[Case],
    names: Sequence[str],
    objective: Objective = log_score,
    step: float = STEP,
) -> dict[str, float]:
    """Scale each setting in turn, up or else down, while the objective gains. The verifier keeps the values.

    Args:
        names: "alpha", "score_temperature", or "scoring.NAME" or "guessed_scoring.NAME" for a weight.
        step: the factor of one step. Alpha is scaled as odds.

    Returns:
        The fitted value of each name.
    """
    config, fitted = verifier.config, {}
    best = objective(cases, answers_to(verifier, cases))
    for name in names:
        table, _, key = name.rpartition(".")
        values: Any = vars(config).get(table, {}) if table else vars(config)
        start = values.get(key, config.scoring.get(key)) if table in ("", "scoring", "guessed_scoring") else None
        if not isinstance(start, int | float):
            raise InputError(f"{name} is not a number of the verifier's config")
        kept = start
        for factor in (step, 1 / step):
            while True:
                values[key] = round(kept * factor / (1 + (kept * factor - kept) * (key == "alpha")), 4)
                if (score := objective(cases, answers_to(verifier, cases))) < best + LEAST_GAIN:
                    break
                best, kept = score, values[key]
            if kept != start:
                break
        values[key] = fitted[name] = kept
    return fitted


def _selector_temperature(cases: Sequence[Case]) -> float:
    def score(temperature: float) -> float:
        return float(
            np.mean([np.log(softmax(case.scores.order / temperature) @ case.right + LOSS_FLOOR) for case in cases])
        )

    return max(TEMPERATURES, key=score)


def calibrate(pipe: GroundingPipeline, rows: Sequence[Row], names: Sequence[str] = ("alpha",)) -> dict[str, Any]:
    """Fit the selector's temperature, the settings `names`, and then the verifier's temperature, in place.

    Returns:
        The values. With fewer than `LEAST_ROWS` rows that have at most one target, nothing is changed.
    """
    rows = [(scene, query) for scene, query in rows if query.target_ids is not None and len(query.target_ids) < 2]
    if len(rows) < LEAST_ROWS:
        return {}
    pipe.model.config.score_temperature = 1.0
    cases = make_cases(pipe, rows)
    pipe.model.config.score_temperature = temperature = _selector_temperature(cases)
    for case in cases:
        case.scores = SelectorScores.from_logits(case.scores.order / temperature)
    pipe.verifier = copy.deepcopy(pipe.verifier)  # the bundled one is shared
    fitted = fit_weights(pipe.verifier, cases, names)
    fitted |= fit_weights(pipe.verifier, cases, ["score_temperature"], honesty, STEP**0.25)
    return {"rows": len(rows), "selector_temperature": temperature} | fitted


def calibrate_for(recipe: Recipe, folder: Path, held_out: Sequence[Row]) -> None:
    """Calibrate the model that a run has written, on a sample of its held-out rows."""
    rows = Random(0).sample(held_out, min(len(held_out), recipe.calibration_rows))
    if len(rows) >= LEAST_ROWS and (settings := calibrate(pipe := pipeline(folder), rows, recipe.calibrate)):
        pipe.save_pretrained(folder)
        print(f"calibrated: {settings}")

"""Fit α and the two temperatures to a selector, on rows that it has not trained on."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.special import softmax

from ..answers import scores_by_row
from ..metrics.evaluation import Row, run
from ..pipelines import pipeline
from ..scenes.canonical import CanonicalScene
from ..verify.candidates import Evidence
from ..verify.decision import fuse
from ..verify.verification import constraint_scorer, score_candidates
from .recipe import Recipe

LEAST_ROWS = 200
ALPHAS = [step / 10 for step in range(10)]
TEMPERATURES = [step / 20 for step in range(4, 61)]


def _fit(scores: Sequence[np.ndarray], targets: Sequence[int]) -> tuple[float, float]:
    """The lowest log loss, and the temperature that gives it. A floor keeps a few wrong labels from ruling it."""

    def loss(temperature: float) -> float:
        probs = [softmax(each / temperature)[target] for each, target in zip(scores, targets, strict=True)]
        return float(-np.log(np.add(probs, 0.01)).mean())

    return min((loss(temperature), temperature) for temperature in TEMPERATURES)


def _honest_temperature(scores: Sequence[np.ndarray], targets: Sequence[int]) -> float:
    """The one at which the top score is, on average, the accuracy. The floored log loss leans to being too sure."""
    accuracy = np.mean([each.argmax() == target for each, target in zip(scores, targets, strict=True)])
    return min(TEMPERATURES, key=lambda each: abs(np.mean([softmax(row / each).max() for row in scores]) - accuracy))


def calibrate(folder: Path, rows: Sequence[Row]) -> dict[str, Any]:
    """Write the settings into the model's folder, with a `verifier/` of its own, and return them.

    Rows with one target count. With fewer than `LEAST_ROWS` that can be parsed, nothing is changed.
    """
    rows = [(scene, query) for scene, query in rows if len(query.target_ids or ()) == 1]
    if len(rows) < LEAST_ROWS:
        return {}
    pipe, targets = pipeline(folder), [scene.row((query.target_ids or ())[0]) for scene, query in rows]
    pipe.model.config.score_temperature = 1.0
    logits = [
        np.log(scores_by_row(scene, answer) + 1e-30) for (scene, _), answer in run(pipe, rows, len(rows), verify=False)
    ]
    selector = _fit(logits, targets)[1]

    checked: list[tuple[np.ndarray, Evidence, int]] = []
    for (scene, query), each, target in zip(rows, logits, targets, strict=True):
        room, parse, probs = CanonicalScene(scene, query.viewpoint), pipe.parser(query.text), softmax(each / selector)
        if parse.target:
            evidence = score_candidates(
                pipe.verifier, constraint_scorer(pipe.verifier, room, parse), query.text, parse.target, probs
            )
            checked.append((probs, evidence, target))
    if len(checked) < LEAST_ROWS:
        return {}
    targets = [target for *_, target in checked]
    fused = {alpha: [fuse(probs, evidence, alpha) for probs, evidence, _ in checked] for alpha in ALPHAS}
    alpha = min(ALPHAS, key=lambda each: _fit(fused[each], targets))
    settings: dict[str, Any] = {"alpha": alpha, "score_temperature": _honest_temperature(fused[alpha], targets)}

    config = json.loads((folder / "config.json").read_text(encoding="utf-8")) | {"score_temperature": selector}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    verifier = copy.deepcopy(pipe.verifier)  # the bundled one is shared
    verifier.config.update(settings)
    verifier.save_pretrained(folder / "verifier")
    return {"rows": len(rows), "selector_temperature": selector} | settings


def calibrate_for(recipe: Recipe, folder: Path, held_out: Sequence[Row]) -> None:
    """Calibrate the model that a run has written, on a sample of its held-out rows."""
    if settings := calibrate(folder, Random(0).sample(held_out, min(len(held_out), recipe.calibration_rows))):
        print(f"calibrated: {settings}")

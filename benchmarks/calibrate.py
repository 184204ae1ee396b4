"""Choose α and the temperatures on the tuning rooms, which the model must not have trained on. `--write` saves them."""

import json
from pathlib import Path

import numpy as np
from common import in_scene_order, inputs, load, options, report

import quatrope
from quatrope.answers import softmax
from quatrope.scenes.layout import Layout
from quatrope.verification.evidence import Examiner
from quatrope.verification.verdict import fuse, gather

TEMPERATURES = np.arange(0.3, 3, 0.05).round(2)


def best_temperature(scores: list[np.ndarray], targets: list[int]) -> float:
    def loss(temperature: float) -> float:
        return -np.mean(
            [np.log(softmax(each / temperature)[target] + 1e-3) for each, target in zip(scores, targets, strict=True)]
        )

    return float(min(TEMPERATURES, key=loss))


def main() -> None:
    given = options(__doc__, write={"type": Path, "metavar": "MODEL_FOLDER"})
    pipe, rows = quatrope.pipeline(given.model), load(given.data, "nr3d_train", "scenes_train", given.rows, tuning=True)
    targets = [scene.row(query.target_ids[0]) for scene, query in rows]
    pipe.model.config.score_temperature = 1.0
    logits = [
        np.log(in_scene_order(scene, answer) + 1e-30)
        for (scene, _), answer in zip(rows, pipe(inputs(rows), verify=False), strict=True)
    ]
    selector = best_temperature(logits, targets)
    checked = []
    for (scene, query), each in zip(rows, logits, strict=True):
        layout, parse, chances = Layout(scene), pipe.parser(query.text), softmax(each / selector)
        examiner = Examiner(layout, pipe.verifier.judge(layout), pipe.verifier.config.num_candidates, parse.view)
        evidence = parse.target and gather(examiner, parse.target, chances)
        checked.append((chances, evidence if evidence and evidence.has_relation else None))

    def fused(alpha: float) -> list[np.ndarray]:
        return [fuse(chances, evidence, alpha) if evidence else chances for chances, evidence in checked]

    accuracies = {
        step / 10: np.mean([each.argmax() == target for each, target in zip(fused(step / 10), targets, strict=True)])
        for step in range(10)
    }
    alpha = max(accuracies, key=accuracies.__getitem__)
    verified = [row for row, (_, evidence) in enumerate(checked) if evidence]
    scores = fused(alpha)
    settings = {
        "alpha": alpha,
        "score_temperature": best_temperature([scores[row] for row in verified], [targets[row] for row in verified]),
    }
    report("accuracy by alpha", rows=len(rows), **{str(key): value for key, value in accuracies.items()})
    report("chosen", selector_temperature=selector, **settings)
    if given.write:
        config = given.write / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"score_temperature": selector}, indent=2) + "\n")
        pipe.verifier.config.update(settings)
        pipe.verifier.save_pretrained(given.write / "verifier")


if __name__ == "__main__":
    main()

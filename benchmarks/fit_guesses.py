"""Fit `GuessSettings` on the train clouds' sentences, one setting at a time, and print the values to write there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from common import inputs, load, options, report
from fit_proposer import train_clouds

from quatrope import Scene, pipeline, scene_from_points
from quatrope.answers import scores_by_row
from quatrope.language.tree import Parse
from quatrope.metrics.scores import THRESHOLDS, Tally
from quatrope.pipelines import GroundingPipeline
from quatrope.scenes.boxes import aligned_size, iou
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.formats.scans import read_scan
from quatrope.verify.guesses import SETTINGS
from quatrope.verify.scores import SelectorScores

RANKING = "name_power score_power support_power selector_share group_power broader alike attribute_scale".split()
LEAST_GAIN = {"ranking": 0.002, "honesty": 0.0003}
GOALS = dict.fromkeys(RANKING, "ranking") | {"temperature": "honesty", "miss_power": "honesty"}


class Case(NamedTuple):
    """`logits` [N] are the selector's, and `overlaps` [N] each object's IoU with the target."""

    layout: CanonicalScene
    text: str
    parse: Parse
    logits: np.ndarray
    overlaps: np.ndarray


def make_cases(pipe: GroundingPipeline, rows: Sequence, scenes: dict[str, Scene]) -> list[Case]:
    layouts, cases = {name: CanonicalScene(scene) for name, scene in scenes.items()}, []
    answers = pipe(inputs((scenes[query.scene_id], query) for _, query in rows), verify=False)
    for (truth, query), answer in zip(rows, answers, strict=True):
        scene, target = scenes[query.scene_id], truth.objects[truth.row(query.target_ids[0])]
        boxes = [
            (*scene.frame.points_to_file(item.center), *aligned_size(item.size, item.yaw or 0))
            for item in scene.objects
        ]
        logits, overlaps = (
            np.log(scores_by_row(scene, answer) + 1e-12) - 1,
            iou([(*target.center, *target.size)], boxes)[0],
        )
        cases.append(Case(layouts[query.scene_id], query.text, pipe.parser(query.text), logits, overlaps))
    return cases


def measure(pipe: GroundingPipeline, cases: Sequence[Case]) -> dict[str, float]:
    """`ranking` is the mean log score of the right boxes. `honesty` is the top score's log likelihood."""
    tally, ranking, honesty = Tally(), 0.0, 0.0
    for case in cases:
        answer = pipe.verifier.check(
            case.layout, case.text, case.parse, SelectorScores.from_logits(case.logits), always=True
        )
        scores = scores_by_row(case.layout.scene, answer)
        hits = {f"acc@{bar}": float(case.overlaps[scores.argmax()] >= bar) for bar in THRESHOLDS}
        tally.add(hits | {"confidence": scores.max(), "refused": float(not answer["object_ids"])})
        # Among the candidates, so that the share for a missed object does not count.
        among = (scores - scores.min()) / max((scores - scores.min()).sum(), 1e-9)
        ranking += np.mean([np.log(among @ (case.overlaps >= bar) + 0.02) for bar in THRESHOLDS]) / len(cases)
        honesty += np.log(scores.max() if hits["acc@0.25"] else 1.001 - scores.max()) / len(cases)
    return tally.result() | {"ranking": ranking, "honesty": honesty}


def search(pipe: GroundingPipeline, cases: Sequence[Case], goals: Mapping[str, str] = GOALS) -> None:
    best = measure(pipe, cases)
    report("at the start", **best)
    for name, goal in goals.items():
        step = 1.08 if name == "temperature" else 1.3 if name.endswith("power") else 2
        for factor in (step, 1 / step):
            start = getattr(SETTINGS, name)
            while True:
                kept = getattr(SETTINGS, name)
                setattr(SETTINGS, name, kept * factor)
                result = measure(pipe, cases)
                if result[goal] < best[goal] + LEAST_GAIN[goal]:
                    setattr(SETTINGS, name, kept)
                    break
                best = result
            if kept != start:
                break
        report(name, value=float(kept), **best)


def main() -> None:
    given, scenes = options(__doc__), {}
    for name, path in train_clouds(given.data).items():
        scan = read_scan(path)
        scenes[name] = scene_from_points(scan.points, colors=scan.colors)
    sources = (load(given.data, name, "scenes_train") for name in ("scanrefer_train_full", "nr3d_train"))
    pipe = pipeline(given.model)
    search(pipe, make_cases(pipe, [row for rows in sources for row in rows if row[1].scene_id in scenes], scenes))


if __name__ == "__main__":
    main()

"""Fit the verifier's weights for guessed names on the train clouds' sentences, and print them."""

import numpy as np
from common import load, options, report
from fit_proposer import train_clouds

from quatrope import pipeline, scene_from_points
from quatrope.metrics.scores import THRESHOLDS
from quatrope.scenes.boxes import aligned_size, iou
from quatrope.scenes.formats.scans import read_scan
from quatrope.training.calibration import fit_weights, log_score, make_cases, top_score_likelihood

RANKING = "guess_power score_power constraint_power trust broader_guess alike_guess attribute_scale".split()


def main() -> None:
    given, scenes = options(__doc__), {}
    for name, path in train_clouds(given.data).items():
        scan = read_scan(path)
        scenes[name] = scene_from_points(scan.points, colors=scan.colors)
    sources = (load(given.data, name, "scenes_train") for name in ("scanrefer_train_full", "nr3d_train"))
    rows, pipe = [row for rows in sources for row in rows if row[1].scene_id in scenes], pipeline(given.model)
    cases = make_cases(pipe, [(scenes[query.scene_id], query) for _, query in rows])
    for case, (truth, query) in zip(cases, rows, strict=True):
        scene, target = case.room.scene, truth.objects[truth.row(query.target_ids[0])]
        boxes = [
            (*scene.frame.points_to_file(item.center), *aligned_size(item.size, item.yaw or 0))
            for item in scene.objects
        ]
        case.right = np.mean([iou([(*target.center, *target.size)], boxes)[0] >= bar for bar in THRESHOLDS], axis=0)
    found = [case for case in cases if case.right.any()]
    for names, objective, among in (
        (RANKING, log_score, found),
        (["temperature", "miss_power"], top_score_likelihood, cases),
    ):
        report(
            "fitted", **fit_weights(pipe.verifier, among, [f"guessed_scoring.{name}" for name in names], objective, 1.2)
        )


if __name__ == "__main__":
    main()

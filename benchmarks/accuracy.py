"""The selector alone and the whole pipeline on each benchmark; with --blind, the verifier without our selector."""

import numpy as np
from common import accuracy, inputs, load, options, report
from scipy.special import softmax

import quatrope
from quatrope import Scene
from quatrope.language.names import match, mentions
from quatrope.metrics.evaluation import reference
from quatrope.metrics.scores import grounding, reranking
from quatrope.scenes.catalog import normalize

BENCHMARKS = {
    "nr3d": ("nr3d_dev", "scenes_dev"),
    "sr3d": ("sr3d_dev", "scenes_dev"),
    "nr3d-predicted": ("nr3d_dev", "scenes_dev_predicted_labels"),
    "scanrefer-detected": ("scanrefer_dev", "scenes_dev_detected"),
    "asr": ("asr", "scenes_asr"),
}


def description_logits(scene: Scene, text: str) -> np.ndarray:
    """A selector that sees no positions: it favours the labels that the sentence names, and the first name most."""
    labels = [normalize(item.label or "") for item in scene.objects]
    names = [name for name, _ in mentions(text.lower(), labels)]
    fits = [
        max((match(name, label) * (6 if place == 0 else 4) for place, name in enumerate(names)), default=0)
        for label in labels
    ]
    return np.array(fits) - 3


def main() -> None:
    given = options(__doc__, only={"nargs": "+", "default": list(BENCHMARKS)}, blind={"action": "store_true"})
    pipe, true_scenes = quatrope.pipeline(given.model), quatrope.read_scenes(given.data / "scenes_dev.jsonl")
    for name in given.only:
        rows = load(given.data, *BENCHMARKS[name], given.rows)
        if given.blind:
            for form, scale in (("logits", lambda logits: logits), ("probabilities", softmax)):
                answers = (
                    quatrope.rerank(scene, query.text, scale(description_logits(scene, query.text)))
                    for scene, query in rows
                )
                report(f"{name}, blind selector, {form}", rows=len(rows), accuracy=accuracy(answers, rows))
            continue
        detected = name.endswith("detected")
        references = [
            reference(true_scenes[query.scene_id] if detected else scene, query, not detected) for scene, query in rows
        ]
        # The selector reads every object here. The pipeline itself skips it, or shows it a few.
        chosen = list(pipe.select(inputs(rows)))
        selected = [pipe.postprocess(each | {"parse": None}) for each in chosen]
        unskipped, verified = [pipe.postprocess(each) for each in chosen], pipe(inputs(rows))
        flat = [pipe.postprocess(each | {"logits": np.zeros(len(each["room"])), "anchors": None}) for each in chosen]
        stages = {"selector": selected, "pipeline": verified, "nothing skipped": unskipped, "flat scores": flat}
        for stage, answers in stages.items():
            figures = grounding(answers, references)
            if viewed := [row for row, (_, query) in enumerate(rows) if query.extra.get("view_dep")]:
                figures["view_dependent"] = accuracy([answers[row] for row in viewed], [rows[row] for row in viewed])
                figures["view_dependent_rows"] = len(viewed)
            report(
                f"{name}, {stage}",
                **{key: value for key, value in figures.items() if not key.startswith(("f1", "unique", "multiple"))},
            )
        if not detected:
            change = reranking(verified, references, selected)
            report(
                f"{name}, re-ranking",
                **{key: change[key] for key in ("mended", "kept", "mrr", "baseline_mrr") if key in change},
            )


if __name__ == "__main__":
    main()

"""Exact match of `ask`: on generated spatial questions, and on those of SQA3D and ScanQA that are about dev rooms."""

from common import inputs, options, report

import quatrope
from quatrope.answers import in_words
from quatrope.hub_datasets.synthetic.questions import SPATIAL_KINDS, questions
from quatrope.metrics.evaluation import evaluate
from quatrope.metrics.scores import exact_match

PUBLISHED = {"SQA3D test": "v1_balanced_questions_test_scannetv2.json", "ScanQA val": "ScanQA_v1.0_val.json"}


def main() -> None:
    given = options(__doc__, rows=600, alone={"action": "store_true", "help": "a generative model's own replies"})
    pipe = quatrope.pipeline(given.model, verify=not given.alone)
    rows = [row for seed in range(given.rows) for row in questions(f"test {seed}", 2, spatial_only=True)][: given.rows]
    replies = pipe(inputs(rows), reply=True)
    for kind in (None, *SPATIAL_KINDS):
        pairs = [
            (reply, in_words(query.extra["answers"][0], scene))
            for reply, (scene, query) in zip(replies, rows, strict=True)
            if kind in (None, query.extra["relation"])
        ]
        report(kind or "all", **exact_match(*zip(*pairs, strict=True)))
    scenes = quatrope.read_scenes(given.data / "scenes_dev.jsonl")
    for name, file in PUBLISHED.items():
        queries = quatrope.read_queries(given.data / "native" / file)
        rows = [(scenes[query.scene_id], query) for query in queries if query.scene_id in scenes]
        figures = evaluate(pipe, rows, len(rows), replies=True)
        report(name, **{key: value for key, value in figures.items() if key != "breakdowns"})


if __name__ == "__main__":
    main()

"""Exact match of `ask`: on generated questions in held-out wording, and on SQA3D's and ScanQA's about dev rooms."""

from common import inputs, options, report

import quatrope
from quatrope.answers import in_words
from quatrope.hub_datasets.synthetic.questions import SPATIAL_KINDS, questions, templates
from quatrope.metrics.evaluation import evaluate
from quatrope.metrics.scores import exact_match

PUBLISHED = {"SQA3D test": "v1_balanced_questions_test_scannetv2.json", "ScanQA val": "ScanQA_v1.0_val.json"}
# Many replies are as good as the one that the generator writes for these.
OPEN_KINDS = ("where", "describe")


def main() -> None:
    given = options(__doc__, rows=1000, alone={"action": "store_true", "help": "the model's own replies"})
    pipe = quatrope.pipeline(given.model, verify=not given.alone)
    others = tuple(kind for kind in templates(held_out=True) if kind not in (*SPATIAL_KINDS, *OPEN_KINDS))
    for title, kinds in (("spatial", SPATIAL_KINDS), ("other", others)):
        rows = [row for seed in range(given.rows) for row in questions(f"test {seed}", 2, kinds, True)][: given.rows]
        replies = pipe(inputs(rows), reply=True, show_ids=False)
        for kind in (None, *kinds):
            pairs = [
                (reply, in_words(query.extra["answers"][0], scene, show_ids=False))
                for reply, (scene, query) in zip(replies, rows, strict=True)
                if kind in (None, query.extra["relation"])
            ]
            if pairs:
                report(kind or title, **exact_match(*zip(*pairs, strict=True)))
    scenes = quatrope.read_scenes(given.data / "scenes_dev.jsonl")
    for name, file in PUBLISHED.items():
        queries = quatrope.read_queries(given.data / "native" / file)
        rows = [(scenes[query.scene_id], query) for query in queries if query.scene_id in scenes]
        figures = evaluate(pipe, rows, len(rows), replies=True)
        report(name, **{key: value for key, value in figures.items() if key != "breakdowns"})


if __name__ == "__main__":
    main()

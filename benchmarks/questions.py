"""A generative model's exact match on generated spatial questions, in rooms that no training sees."""

from common import inputs, options, report

import quatrope
from quatrope.answers import in_words
from quatrope.hub_datasets.synthetic.questions import SPATIAL_KINDS, questions
from quatrope.metrics.scores import exact_match


def main() -> None:
    given = options(__doc__, rows=600)
    rows = [row for seed in range(given.rows) for row in questions(f"test {seed}", 2, spatial_only=True)][: given.rows]
    replies = quatrope.pipeline(given.model)(inputs(rows), reply=True)
    for kind in (None, *SPATIAL_KINDS):
        pairs = [
            (reply, in_words(query.extra["answers"][0], scene))
            for reply, (scene, query) in zip(replies, rows, strict=True)
            if kind in (None, query.extra["relation"])
        ]
        report(kind or "all", **exact_match(*zip(*pairs, strict=True)))


if __name__ == "__main__":
    main()

"""3D-SpAn from ScanRefer's train split: its yield, and how often an anchor is an object that is mentioned."""

import numpy as np
from common import load, options, report

import quatrope
from quatrope.hub_datasets.span import SpanBuilder


def main() -> None:
    given = options(__doc__, tuning={"action": "store_true"}, failures={"action": "store_true"})
    rows = load(given.data, "scanrefer_train_full", "scenes_train", given.rows, given.tuning)
    texts = [query.text for _, query in rows]
    parses = dict(zip(texts, quatrope.Parser.from_pretrained().parse_all(texts), strict=True))
    builder, among = SpanBuilder({scene.scene_id: scene for scene, _ in rows}, parses.__getitem__), []
    for _, query in rows:
        mentioned = {each for _, ids in query.extra["mentions"] for each in ids}
        for row in builder.rows(query, "scanrefer"):
            among.append(mentioned.issuperset(row["anchor_ids"]))
            if given.failures and not among[-1]:
                print(query.text, query.extra["mentions"], row)
    report("3D-SpAn", anchors_mentioned=np.mean(among), **builder.stages)


if __name__ == "__main__":
    main()

"""Spoken commands: the ids, the destination and the status must all be right. `--data` is a file of commands.

Its scenes lie beside it, in `NAME_scenes.jsonl` for `NAME.jsonl` or `NAME_dev.jsonl`.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from common import options, report

import quatrope
from quatrope import Query

CONFIDENT = 0.7


def is_right(answer: dict[str, Any], query: Query) -> bool:
    """The targets of an ambiguous command are all that fit it."""
    status = query.extra.get("status", "found")
    ids = answer["object_ids"] + (answer["alternatives"] if status == "ambiguous" else [])
    goal = (answer["destination"] or {}).get("object_ids", [])
    same_ids = set(ids) == set(query.target_ids) and set(goal) == set(query.extra.get("destination_ids", ()))
    return same_ids and answer["status"] == status


def main() -> None:
    given = options(__doc__, failures={"action": "store_true", "help": "print each wrong answer"})
    scenes = quatrope.read_scenes(given.data.with_name(f"{given.data.stem.removesuffix('_dev')}_scenes.jsonl"))
    pipe, by_kind, confident = quatrope.pipeline(given.model), defaultdict(list), []
    for query in quatrope.read_queries(given.data):
        asked = {"scene": scenes[query.scene_id], "viewpoint": query.viewpoint}
        previous = pipe(text=query.extra["previous_text"], **asked) if "previous_text" in query.extra else None
        answer = pipe(text=query.text, previous=previous, **asked)
        right, top = is_right(answer, query), answer["candidates"][0]
        by_kind[query.extra["kind"]].append(right)
        confident.append(not right and top["score"] > CONFIDENT)
        if given.failures and not right:
            found = {key: value for key, value in answer.items() if value and key not in ("candidates", "question")}
            found["relations"] = [(each["text"], round(each["score"] or 0, 2)) for each in answer["relations"]]
            print(f"{query.scene_id}: {query.text!r} means {query.target_ids}, {query.extra}")
            print(f"  {found} {top['score']:.2f}")
    report("by kind", **{kind: f"{sum(rights)}/{len(rights)}" for kind, rights in by_kind.items()})
    rights = [right for each in by_kind.values() for right in each]
    report("all", rows=len(rights), right=np.mean(rights), wrong_and_confident=np.mean(confident))


if __name__ == "__main__":
    main()

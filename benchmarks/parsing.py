"""The parser against known relations and model-labelled parses, and inverse querying against known anchors."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from common import load, options, report, timed

import quatrope
from quatrope.hub_datasets.span import find_anchors, scorer_for_target
from quatrope.hub_datasets.synthetic import generate
from quatrope.language.names import BROADER, WORD, match
from quatrope.language.tree import Parse
from quatrope.relations import TO_CORE
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.catalog import normalize
from quatrope.training.alfred import read_alfred

# Sr3D words "closest" also as "near", and "below" also as "under".
SR3D = {
    "closest": ("closest", "proximity"), "farthest": ("farthest",), "between": ("between",), "above": ("above",),
    "below": ("below", "under"), "supporting": ("supporting",), "supported-by": ("on",), "front": ("front_of",),
    "back": ("behind",), "left": ("left_of",), "right": ("right_of",),
}  # fmt: skip


def anchors_of(layout: CanonicalScene, parse: Parse, target: int) -> set[int]:
    relations = [each for each in parse.target.relations if each.anchors] if parse.target else []
    scorer = scorer_for_target(layout, parse, target)
    found = relations and find_anchors(scorer, target, relations[0])
    return set(found.rows) if found else set()


def their_anchors(node: dict[str, Any]) -> list[str]:
    anchors = [each for relation in node.get("relations") or () for each in relation.get("objects") or ()]
    return [name for each in anchors for name in (normalize(str(each.get("category"))), *their_anchors(each))]


def on_alfred(parse: Callable[[str], Parse], path: str) -> None:
    """A phrase is right if it has a word that names ALFRED's class. Rows where no word does cannot be scored."""
    held_out, things, goals = [each for each in read_alfred(path) if each.is_held_out], [], []
    for each in held_out:
        parsed = parse(each.text)
        goal = parsed.destination.anchors[0] if parsed.destination else None
        for rights, entity, places in ((things, parsed.target, each.thing), (goals, goal, each.destination)):
            if places:
                rights.append(bool(entity and set(WORD.findall(entity.said)) & {each.words[at] for at in places}))
    report("ALFRED, held out", rows=len(things), thing=np.mean(things), puts=len(goals), destination=np.mean(goals))


def main() -> None:
    given = options(__doc__, alfred={"help": "ALFRED's instructions, of which a tenth are held out"})
    uncached = quatrope.Parser.from_pretrained(given.model) if given.model else quatrope.parse
    parse = cache(uncached)
    if given.alfred:
        on_alfred(parse, given.alfred)
    rows, right = load(given.data, "sr3d_dev", count=given.rows), Counter()
    layouts = {name: CanonicalScene(scene) for name, scene in {scene.scene_id: scene for scene, _ in rows}.items()}
    for scene, query in rows:
        parsed = parse(query.text)
        types = [each.type for each in parsed.target.relations] if parsed.target else []
        right["relation"] += len(types) == 1 and types[0] in SR3D[query.extra["relation"]]
        right["anchor"] += anchors_of(layouts[scene.scene_id], parsed, scene.row(query.target_ids[0])) == set(
            map(scene.row, query.anchor_ids)
        )
    report("Sr3D dev", rows=len(rows), **{name: count / len(rows) for name, count in right.items()})

    found, by_label = [], []
    for sample in (each for seed in range(1200) for each in generate(f"anchors {seed}", 4, plural=0, held_out=True)):
        layout, anchors = CanonicalScene(sample.scene, sample.query.viewpoint), sample.query.anchor_ids
        anchored = [each for each in sample.description.parse.target.relations if each.anchors]
        twins = len(layout.groups[layout.labels[anchors[0]]]) if len(anchors) == 1 else 0
        if twins > 1 and len(anchored) == 1 and anchored[0].type in TO_CORE and not anchored[0].negated:
            found.append(anchors_of(layout, parse(sample.query.text), sample.query.target_ids[0]) == set(anchors))
            by_label.append(1 / twins)
    report("generated, anchor has twins", rows=len(found), inverse_querying=np.mean(found), by_label=np.mean(by_label))

    rows = load(given.data, "nr3d_dev_parses", count=given.rows)
    for rule, same in (("same words", lambda a, b: a == b), ("same kind", lambda a, b: match(a, b) >= BROADER)):
        counts = Counter()
        for _, query in rows:
            parsed, theirs = parse(query.text), query.extra["parse"]
            counts["target"] += bool(parsed.target) and same(parsed.target.name, normalize(str(theirs.get("category"))))
            entities = (
                [*list(parsed.target.walk())[1:], *(parsed.view.anchors if parsed.view else ())]
                if parsed.target
                else []
            )
            ours, wanted = {each.name for each in entities}, set(their_anchors(theirs))
            counts["shared"] += min(sum(any(same(a, b) for b in wanted) for a in ours), len(wanted))
            counts["named"] += len(ours) + len(wanted)
        report(
            f"Nr3D dev parses, {rule}",
            rows=len(rows),
            target=counts["target"] / len(rows),
            anchor_f1=2 * counts["shared"] / counts["named"],
        )
    report("speed", milliseconds_a_sentence=timed(lambda: [uncached(query.text) for _, query in rows[:100]])[0] * 10)


if __name__ == "__main__":
    main()

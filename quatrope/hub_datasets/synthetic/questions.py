"""What a generative model learns besides finding one object: finding none, answering questions, and captioning."""

from dataclasses import replace
from random import Random

import numpy as np

from ...answers import id_token
from ...language.names import ALIKE, catalog_match
from ...language.tree import Entity, Parse, Relation
from ...scenes import Query, Scene
from ...scenes.catalog import catalog, normalize, plural
from .descriptions import FALSE, TRUE, Describer
from .samples import furnished, generate
from .wording import choose, join, write

# Answered by the id of the one object that stands so to the anchor.
ASKED = {
    "on": "(on|on top of)", "under": "(under|beneath)", "above": "(above|over)", "supporting": "(holding|supporting)",
    "left_of": "(left of|to the left of)", "right_of": "(right of|to the right of)", "proximity": "(next to|beside)",
}  # fmt: skip
# The kinds of question that cannot be answered without the room's geometry.
SPATIAL_KINDS = ("nearer", "side", "near", "what")


def _question(describer: Describer, kind: str) -> tuple[str, str, list[int], list[int]] | None:
    """The question, its answer, and the rows of its subjects and its anchors."""
    rng, labels = describer.rng, describer.room.labels
    single = [row for row in describer.things if len(describer.group(row)) == 1]
    if len(single) < 3:
        return None
    first, second, anchor = rng.sample(single, 3)
    one, other, by = labels[first], labels[second], labels[anchor]
    distance = describer.pairs.distance[:, anchor]
    if kind == "nearer" and abs(distance[first] - distance[second]) > 0.7:
        far = rng.random() < 0.5
        text = (
            f"which is {'(farther|further) from' if far else '(closer|nearer) to'} the {by}, the {one} or the {other}?"
        )
        return (
            text,
            id_token(first if (distance[first] > distance[second]) == far else second),
            [first, second],
            [anchor],
        )
    if kind == "side":
        side = rng.choice(("left", "right"))
        if rows := [row for row in single if describer.degrees(f"{side}_of")[row, anchor] > TRUE]:
            first = rng.choice(rows)
            return f"is the {labels[first]} (to the|on the|) left or right of the {by}?", side, [first], [anchor]
    if kind == "near":
        near, degrees = rng.random() < 0.5, describer.degrees("proximity")[:, anchor]
        if rows := [
            row for row in single if row != anchor and (degrees[row] > TRUE if near else degrees[row] < FALSE / 2)
        ]:
            first = rng.choice(rows)
            return (
                f"is the {labels[first]} (next to|near|close to) the {by}?",
                "yes" if near else "no",
                [first],
                [anchor],
            )
    if kind == "what":
        relation = rng.choice(list(ASKED))
        degrees = describer.degrees(relation)[describer.things, anchor]
        rows = np.array(describer.things)[degrees > 0.7 * degrees.max()].tolist()
        if degrees.max() > TRUE and len(rows) == 1:
            return f"what (is|stands|can be found) {ASKED[relation]} the {by}?", id_token(rows[0]), rows, [anchor]
    if kind == "color":
        return f"what (color|colour) is the {one}?", describer.colors[first], [first], []
    if kind == "count":
        rows = describer.group(rng.choice(describer.things)).tolist()
        return f"how many {plural(labels[rows[0]])} (are there|are in the room)?", str(len(rows)), rows, []
    return None


def questions(seed: int | str, count: int, spatial_only: bool = False) -> list[tuple[Scene, Query]]:
    """Up to `count` questions about one room. Each has `answers`, and its kind as `relation`."""
    describer, viewpoint = furnished(seed)
    scene, rows = describer.room.scene, []
    for _ in range(count):
        kind = describer.rng.choice(SPATIAL_KINDS * 2 + (() if spatial_only else ("color", "count")))
        if asked := next(filter(None, (_question(describer, kind) for _ in range(8))), None):
            text, answer, subjects, anchors = asked
            extra = {"answers": [answer], "relation": kind}
            rows.append(
                (
                    scene,
                    Query(
                        scene.scene_id,
                        " ".join(choose(text, describer.rng).split()),
                        tuple(subjects),
                        tuple(anchors),
                        viewpoint,
                        extra,
                    ),
                )
            )
    return rows


def captions(seed: int | str, count: int) -> list[tuple[Scene, Query]]:
    """Requests to describe an object that has no twin, answered by its colour and its nearest neighbour."""
    describer, viewpoint = furnished(seed)
    scene, labels, rows = describer.room.scene, describer.room.labels, []
    single = [row for row in describer.things if len(describer.group(row)) == 1]
    for row in describer.rng.sample(single, min(count, len(single))) if len(describer.things) > 1 else ():
        neighbor = min(
            (other for other in describer.things if other != row),
            key=lambda other: describer.pairs.distance[row, other],
        )
        link = next(
            (name for name in ("on", "under", "above") if describer.degrees(name)[row, neighbor] > TRUE), "near"
        )
        answer = f"a {describer.colors[row]}{id_token(row)} {link} the{id_token(neighbor)}"
        text = choose(f"(describe|tell me about) the {labels[row]}", describer.rng)
        rows.append((scene, Query(scene.scene_id, text, (row,), (neighbor,), viewpoint, {"answers": [answer]})))
    return rows


def groundings(seed: int | str, count: int, relations: list[str] | None = None) -> list[tuple[Scene, Query]]:
    """Sentences with one target or several, and now and then one about a thing that the room does not have."""
    rows = []
    for sample in generate(seed, count, relations=relations, unnamed=0 if relations else 0.03, plural=0.05):
        query, rng = sample.query, Random(f"{seed} {sample.query.text}")
        absent = rng.choice(list(catalog().values())).label
        fits = (catalog_match(normalize(absent), normalize(item.label or "")) for item in sample.scene.objects)
        target = sample.description.parse.target
        if target and rng.random() < 0.04 and absent != "object" and max(fits) < ALIKE:
            wanted = Entity(
                absent, relations=[Relation(each.type, each.anchors) for each in target.relations if each.anchors][:1]
            )
            query = replace(query, text=join(write(Parse(wanted), rng)), target_ids=(), anchor_ids=())
        rows.append((sample.scene, query))
    return rows

"""How often the pipeline says that nothing fits, and how well it answers plurals."""

from dataclasses import replace
from random import Random

import numpy as np
from common import Row, inputs, load, options, report

import quatrope
from quatrope import Query, Scene
from quatrope.hub_datasets.synthetic import generate
from quatrope.hub_datasets.synthetic.samples import furnished
from quatrope.hub_datasets.synthetic.wording import join, write
from quatrope.language.names import BROADER, match
from quatrope.language.tree import Entity, Parse, Relation
from quatrope.metrics.scores import grounding
from quatrope.scenes.catalog import normalize
from quatrope.scenes.colors import COLORS

FALSIFIED = (
    "on",
    "under",
    "above",
    "below",
    "inside",
    "supporting",
    "proximity",
    "left_of",
    "right_of",
    "front_of",
    "behind",
)


def without_class(scene: Scene, query: Query) -> Row:
    label = normalize(scene.objects[scene.row(query.target_ids[0])].label)
    return replace(scene, objects=[item for item in scene.objects if normalize(item.label) != label]), query


def false_statement(seed: int, colour: bool) -> Row | None:
    """A colour that no object of a kind was painted, or a relation that plainly holds for none (degree under 0.1)."""
    describer, viewpoint = furnished(f"false {seed}")
    rng, labels = Random(seed), describer.room.labels
    if len(describer.things) < 2:
        return None
    target, anchor = (labels[row] for row in rng.sample(describer.things, 2))
    targets, anchors = (
        [row for row, label in enumerate(labels) if match(name, label) >= BROADER] for name in (target, anchor)
    )
    if colour:
        entity = Entity(
            target, [rng.choice([name for name in COLORS if name not in {describer.colors[row] for row in targets}])]
        )
    else:
        relation = rng.choice(FALSIFIED)
        if set(targets) & set(anchors) or describer.degrees(relation)[np.ix_(targets, anchors)].max() >= 0.1:
            return None
        entity = Entity(target, relations=[Relation(relation, [Entity(anchor)])])
    scene = describer.room.scene
    return scene, Query(scene.scene_id, join(write(Parse(entity), rng, held_out=not colour)), (), (), viewpoint)


def main() -> None:
    given = options(__doc__, rows=1000, tuning={"action": "store_true"})
    pipe = quatrope.pipeline(given.model)
    real = load(
        given.data,
        *(("nr3d_train", "scenes_train") if given.tuning else ("nr3d_dev", "scenes_dev")),
        given.rows,
        given.tuning,
    )
    seeds = range(10**6 * given.tuning, 10**6 * given.tuning + 400)
    cases = {
        "Nr3D, target present": real,
        "Nr3D, target's class removed": [without_class(*row) for row in real],
        "generated, false colour": list(filter(None, (false_statement(seed, True) for seed in seeds))),
        "generated, false relation": list(filter(None, (false_statement(seed, False) for seed in seeds))),
    }
    for name, rows in cases.items():
        report(name, rows=len(rows), refused=np.mean([not answer["object_ids"] for answer in pipe(inputs(rows))]))
    plurals = [
        (each.scene, each.query)
        for seed in seeds
        for each in generate(f"plural {seed}", 1, unnamed=0, plural=1, held_out=True)
    ]
    f1 = grounding(pipe(inputs(plurals)), [query.target_ids for _, query in plurals])["f1"]
    report("generated plurals, held-out wording", rows=len(plurals), f1=f1)


if __name__ == "__main__":
    main()

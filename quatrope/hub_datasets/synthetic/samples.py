"""A room with sentences about it."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from ...scenes.canonical import CanonicalScene
from ...scenes.colors import COLORS, color_fit
from ...scenes.queries import Query, Viewpoint
from ...scenes.scene import Scene
from .descriptions import Describer, Description
from .rooms import generate_room
from .wording import join, write


@dataclass
class Sample:
    scene: Scene
    query: Query
    description: Description


def furnished(
    seed: int | str, relations: list[str] | None = None, posed: bool = False
) -> tuple[Describer, Viewpoint | None]:
    """The room of this seed, ready to be described, and the viewpoint that one room in twelve is seen from.

    With `posed`, there is always a speaker, who stands anywhere and looks any way.
    """
    rng = Random(f"room {seed}")
    scene, colors = generate_room(rng, f"room-{seed}")
    viewpoint = None
    if posed or rng.random() < 1 / 12:
        x, y = (round(rng.uniform(-0.8, 0.8) * reach, 3) for reach in CanonicalScene(scene, settled=False).reach)
        facing = round(math.atan2(-y, -x) + rng.gauss(0, 3 if posed else 0.3), 3)
        viewpoint = Viewpoint((x, y, 1.6), facing if posed or rng.random() < 0.5 else None)
    return Describer(CanonicalScene(scene, viewpoint), colors, rng, relations), viewpoint


def given(scene: Scene, seed: int | str, relations: list[str] | None = None) -> Describer:
    """A labelled room, ready to be described."""
    room = CanonicalScene(scene)
    fits = np.nan_to_num([color_fit(name, room.colors) for name in COLORS])
    colors = [list(COLORS)[each.argmax()] if each.any() else "" for each in fits.T]
    return Describer(room, colors, Random(f"room {seed}"), relations)


def generate(
    seed: int | str,
    sentences: int = 4,
    *,
    relations: list[str] | None = None,
    unnamed: float = 0.07,
    plural: float = 0.03,
    held_out: bool = False,
    scene: Scene | None = None,
) -> list[Sample]:
    """One room with up to `sentences` sentences; a bare room may give fewer.

    Args:
        relations: say only these, one a sentence. By default, anything.
        unnamed: the share of sentences that call the target "the object".
        plural: the share that mean several objects.
        held_out: use only wording that no training sees.
        scene: describe this labelled room, in place of a generated one.
    """
    describer, viewpoint = furnished(seed, relations) if scene is None else (given(scene, seed, relations), None)
    scene, rng = describer.room.scene, describer.rng
    ids = [item.id for item in scene.objects]
    samples = []
    for _ in range(sentences):
        draw = rng.random()
        attempts = (describer.describe(plural <= draw < plural + unnamed, draw < plural) for _ in range(12))
        if description := next(filter(None, attempts), None):
            text = join(write(description.parse, rng, held_out))
            first = description.statements[0].claim
            extra = {
                "relation": "color" if isinstance(first, str) else first.type,
                "mentioned_ids": [ids[row] for row in description.mentioned],
            }
            targets, anchors = (tuple(ids[row] for row in rows) for rows in (description.targets, description.anchors))
            query = Query(scene.scene_id, text, targets, anchors, viewpoint, extra)
            samples.append(Sample(scene, query, description))
    return samples

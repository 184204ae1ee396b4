"""Answers when a room is shuffled, moved, turned or joined to nine others, and when queries come one by one."""

from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
from common import Row, accuracy, inputs, load, options, report

import quatrope
from quatrope import Scene
from quatrope.language.names import BROADER, match
from quatrope.scenes.catalog import normalize
from quatrope.training.examples import turned

ANGLE = np.radians(37)


def shuffled(scene: Scene) -> Scene:
    return replace(scene, objects=Random(0).sample(scene.objects, len(scene.objects)))


def moved(scene: Scene, shift: tuple[float, ...] = (1000, 1000, 1000)) -> Scene:
    return replace(scene, objects=[replace(item, center=np.add(item.center, shift)) for item in scene.objects])


def turned_with_yaw(scene: Scene, angle: float = ANGLE) -> Scene:
    return turned(replace(scene, objects=[replace(item, yaw=0.0) for item in scene.objects]), None, angle)[0]


CHANGES = {
    "shuffled": shuffled,
    "moved 1 km": moved,
    "turned 37°, boxes with a yaw": turned_with_yaw,
    "turned 127°, boxes with a yaw": lambda scene: turned_with_yaw(scene, ANGLE + np.pi / 2),
    "turned 37°, boxes aligned anew": lambda scene: turned(scene, None, ANGLE)[0],
}


def joined(rows: list[Row], count: int) -> tuple[list[Row], list[Row]]:
    """Rows alone, and in groups of ten rooms 15 m apart. Those kept have anchors that no other room of the ten has."""
    rooms = list({scene.scene_id[:9]: scene for scene, _ in rows}.values())
    alone, together = [], []
    for start in range(0, len(rooms) - 9, 10):
        group = rooms[start : start + 10]
        placed = [moved(scene, (15 * (number % 5), 15 * (number // 5), 0)) for number, scene in enumerate(group)]
        whole = Scene(
            "joined", [replace(item, id=f"{scene.scene_id} {item.id}") for scene in placed for item in scene.objects]
        )
        labels = [normalize(item.label) for item in whole.objects]
        for scene, query in rows:
            # "Farthest" means something else once there are other rooms.
            if (
                any(scene is each for each in group)
                and query.extra["relation"] != "farthest"
                and all(
                    sum(match(normalize(name), label) >= BROADER for label in labels) == 1
                    for name in query.extra["anchor_labels"]
                )
            ):
                alone.append((scene, query))
                together.append((whole, replace(query, target_ids=(f"{scene.scene_id} {query.target_ids[0]}",))))
    chosen = sorted(Random(0).sample(range(len(alone)), min(count, len(alone))))
    return [alone[row] for row in chosen], [together[row] for row in chosen]


def main() -> None:
    given = options(__doc__, rows=300)
    pipe = quatrope.pipeline(given.model)
    rows = load(given.data, "nr3d_dev", count=given.rows) + load(given.data, "sr3d_dev", count=given.rows)

    def tops(answers: list[dict]) -> np.ndarray:
        return np.array([answer["candidates"][0]["id"] for answer in answers])

    before = pipe(inputs(rows))
    report("as given", rows=len(rows), accuracy=accuracy(before, rows))
    report("one by one", rows=100, changed=np.mean(tops(list(map(pipe, inputs(rows[:100])))) != tops(before[:100])))
    scenes = {scene.scene_id: scene for scene, _ in rows}
    for name, change in CHANGES.items():
        changed = cache(lambda scene_id, change=change: change(scenes[scene_id]))
        after = pipe(inputs((changed(scene.scene_id), query) for scene, query in rows))
        report(name, accuracy=accuracy(after, rows), changed=np.mean(tops(after) != tops(before)))
    alone, together = joined(load(given.data, "sr3d_dev"), given.rows // 2)
    figures = {name: accuracy(pipe(inputs(each)), each) for name, each in (("alone", alone), ("joined", together))}
    report(
        "ten rooms joined, Sr3D",
        rows=len(alone),
        objects=np.mean([len(scene.objects) for scene, _ in together]),
        **figures,
    )


if __name__ == "__main__":
    main()

"""Boxes from point clouds, with their instance ids and without."""

import numpy as np
from common import options, report

from quatrope import Scene, read_scene, read_scenes, scene_from_points
from quatrope.scenes.boxes import aligned_size, iou
from quatrope.scenes.formats.ply import read_cloud
from quatrope.scenes.layout import STRUCTURE


def boxes(objects: list) -> list[tuple[float, ...]]:
    return [(*item.center, *aligned_size(item.size, item.yaw or 0)) for item in objects]


def main() -> None:
    given = options(__doc__)
    truth, overlaps, recalled, most = read_scenes(given.data / "scenes_train.jsonl"), [], [], 0
    for path in sorted((given.data / "points").glob("*.ply")):
        true: Scene = truth[path.stem]
        overlaps += [
            iou(boxes([item]), boxes([true.objects[true.row(item.id)]])).item() for item in read_scene(path).objects
        ]
        cloud = read_cloud(path)[0]
        proposed = scene_from_points(cloud.points, colors=cloud.colors).objects
        things = [item for item in true.objects if item.label not in STRUCTURE]
        recalled += (iou(boxes(things), boxes(list(proposed))).max(axis=1) >= 0.25).tolist()
        most = max(most, len(proposed))
    report("with instance ids", objects=len(overlaps), median_iou=np.median(overlaps))
    report("proposed", objects=len(recalled), recall=np.mean(recalled), most_proposals=most)


if __name__ == "__main__":
    main()

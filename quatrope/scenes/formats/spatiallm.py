"""SpatialLM's layout text: one wall, door, window or box a line."""

import itertools
import math
import re
from pathlib import Path

import numpy as np

from ...utils.errors import InputError, located
from ...utils.files import PathLike, open_text
from ..arrays import settle_boxes
from ..boxes import turn
from ..frames import FrameOptions
from ..scene import Scene, SceneObject
from ..validation import to_number
from .point_table import is_point_table
from .registry import register_format

ENTITY = re.compile(r"\s*(\w+)\s*=\s*(wall|door|window|bbox)\s*\((.*)\)[\s,;]*", re.IGNORECASE)
BEGUN = re.compile(r"\s*(wall|door|window|bbox)_\d*|.*=\s*\w+\s*\(", re.IGNORECASE)
NUMBERS = {"wall": 8, "door": 5, "window": 5, "bbox": 7}


def _wall(name: str, numbers: list[float]) -> SceneObject:
    start, stop, (height, thickness) = np.array(numbers[:3]), np.array(numbers[3:6]), numbers[6:]
    along = stop - start
    center = (start + stop) / 2 + (0, 0, height / 2)
    return SceneObject(
        name, tuple(center), (math.hypot(*along[:2]), thickness, height), "wall", yaw=math.atan2(along[1], along[0])
    )


def _opening(name: str, kind: str, named_wall: str, numbers: list[float], walls: list[SceneObject]) -> SceneObject:
    """A door or a window lies along the wall that it is in, which in real files is not always the one that it names."""

    def distance(wall: SceneObject) -> float:
        along, across = np.abs(turn(np.subtract(numbers[:2], wall.center[:2]), -(wall.yaw or 0)))
        return math.hypot(max(along - wall.size[0] / 2, 0), across) - 0.02 * (wall.id == named_wall)

    if not walls:
        raise InputError(f"{name} is in {named_wall}, but the file has no walls")
    wall = min(walls, key=distance)
    return SceneObject(name, tuple(numbers[:3]), (numbers[3], wall.size[1], numbers[4]), kind, yaw=wall.yaw)


def is_layout(path: Path) -> bool:
    if is_point_table(path):  # which may be too large to decode whole
        return False
    with open_text(path) as file:
        return any(ENTITY.fullmatch(line) for line in itertools.islice(file, 200))


@register_format("SpatialLM text", ".txt", kind="scenes", recognizes=is_layout)
def read_spatiallm(path: PathLike, given: FrameOptions) -> Scene:
    entities = []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            place = f"{path}, line {number}"
            if found := ENTITY.fullmatch(line):
                kind, cells = found[2].lower(), [cell.strip() for cell in found[3].split(",")]
                word = "" if kind == "wall" else cells.pop(0).strip("'\"")
                with located(place):
                    if len(cells) != NUMBERS[kind]:
                        raise InputError(f"a {kind} takes {NUMBERS[kind]} numbers, not {len(cells)}")
                    entities.append((place, found[1], kind, word, [to_number(cell, found[1]) for cell in cells]))
            elif BEGUN.match(line) and not line.lstrip().startswith("#"):
                raise InputError(f"{place}: not a whole Wall, Door, Window or Bbox")
    numbers = [number for *_, each in entities for number in each]
    if numbers and all(number.is_integer() for number in numbers) and max(numbers) > 30 and given.scale is None:
        raise InputError(
            f"{path}: the numbers are SpatialLM's integer bins, not metres. Use the file that its inference script"
            " saves; --scale cannot undo the bins, as places, sizes and angles each have their own"
        )

    objects: dict[str, SceneObject] = {}
    for place, name, kind, word, values in sorted(entities, key=lambda entity: entity[2] != "wall"):
        with located(place):
            if name in objects:
                raise InputError(f"the id {name} is repeated")
            if kind == "wall":
                objects[name] = _wall(name, values)
            elif kind == "bbox":
                objects[name] = SceneObject(
                    name, tuple(values[:3]), tuple(values[4:]), word.replace("_", " "), yaw=values[3]
                )
            else:
                objects[name] = _opening(
                    name, kind, word, values, [item for item in objects.values() if item.label == "wall"]
                )
    with located(path):
        if all(item.label == "wall" for item in objects.values()):
            raise InputError("the layout has no objects")
        return settle_boxes(Path(path).stem, list(objects.values()), given, stated_up="z", stated_metres=True)

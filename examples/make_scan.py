"""Write `scan.ply`: the study of `room.json`, furnished and scanned virtually. It has no labels."""

from pathlib import Path
from random import Random

import numpy as np
from plyfile import PlyData, PlyElement

from quatrope import read_scene
from quatrope.hub_datasets.synthetic.rooms import QUARTER, Room, Thing
from quatrope.hub_datasets.synthetic.scanner import scan_room
from quatrope.scenes.catalog import kind_of, normalize

HERE, SEED, POINTS = Path(__file__).parent, 14, 70_000
MIDDLE = np.array([2.5, 2.0, 0.0])
# By id: the quarter turns from x at which each front points, and its colour.
STYLES = {
    "floor": (0, "beige"), "wall-n": (3, "white"), "wall-s": (1, "white"), "wall-w": (0, "white"),
    "wall-e": (2, "white"), "door": (1, "brown"), "window": (2, "white"), "desk": (3, "brown"),
    "monitor": (3, "black"), "lamp-1": (3, "beige"), "chair-1": (3, "blue"), "chair-2": (2, "red"),
    "chair-3": (0, "black"), "sofa": (1, "gray"), "table-1": (1, "brown"), "lamp-2": (1, "beige"),
    "table-2": (1, "white"), "bin": (3, "gray"), "plant": (3, "green"),
}  # fmt: skip


def main() -> None:
    room = Room(Random(SEED))
    room.sides = [5.0, 4.0]
    for item in read_scene(HERE / "room.json").objects:
        quarters, color = STYLES[item.id]
        x, y, height = item.size
        width, depth = (x, y) if quarters % 2 else (y, x)
        size = (width, {"wall": 0.04, "door": 0.12}.get(item.label, depth), height)
        room.things.append(
            Thing(kind_of(normalize(item.label)), tuple(item.center - MIDDLE), size, quarters * QUARTER, color)
        )
    scan = scan_room(room, SEED, clean=False)
    rows = np.sort(np.random.default_rng(SEED).permutation(len(scan.points))[:POINTS])
    columns = [*(scan.points[rows] + MIDDLE).T.astype("f4"), *scan.colors[rows].T.astype("u1")]
    vertices = np.rec.fromarrays(columns, names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(vertices, "vertex")]).write(HERE / "scan.ply")


if __name__ == "__main__":
    main()

"""Grounding from raw scans: the dev clouds without their instance ids, and the RGB-D sequences."""

import resource
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import inputs, load, options, report, timed
from scipy.spatial.transform import Rotation
from transformers import SiglipVisionModel

from quatrope import Scene, pipeline, read_scene, read_scenes, scene_from_points
from quatrope.language.image_text import ENCODER, REVISION
from quatrope.metrics.evaluation import reference
from quatrope.metrics.scores import Tally, grounding_row
from quatrope.scenes.formats.scans import read_scan
from quatrope.scenes.scan import Scan

PARTS = ("clouds", "boxes", "frames", "tilted", "y-up", "colorless", "speed")
SAME = np.eye(3)
TURNS = {
    "tilted": Rotation.from_rotvec(np.radians(15) * np.array([0.8, 0.6, 0])).as_matrix(),
    "y-up": Rotation.from_euler("x", -90, degrees=True).as_matrix(),
}


def dev_clouds(data: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((data / "clouds/dev").glob("*.ply"))}


def score(pipe: Any, data: Path, title: str, scenes: Mapping[str, Scene], turn: np.ndarray = SAME) -> None:
    """Each answer's box is turned back by `turn` before it is compared with the true one."""
    for name in ("scanrefer_dev", "nr3d_dev"):
        rows, tally = [row for row in load(data, name) if row[1].scene_id in scenes], Tally()
        answers = pipe(inputs((scenes[query.scene_id], query) for _, query in rows), top_k=1)
        for (truth, query), answer in zip(rows, answers, strict=True):
            for box in answer["candidates"]:
                box["center"], box["size"] = box["center"] @ turn, box["size"] @ np.abs(turn).round()
            tally.add(grounding_row(answer, reference(truth, query, same_ids=False)))
        wanted = ("rows", "acc@0.25", "acc@0.5", "refused", "calibration_error")
        report(f"{title}, {name}", **{key: value for key, value in tally.result().items() if key in wanted})


def masks_of(scan: Scan, truth: Scene) -> np.ndarray:
    """[N, P] the true instances; for a cloud without them, each point goes to the smallest true box that holds it."""
    if scan.instances is not None:
        return scan.instances == np.array([[item.id] for item in truth.objects])
    inside = np.array(
        [(np.abs(scan.points - item.center) <= np.add(item.size, 0.01) / 2).all(axis=1) for item in truth.objects]
    )
    volumes = np.where(inside, np.array([[np.prod(np.add(item.size, 0.05))] for item in truth.objects]), np.inf)
    return inside & (volumes == volumes.min(axis=0))


def with_true_boxes(scan: Scan, truth: Scene) -> Scene:
    masks = masks_of(scan, truth)
    rows = np.flatnonzero(masks.any(axis=1))
    named = scene_from_points(scan.points, masks[rows], colors=scan.colors)
    boxes = [{name: getattr(truth.objects[row], name) for name in ("id", "center", "size")} for row in rows]
    objects = [item.to_dict() | box for item, box in zip(named.objects, boxes, strict=True)]
    return Scene.from_dict({"objects": objects, "appearance_encoder": ENCODER})


@torch.inference_mode()
def encoder_pass() -> float:
    """Seconds for one image in fp32."""
    model = SiglipVisionModel.from_pretrained(ENCODER, revision=REVISION).eval()
    return timed(lambda: model(torch.zeros(1, 3, 224, 224)))[0]


def speed(scans: Mapping[str, Scan]) -> None:
    """From a file that the cache has not seen."""
    one_pass = encoder_pass()
    scan = min(scans.values(), key=lambda each: abs(len(each.points) - 200_000))
    step, seconds = np.ptp(scan.points[:, 0]) + 0.2, []
    with tempfile.TemporaryDirectory() as folder:
        for count in (1, 10):
            # Each copy is moved by a random millimetre, so that the cache has not seen it.
            rooms = [
                np.hstack([np.add(scan.points, (step * number, np.random.rand() / 1e3, 0)), scan.colors])
                for number in range(count)
            ]
            np.save(Path(folder, "rooms.npy"), np.concatenate(rooms))
            start = time.perf_counter()
            objects = len(read_scene(Path(folder, "rooms.npy")).objects)
            seconds.append(time.perf_counter() - start)
            (again,) = timed(lambda: read_scene(Path(folder, "rooms.npy")), repeats=2)
            figures = {
                "passes": seconds[-1] / one_pass,
                "to_one_room": seconds[-1] / seconds[0],
                "cached": again / one_pass,
            }
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            report(
                f"{count} rooms of {len(scan.points)} points",
                objects=objects,
                seconds=seconds[-1],
                **figures,
                gigabytes=memory,
            )


def main() -> None:
    given = options(__doc__, parts={"nargs": "+", "choices": PARTS, "default": PARTS})
    truth, pipe = read_scenes(given.data / "scenes_dev.jsonl"), None
    scans = {name: read_scan(path) for name, path in dev_clouds(given.data).items()}

    for part in given.parts:
        turn = TURNS.get(part, SAME)
        if part == "speed":
            speed(scans)
            continue
        if part == "frames":
            scenes = read_scenes(sorted((given.data / "frames").iterdir()))
        elif part == "boxes":
            scenes = {name: with_true_boxes(scan, truth[name]) for name, scan in scans.items()}
        else:
            scenes = {
                name: scene_from_points(scan.points @ turn.T, colors=None if part == "colorless" else scan.colors)
                for name, scan in scans.items()
            }
        pipe = pipe or pipeline(given.model)
        score(pipe, given.data, part, scenes, turn)


if __name__ == "__main__":
    main()

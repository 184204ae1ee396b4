"""Fine-tune the selector on the train clouds with and without `appearance` as its features, and score the dev clouds.

The boxes are the true ones. Their names and appearances are our namer's.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from common import accuracy, inputs, load, options, report
from fit_proposer import train_clouds
from scans import dev_clouds, with_true_boxes

import quatrope
from quatrope.language.image_text import ENCODER
from quatrope.scenes.formats.scans import read_scan
from quatrope.training.launch import run
from quatrope.training.recipe import load_recipe


def named_rows(data: Path, clouds: dict[str, Path], split: str, sources: tuple[str, ...]) -> list:
    rows = [row for name in sources for row in load(data, name, f"scenes_{split}") if row[1].scene_id in clouds]
    truths = {scene.scene_id: scene for scene, _ in rows}
    scenes = {
        name: replace(with_true_boxes(read_scan(clouds[name]), each), scene_id=name) for name, each in truths.items()
    }
    return [(scenes[query.scene_id], query) for _, query in rows if query.target_ids[0] in scenes[query.scene_id]]


def main() -> None:
    given = options(__doc__, sentences={"type": int, "default": 4000})
    train = named_rows(given.data, train_clouds(given.data), "train", ("scanrefer_train_full", "nr3d_train"))
    dev = named_rows(given.data, dev_clouds(given.data), "dev", ("scanrefer_dev", "nr3d_dev"))
    scenes = {scene.scene_id: scene for scene, _ in train}.values()
    size = len(next(vector for item in train[0][0].objects if (vector := item.appearance_vector()) is not None))
    with tempfile.TemporaryDirectory() as folder:
        files = {"scenes": Path(folder, "scenes.jsonl"), "queries": Path(folder, "queries.jsonl")}
        files["scenes"].write_text("".join(f"{json.dumps(each.to_dict())}\n" for each in scenes))
        records = ({"scene_id": each.scene_id, "text": each.text, "target_ids": each.target_ids} for _, each in train)
        files["queries"].write_text("".join(f"{json.dumps(each)}\n" for each in records))
        shared = {name: str(path) for name, path in files.items()} | {"sentences": given.sentences, "label_noise": 0}
        shared |= {"own_rooms": 0, "validation_rows": 0, "threads": torch.get_num_threads()}
        models = {"bundled": None}
        for name, config in (("tuned", {}), ("with appearance", {"feature_size": size, "appearance_encoder": ENCODER})):
            models[name] = str(Path(folder, name))
            run(load_recipe("finetune", shared | {"config": config, "out": models[name]}))
        for name, model in models.items():
            pipe = quatrope.pipeline(model)
            selected = list(pipe.select(inputs(dev)))
            alone = accuracy((pipe.postprocess(each | {"parse": None}) for each in selected), dev)
            report(name, rows=len(dev), selector=alone, pipeline=accuracy(map(pipe.postprocess, selected), dev))


if __name__ == "__main__":
    main()

import json
import os
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file

import quatrope
from quatrope import InputError
from quatrope.pipelines import _bundled_verifier
from quatrope.reading import to_scene
from quatrope.scenes.canonical import CanonicalScene
from quatrope.select.igre import keep_igre
from quatrope.training import launch
from quatrope.training.checkpoints import Checkpoints
from quatrope.training.launch import run
from quatrope.training.recipe import load_recipe
from quatrope.verify.denoiser import label_posterior

QUICK = {"threads": 1, "precision": "fp32", "validation_rows": 4}


def write(folder, scenes, queries):
    for name, records in (("scenes", scenes), ("queries", queries)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    return {name: str(folder / f"{name}.jsonl") for name in ("scenes", "queries")}


@pytest.fixture
def start(selector, tmp_path):
    selector.save_pretrained(tmp_path / "start")
    return QUICK | {"model": str(tmp_path / "start")}


@pytest.fixture
def data(samples, tmp_path):
    scenes = {each.scene.scene_id: each.scene.to_dict() for each in samples}
    queries = [
        {"scene_id": each.query.scene_id, "text": each.query.text, "target_ids": each.query.target_ids}
        for each in samples
    ]
    return write(tmp_path, scenes.values(), queries)


def one_task(tmp_path, **settings):
    (tmp_path / "one.yaml").write_text(yaml.safe_dump(settings | {"out": str(tmp_path / "out")}))
    run(load_recipe(str(tmp_path / "one.yaml")))
    return quatrope.pipeline(tmp_path / "out")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_run_stopped_between_stages_goes_on_to_the_same_model(start, data, tmp_path, monkeypatch, precision):
    settings = start | data | {"steps": 2, "batch_size": 8, "precision": precision}
    _bundled_verifier.cache_clear()  # so that only the first run loads it
    run(load_recipe("tuned", settings | {"out": str(tmp_path / "whole")}))

    stopped, tasks, make_task = settings | {"out": str(tmp_path / "stopped")}, [], launch.make_task

    def watched(recipe, accelerator):
        tasks.append(recipe.task)
        if len(tasks) == 2:
            raise KeyboardInterrupt
        return make_task(recipe, accelerator)

    monkeypatch.setattr(launch, "make_task", watched)
    with pytest.raises(KeyboardInterrupt):
        run(load_recipe("tuned", stopped))
    with pytest.raises(InputError, match="stopped run with another seed"):
        run(load_recipe("tuned", stopped | {"seed": 1}))
    run(load_recipe("tuned", stopped))
    assert tasks == ["select", "recognize", "recognize", "weigh"]

    assert "checkpoint" not in os.listdir(tmp_path / "stopped")
    for name in ("model.safetensors", "verifier/model.safetensors"):
        torch.testing.assert_close(*(load_file(tmp_path / run / name) for run in ("whole", "stopped")), atol=0, rtol=0)
    pipe, before = quatrope.pipeline(tmp_path / "whole"), quatrope.pipeline(tmp_path / "start")
    assert pipe.verifier.denoiser and pipe.verifier.reranker and "queries.jsonl" in pipe.verifier.config.trained_on
    assert not torch.equal(pipe.model.object_head.layers[1].weight, before.model.object_head.layers[1].weight)
    assert before.verifier.reranker is None


def test_a_later_stage_takes_igre_out_of_layers(backbone, tmp_path):
    stages = [{}, {"config": {"igre_layers": [1]}}]
    settings = {"backbone": str(backbone), "config": {"num_waves": 4}, "generated": 1, "steps": 1, "batch_size": 2}
    model = one_task(tmp_path, **QUICK, **settings, stages=stages).model
    assert model.config.num_waves == 4
    assert [layer.self_attn.igre is not None for layer in model.model.backbone.layers] == [False, True]


def test_a_run_does_not_resume_on_a_model_that_has_lost_parts(selector, start, tmp_path, monkeypatch):
    settings = start | {"generated": 1, "steps": 2, "save_every": 1, "batch_size": 2}
    monkeypatch.setattr(Checkpoints, "finish", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        one_task(tmp_path, **settings)
    keep_igre(selector.model.backbone, selector.config, [1])
    selector.save_pretrained(start["model"])
    with pytest.raises(InputError, match=r"other parts, such as .*layers\.0\.self_attn\.igre"):
        one_task(tmp_path, **settings)


def test_a_detectors_extra_boxes_never_outnumber_the_ids(backbone, room, tmp_path):
    query = {"scene_id": "room", "text": "the sofa", "target_ids": ["sofa"]}
    files, count = write(tmp_path, [room | {"scene_id": "room"}], [query]), len(room["objects"])
    settings = {"backbone": str(backbone), "config": {"num_object_ids": count}, "label_noise": 1, "steps": 1}
    assert one_task(tmp_path, **QUICK, **files, **settings, task="generate").model.config.num_object_ids == count


def test_rooms_that_match_are_held_out_and_files_are_repeated(data, samples):
    class Quiet:
        print = staticmethod(lambda *_: None)

    settings = data | {"queries": [data["queries"]] * 2, "repeats": [2, 1]}
    rows, held_out = launch._rows(load_recipe("finetune", settings | {"validation_rooms": "*test [01]"}), Quiet)
    held = {"room-test 0", "room-test 1"}
    assert {scene.scene_id for scene, _ in held_out} == held and not held & {scene.scene_id for scene, _ in rows}
    assert len(rows) == 3 * sum(each.scene.scene_id not in held for each in samples)
    with pytest.raises(InputError, match="no query's scene id matches"):
        launch._rows(load_recipe("finetune", settings | {"validation_rooms": "kitchen*"}), Quiet)


def test_the_weigher_learns_words_that_the_parser_does_not_know(start, tmp_path):
    def shelves(number):
        heights = Random(number).sample([0.3, 1.0, 1.7], 3)
        objects = [
            {"id": row, "label": "shelf", "center": [row, number % 3, z], "size": [0.8, 0.3, 0.3]}
            for row, z in enumerate(heights)
        ]
        asked = {"the skyward shelf": int(np.argmax(heights)), "the earthbound shelf": int(np.argmin(heights))}
        return {"scene_id": str(number), "objects": objects}, asked

    rooms = list(map(shelves, range(24)))
    queries = [
        {"scene_id": scene["scene_id"], "text": text, "target_ids": [target]}
        for scene, asked in rooms
        for text, target in asked.items()
    ]
    data = write(tmp_path, [scene for scene, _ in rooms], queries)
    pipe = one_task(tmp_path, task="weigh", steps=80, batch_size=16, learning_rate=4e-3, **start, **data)
    for scene, asked in map(shelves, range(100, 106)):
        assert [each["object_ids"][0] for each in pipe(scene=scene, text=list(asked))] == list(asked.values())


def test_the_recognizer_learns_what_an_unlabelled_box_is(start, room, tmp_path):
    query = {"scene_id": room["scene_id"], "text": "the desk", "target_ids": ["desk"]}
    settings = {"steps": 150, "batch_size": 8, "learning_rate": 5e-3, "label_noise": 0.2}
    pipe = one_task(tmp_path, task="recognize", **settings, **start, **write(tmp_path, [room], [query]))
    scene = to_scene(room)
    blank = replace(scene, objects=[replace(item, label=None) for item in scene.objects])
    found = label_posterior(pipe.verifier.denoiser, CanonicalScene(blank))
    assert [found.kinds[found.probs[scene.row(each)].argmax()] for each in ("chair-1", "wall-n")] == ["chair", "wall"]
    assert label_posterior(pipe.verifier.denoiser, CanonicalScene(scene)).unreliable < 0.5

import copy
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from transformers import AutoModel

import quatrope
from quatrope import GVerifierModel, Scene
from quatrope.lexicon import catalog
from quatrope.scenes import to_scene
from quatrope.scenes.layout import Layout
from quatrope.training.examples import turned
from quatrope.verification import recognizer
from quatrope.verification.names import Beliefs
from quatrope.verification.recognizer import Recognizer, beliefs
from quatrope.verification.weigher import Weigher


def scores(verifier, scene, text, **options):
    answer = verifier.rerank(scene, text, np.zeros(len(to_scene(scene).objects)), **options)
    return {each["id"]: each["score"] for each in answer["candidates"]}


@pytest.fixture(scope="module")
def plain():
    return GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier")


@pytest.fixture(scope="module")
def verifier(plain, awake):
    whole = copy.deepcopy(plain)
    torch.manual_seed(0)
    whole.config.update({"recognizer": {"kinds": list(catalog()), "size": 16}, "weigher": {"size": 16}})
    whole.recognizer, whole.weigher = awake(Recognizer(**whole.config.recognizer)), awake(Weigher(size=16))
    return whole.eval()


def test_an_untrained_weigher_picks_what_the_rules_pick(plain, samples):
    fresh = copy.deepcopy(plain)
    fresh.weigher = Weigher().eval()
    for sample in samples:
        first, second = (scores(each, sample.scene, sample.query.text) for each in (plain, fresh))
        assert second[max(first, key=first.get)] == pytest.approx(max(second.values()), abs=1e-3)


def test_scores_do_not_depend_on_the_order_or_the_turn_of_a_room(verifier, samples):
    for sample in samples:
        scene, text = sample.scene, sample.query.text
        scene = Scene("room", [replace(item, yaw=item.yaw or 0.0) for item in scene.objects])
        expected = pytest.approx(scores(verifier, scene, text), abs=1e-4)
        assert scores(verifier, Scene("room", Random(0).sample(scene.objects, len(scene.objects))), text) == expected
        assert scores(verifier, turned(scene, None, 2.0)[0], text) == expected


def test_the_parts_are_saved_with_the_verifier(verifier, plain, room, tmp_path):
    verifier.save_pretrained(tmp_path)
    text = "the chair left of the desk"
    assert scores(AutoModel.from_pretrained(tmp_path), room, text) == scores(verifier, room, text)
    assert scores(verifier, room, text) != scores(plain, room, text)


@pytest.mark.parametrize("labels", [[None], ["wall"], ["chair"], ["chair"] * 3, ["chair", "gizmo", None, "floor"]])
def test_odd_rooms_get_answers(verifier, labels):
    objects = [{"id": row, "label": label, "center": [0, 0, 0], "size": [0, 0, 0]} for row, label in enumerate(labels)]
    for text in ("the leftmost chair between the chairs", "facing the gizmo, the red thing on it", "İ chair " * 100):
        for viewpoint in (None, {"position": [0, 0, 0]}):
            assert sum(scores(verifier, {"objects": objects}, text, viewpoint=viewpoint).values()) == pytest.approx(1)


def test_a_large_scene_is_recognized_in_parts(verifier, room, monkeypatch):
    monkeypatch.setattr(recognizer, "MOST_OBJECTS", 5)
    first, second = (
        beliefs(verifier.recognizer, Layout(to_scene({"objects": objects})))
        for objects in (room["objects"], room["objects"][::-1])
    )
    assert (first.chances.sum(axis=1) > 0.9).all()
    np.testing.assert_allclose(first.chances, second.chances[::-1], atol=1e-5)


@pytest.mark.parametrize(("unreliable", "expected"), [(0.9, ["lamp-2"]), (0.0, [])])
def test_a_doubted_label_gives_way_to_what_the_box_seems_to_be(verifier, room, monkeypatch, unreliable, expected):
    for row in (9, 15):
        room["objects"][row]["label"] = "bottle"
    chances = np.zeros((19, 1))
    chances[[9, 15]] = 0.8
    doubts = Beliefs(unreliable, unreliable * chances[:, 0], chances, ("lamp",))
    monkeypatch.setattr("quatrope.modeling_gverifier.beliefs", lambda *_: doubts)
    verifier = copy.deepcopy(verifier)
    verifier.weigher = None
    assert verifier.rerank(room, "the lamp closest to the door", torch.zeros(19))["object_ids"] == expected
    assert verifier.rerank(room, "the piano closest to the door", torch.zeros(19))["reason"] == "the room has no piano"

import copy
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from transformers import AutoModel

import quatrope
from quatrope import GVerifierModel, Scene
from quatrope.reading import to_scene
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.catalog import catalog
from quatrope.training.examples import turned
from quatrope.verify import denoiser as denoiser
from quatrope.verify.denoiser import LabelDenoiser, label_posterior
from quatrope.verify.names import LabelPosterior
from quatrope.verify.reranker import ResidualReranker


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
    whole.config.update({"denoiser": {"kinds": list(catalog()), "size": 16}, "reranker": {"size": 16}})
    whole.denoiser, whole.reranker = awake(LabelDenoiser(**whole.config.denoiser)), awake(ResidualReranker(size=16))
    return whole.eval()


def test_an_untrained_weigher_picks_what_the_rules_pick(plain, samples):
    fresh = copy.deepcopy(plain)
    fresh.reranker = ResidualReranker().eval()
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
    monkeypatch.setattr(denoiser, "MOST_OBJECTS", 5)
    first, second = (
        label_posterior(verifier.denoiser, CanonicalScene(to_scene({"objects": objects})))
        for objects in (room["objects"], room["objects"][::-1])
    )
    assert (first.probs.sum(axis=1) > 0.9).all()
    np.testing.assert_allclose(first.probs, second.probs[::-1], atol=1e-5)


@pytest.mark.parametrize(("unreliable", "expected"), [(0.9, [15]), (0.0, [])])
def test_a_doubted_label_gives_way_to_what_the_box_seems_to_be(verifier, room, monkeypatch, unreliable, expected):
    for row in (9, 15):
        room["objects"][row] |= {"label": "bottle", "id": row}
    probs = np.zeros((19, 1))
    probs[[9, 15]] = 0.8
    doubts = LabelPosterior(unreliable, unreliable * probs[:, 0], probs, ("lamp",))
    monkeypatch.setattr("quatrope.verify.verification.label_posterior", lambda *_: doubts)
    verifier = copy.deepcopy(verifier)
    verifier.reranker = None
    assert verifier.rerank(room, "the lamp closest to the door", torch.zeros(19))["object_ids"] == expected
    assert verifier.rerank(room, "the piano closest to the door", torch.zeros(19))["reason"] == "the room has no piano"

import json

import numpy as np
import pytest

from quatrope import InputError, Scene, rerank
from quatrope.language.image_text import ENCODER, embed_name


def box(name, x, y=0, size=(0.5, 0.5, 0.9), **fields):
    return {"id": name, "center": [x, y, size[2] / 2], "size": list(size), **fields}


def ask(objects, text, encoder=ENCODER):
    return rerank({"objects": objects, "appearance_encoder": encoder}, text, np.zeros(len(objects)))


DOOR = box("door", 0, 0, (0.1, 0.9, 2), label_scores={"window": 0.5, "door": 0.4})


def test_a_second_guess_is_found_as_target_and_as_anchor():
    objects = [DOOR, box("near", 0.6, label_scores={"toilet": 0.55, "Office Chairs": 0.4})]
    objects += [box("far", 5, label_scores={"chair": 0.7}), box("bin", 0.5, 0.6, label_scores={"trash can": 1})]
    answer = ask(objects, "the chair next to the door")
    assert answer["object_ids"] == ["near"] and answer["relations"][0]["anchor_ids"] == ["door"]
    assert answer["candidates"][0]["label"] == "toilet"
    assert ask(objects, "the piano next to the door")["reason"] == "the room has no piano"


@pytest.mark.parametrize(("sure", "ghost"), [(0.95, 0.01), (95, 1), (3, -4.5)])
def test_a_detectors_score_is_a_prior(pipe, room, sure, ghost):
    objects = [item | {"score": sure} for item in room["objects"]]
    objects.append(box("ghost", 4.7, 2.4, label="chair", score=ghost))
    assert pipe(scene={"objects": objects}, text="the chair closest to the window")["object_ids"] == ["chair-2"]


def looking(name, x, looks, label):
    return box(name, x, 1, label_scores={label: 0.8}, appearance=embed_name(looks) + 2 * embed_name("wall"))


def test_words_outside_the_vocabulary_are_matched_to_appearance():
    objects = [DOOR, looking("plain", 0.5, "plain pillow", "pillow"), looking("striped", 1, "striped pillow", "pillow")]
    objects += [looking("cello", 1.5, "cello", "suitcase"), looking("desk", 3, "desk", "desk")]
    assert ask(objects, "the striped pillow near the door")["object_ids"] == ["striped"]
    assert ask(objects, "the cello near the door")["object_ids"] == ["cello"]
    with pytest.raises(InputError, match="appearance_encoder"):
        ask(objects, "the cello near the door", encoder="another/model")


def test_guesses_survive_json():
    scene = Scene.from_dict({"objects": [looking("a", 0, "desk", "desk")], "appearance_encoder": ENCODER})
    assert Scene.from_dict(json.loads(json.dumps(scene.to_dict()))) == scene
    given = embed_name("desk") + 2 * embed_name("wall")
    assert scene.objects[0].appearance_vector() @ given / np.linalg.norm(given) > 0.995


@pytest.mark.parametrize(
    "fields",
    [{"label_scores": ["chair"]}, {"label_scores": {"chair": 7}}, {"appearance": "no base64!"}, {"appearance": [0, 0]}],
)
def test_bad_guesses_name_their_key(fields):
    with pytest.raises(InputError, match=f"object 1: {next(iter(fields))}"):
        Scene.from_dict({"objects": [box("a", 0, **fields)]})


def test_a_corrected_label_wins_and_a_faint_one_does_not_count():
    objects = [DOOR, box("mine", 1, label="piano", label_scores={"cabinet": 0.9})]
    objects.append(box("bed", 2, label_scores={"table": 0.001}))
    assert ask(objects, "the piano near the door")["object_ids"] == ["mine"]
    assert ask(objects, "the table near the door")["reason"] == "the room has no table"


def test_one_guess_among_plain_labels_is_found(room):
    objects = [*room["objects"], box("new", 1, 0.6, label_scores={"box": 0.5, "printer": 0.4})]
    assert ask(objects, "the printer near the door")["object_ids"] == ["new"]

from random import Random

import numpy as np
import pytest

import quatrope
from quatrope import Query
from quatrope.scenes import to_scene
from quatrope.scenes.layout import Layout
from quatrope.training.noise import Noise, originals
from quatrope.training.rewording import twins_of, with_anchors, without_name


def row(room, text, target):
    return Layout(to_scene(room)), Query("room", text, (target,)), quatrope.parse(text)


def test_noise_spoils_its_share_of_rooms_and_keeps_what_is_needed(samples):
    noise, scene = Noise(0.5), max((sample.scene for sample in samples), key=lambda each: len(each.objects))
    needed = [item.id for item in scene.objects[:3]]
    shown = [noise(scene, Random(seed), needed) for seed in range(60)]
    spoilt = [each for each in shown if each is not scene]
    assert 20 < len(spoilt) < 40 and all(each in room for room in spoilt for each in needed)
    assert shown[:5] == [noise(scene, Random(seed), needed) for seed in range(5)]
    pairs = [pair for room in spoilt for pair in zip(room.objects, originals(room, scene), strict=True)]
    assert 0.5 < np.mean([item.label == scene.objects[source].label for item, source in pairs if source]) < 0.9
    assert any(source is None for _, source in pairs) and any(Layout(room).duplicates for room in spoilt)


@pytest.mark.parametrize(
    ("text", "target", "anchors"),
    [("the table under the lamp", "table-1", ("lamp-2",)), ("the chair at the end of the desk", "chair-1", ())],
)
def test_a_row_gets_the_anchor_that_its_target_bears_out(room, text, target, anchors):
    assert with_anchors(*row(room, text, target)).anchor_ids == anchors


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("The Trash Can next to the desk", "bin", "The object next to the desk"),
        ("this is a lamp. the lamp is on the desk", "lamp-1", "this is a object. the object is on the desk"),
        ("the chair closest to the door", "chair-3", "the chair closest to the door"),
        ("the table next to the other table", "table-1", "the table next to the other table"),
    ],
)
def test_a_name_is_left_out_only_where_the_sentence_stays_true(room, text, target, expected):
    assert without_name(*row(room, text, target)).text == expected


def test_twins_stay_where_the_sentence_speaks_of_them(room):
    assert twins_of(*row(room, "the chair next to the window", "chair-2")) == {10, 12}
    assert twins_of(*row(room, "the chair farthest from the blue chair", "chair-2")) == set()

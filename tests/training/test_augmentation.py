import re
from random import Random

import numpy as np
import pytest

import quatrope
from quatrope import Query
from quatrope.reading import to_scene
from quatrope.scenes import Viewpoint
from quatrope.scenes.canonical import CanonicalScene
from quatrope.training.examples import askew
from quatrope.training.noise import Noise, originals
from quatrope.training.rewording import by_place_alone, mirrored, twins_of, with_anchors, with_mentions


def row(room, text, target):
    return CanonicalScene(to_scene(room)), Query("room", text, (target,)), quatrope.parse(text)


def test_noise_spoils_its_share_of_rooms_and_keeps_what_is_needed(samples):
    noise, scene = Noise(0.5), max((sample.scene for sample in samples), key=lambda each: len(each.objects))
    needed = [item.id for item in scene.objects[:3]]
    shown = [noise(scene, Random(seed), needed) for seed in range(60)]
    corrupted = [each for each in shown if each is not scene]
    assert 20 < len(corrupted) < 40 and all(each in room for room in corrupted for each in needed)
    assert shown[:5] == [noise(scene, Random(seed), needed) for seed in range(5)]
    pairs = [pair for room in corrupted for pair in zip(room.objects, originals(room, scene), strict=True)]
    assert 0.5 < np.mean([item.label == scene.objects[source].label for item, source in pairs if source]) < 0.9
    assert any(source is None for _, source in pairs) and any(CanonicalScene(room).duplicates for room in corrupted)


@pytest.mark.parametrize(
    ("text", "target", "anchors"),
    [("the table under the lamp", "table-1", ("lamp-2",)), ("the chair at the end of the desk", "chair-1", ())],
)
def test_a_row_gets_the_anchor_that_its_target_bears_out(room, text, target, anchors):
    assert with_anchors(*row(room, text, target)).anchor_ids == anchors


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        (
            "The black Lamp on top of the desk",
            "lamp-1",
            {("on top of the desk", "lamp-1", "desk"), ("supporting the lamp", "desk", "lamp-1")},
        ),
        ("the table in front of the sofa", "table-2", {("in front of the sofa", "table-2", "sofa")}),
        ("the plant on the floor, by the piano", "plant", {("on the floor", "plant", "floor")}),
        ("the chair closest to the door", "chair-3", set()),
        ("the chair that is not next to the window", "chair-3", set()),
        ("the table next to the other table", "table-1", set()),
    ],
)
def test_a_name_is_left_out_only_where_the_sentence_stays_true(room, text, target, expected):
    queries = filter(None, (by_place_alone(*row(room, text, target), Random(seed)) for seed in range(20)))
    opening = r"^(find )?(it|the (object|thing|item))( that)?( is)? "
    assert {(re.sub(opening, "", each.text), *each.target_ids, *each.anchor_ids) for each in queries} == expected


def test_a_room_is_set_askew_whole_but_never_away_from_a_viewpoint(room):
    scene = to_scene(room)
    turned = askew(scene, [], Random(0), 1)
    before, after = (np.array([item.center for item in each.objects]) for each in (scene, turned))
    assert not np.allclose(before, after)
    np.testing.assert_allclose(*(np.linalg.norm(each - each[0], axis=1) for each in (before, after)))
    assert askew(scene, [Query("room", "the chair", viewpoint=Viewpoint((1, 1, 1)))], Random(0), 1) is scene


def test_twins_stay_where_the_sentence_speaks_of_them(room):
    assert twins_of(*row(room, "the chair next to the window", "chair-2")) == {10, 12}
    assert twins_of(*row(room, "the chair farthest from the blue chair", "chair-2")) == set()


def test_a_mirrored_row_swaps_its_sides_and_stays_true(room):
    scene, query = quatrope.Scene.from_dict(room), quatrope.Query("study", "the chair Left of the desk", ("chair-1",))
    image, swapped = mirrored(scene, query, quatrope.parse(query.text))
    assert swapped.text == "the chair right of the desk"
    assert quatrope.rerank(image, swapped.text, [0] * 19)["object_ids"] == ["chair-1"]
    loose = quatrope.Query("study", "the right chair is the one by the window, right?", ("chair-2",))
    assert mirrored(scene, loose, quatrope.parse(loose.text)) is None


def test_mentioned_objects_are_anchors(room):
    mentions = [["chair", ["chair-2"]], ["window", ["window"]], ["it", ["chair-2"]], ["piano", ["gone"]]]
    query = quatrope.Query("study", "a chair by the window", ("chair-2",), extra={"mentions": mentions})
    assert with_mentions(quatrope.Scene.from_dict(room), query).anchor_ids == ("window",)

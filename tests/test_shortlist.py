"""The pipeline's short cuts give the answers of the long way."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

import quatrope
from quatrope import shortlist
from quatrope.scenes.canonical import canonical


@pytest.fixture
def study(examples):
    return quatrope.read_scene(examples / "room.json")


@pytest.fixture
def shown(pipe):
    """The number of objects in each row that the selector reads."""
    counts = []
    hook = pipe.model.register_forward_pre_hook(
        lambda _, args, inputs: counts.extend(inputs["object_mask"].sum(dim=1).tolist()), with_kwargs=True
    )
    yield counts
    hook.remove()


def building(study, rooms):
    objects = [
        replace(item, id=f"{room} {item.id}", center=np.add(item.center, (6 * (room % 15), 5 * (room // 15), 0)))
        for room in range(rooms)
        for item in study.objects
    ]
    objects[-1] = replace(objects[-1], label="cactus")
    return quatrope.Scene("building", objects)


def test_the_selector_reads_only_what_is_in_doubt_unless_it_is_alone(pipe, study, shown):
    assert pipe(study, "the sofa")["object_ids"] == ["sofa"] and shown == []
    assert pipe(study, "the chair")["status"] == "ambiguous" and shown == [3]
    pipe(study, "the sofa", verify=False)
    assert shown == [3, 19]


def test_short_cuts_change_no_answer_and_neither_does_a_batch(pipe, samples):
    inputs = [{"scene": each.scene, "text": each.query.text, "viewpoint": each.query.viewpoint} for each in samples]
    for asked, answer, selected in zip(inputs, pipe(inputs), pipe.select(inputs), strict=True):
        alone = pipe(asked)
        assert answer["object_ids"] == alone["object_ids"] == pipe.postprocess(selected)["object_ids"]
        assert answer["candidates"][0]["score"] == pytest.approx(alone["candidates"][0]["score"], abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_objects_does_not_decide_which_are_shown(study, seed):
    scene, picked = building(study, 6), []
    for each in (scene, replace(scene, objects=Random(seed).sample(scene.objects, len(scene.objects)))):
        room, contenders = canonical(each), np.array([each.row("1 chair-1"), each.row("4 chair-2")])
        lists = (
            shortlist.for_description(room, "the chair by the wall near a lamp", contenders),
            shortlist.for_question(room, "is the cactus left of a chair?"),
        )
        picked.append([{each.objects[row].id for row in rows} for rows in lists])
    assert picked[0] == picked[1] and "5 plant" in picked[0][1] and len(picked[0][1]) == shortlist.MOST_ASKED


def test_a_building_is_searched_and_asked_about(pipe, study):
    scene = building(study, 210)
    assert pipe(scene, "the desk closest to the cactus")["object_ids"] == ["209 desk"]
    assert pipe.ask(scene, "how many chairs are there?") == "630"
    assert pipe.ask(scene, "what colour is the cactus?").object_ids == ["209 plant"]


def test_in_a_building_the_selector_sees_a_few_objects_as_it_would_among_all(pipe, study, shown):
    scene = building(study, 15)
    assert pipe(scene, "the chair")["status"] == "ambiguous" and shown == []
    assert pipe(scene, "the sofa")["status"] == "ambiguous" and shown == [15]
    room, rows = canonical(scene), np.array([10, 11, 13])
    few, every = (pipe.processor.encode(room, "the chair by the sofa", keep=keep) for keep in (rows, None))
    for name in ("object_attributes", "object_cues"):
        np.testing.assert_allclose(few[name], every[name][rows], atol=1e-4)


def test_a_kept_room_serves_only_an_equal_scene(pipe, room):
    assert pipe(room, "the red chair")["object_ids"] == ["chair-2"]
    room["objects"][10]["color"], room["objects"][11]["color"] = room["objects"][11]["color"], [40, 60, 160]
    answer = pipe(room, "the red chair")
    assert answer["object_ids"] == ["chair-1"]
    answer["candidates"][0]["center"][0] = 99
    assert pipe(room, "the red chair")["candidates"][0]["center"] == room["objects"][10]["center"]

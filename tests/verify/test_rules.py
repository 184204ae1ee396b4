import numpy as np
import pytest

from quatrope import Scene, rerank


def box(name, label, x, y, size=(0.5, 0.5, 0.9), z=None):
    return {"id": name, "label": label, "center": [x, y, size[2] / 2 if z is None else z], "size": list(size)}


def found(objects, text):
    answers = [rerank({"objects": order}, text, np.zeros(len(order))) for order in (objects, objects[::-1])]
    assert answers[0]["object_ids"] == answers[1]["object_ids"]
    return answers[0]["object_ids"]


def test_one_box_under_several_labels_is_counted_once():
    chairs = [box(f"chair {number}", "chair", number, 0) for number in range(1, 5)]
    again = [box("office", "office chair", 1, 0), box("arm", "armchair", 1, 0)]
    door = box("door", "door", 0, 0, (0.1, 0.9, 2))
    assert found([door, *chairs, *again], "the chair second closest to the door") == ["chair 2"]


def test_a_box_is_not_its_own_anchor_under_another_label():
    objects = [box("doubled", "cabinet", 0, 0), box("again", "desk", 0, 0), box("beside", "cabinet", 4, 0)]
    assert found([*objects, box("desk", "desk", 4.7, 0)], "the cabinet next to the desk") == ["beside"]


def test_the_very_label_comes_before_a_related_one():
    objects = [box("near", "trash can", 2, 0), box("far", "trash can", 4, 0), box("other", "bin", 3.2, 3)]
    objects += [box("desk", "desk", 0, 0), box("writing", "workstation", 5, 0)]
    assert found(objects, "the trash can closest to the desk") == ["near"]


def test_a_plural_anchor_prefers_the_label_in_the_plural():
    objects = [box("a", "chair", 0, 0), box("b", "chair", 4, 0), box("one", "book", 0.5, 0, (0.2, 0.2, 0.1))]
    objects += [box("many", "Books", 4.6, 0, (0.3, 0.3, 0.3))]
    assert found(objects, "the chair next to the books") == ["b"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the trash can in the kitchen", "by the stove"),
        ("the trash can in the bathroom", "by the toilet"),
        ("the trash can that is not in the kitchen area", "by the toilet"),
    ],
)
def test_a_part_of_a_home_is_known_by_its_things(text, expected):
    bins = [box("by the stove", "trash can", 1, 0), box("by the toilet", "trash can", 6, 0)]
    things = [box("stove", "stove", 0, 0), box("fridge", "refrigerator", 0, 1), box("toilet", "toilet", 7, 0)]
    assert found(bins + things, text) == [expected]


@pytest.mark.parametrize(("anchor", "expected"), [("window", "chair-2"), ("desk", "chair-1")])
def test_what_is_said_after_the_floor_is_said_of_the_target(room, anchor, expected):
    assert found(room["objects"], f"the chair on the floor next to the {anchor}") == [expected]


def test_things_that_are_fitted_together_are_on_one_another():
    window = box("window", "window", 0, 0, (1.2, 0.1, 1.2), z=1.5)
    curtain = box("curtain", "curtain", 0.75, 0.1, (0.4, 0.12, 2.2))
    assert found([window, curtain], "the curtain on the window") == ["curtain"]
    assert found([window, curtain | {"center": [3, 2, 1.1]}], "the curtain on the window") == []


@pytest.mark.parametrize("text", ["the tallest chair", "the tallest object", "the red chair left of the desk"])
def test_the_one_that_stands_out_in_a_crowd_is_checked_whatever_the_selector_says(text):
    crowd = [box(at, "chair", -2 - at % 10, 1 + at // 10) | {"color": [40, 40, 40]} for at in range(100)]
    odd = box("odd", "chair", -1, 5, (0.5, 0.5, 1.4)) | {"color": [170, 45, 40]}
    objects = [*crowd, box("desk", "desk", 0, 5, (1.2, 0.6, 0.7)), odd]
    answer = rerank({"objects": objects}, text, np.linspace(0, -1, 102), viewpoint={"position": [0, 0, 1.6]})
    assert answer["object_ids"] == ["odd"]


@pytest.mark.parametrize("shift", [-3, 3])
def test_a_thing_in_the_very_middle_is_seen_along_y_wherever_the_rest_stands(shift):
    objects = [box("table", "table", 0, 0), box("west", "chair", -1, 0), box("east", "chair", 1, 0)]
    objects += [box("floor", "floor", 0, 0, (8, 8, 0.02)), box("plant", "plant", shift, 2)]
    assert found(objects, "the chair left of the table") == ["west"]


@pytest.fixture(scope="module")
def hall():
    chairs = [box(at, "chair", 1 + 0.8 * (at % 50), 1 + 0.9 * (at // 50)) for at in range(3990)]
    return Scene.from_dict({"objects": [*chairs, box("door", "door", 0, 0.5, (0.1, 0.9, 2))]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("all the chairs", range(3990)),
        ("the chair closest to the door", [0]),
        ("the chair farthest from the door", [3949]),
        ("the chair second closest to the door", [50]),
    ],
)
def test_a_crowd_is_checked_to_its_last_member(hall, text, expected):
    scores = np.random.default_rng(0).normal(size=len(hall.objects))
    assert sorted(rerank(hall, text, scores)["object_ids"]) == list(expected)


def test_every_anchor_counts_however_many_and_however_far():
    tables = [box(f"table {at}", "table", 3 * at, 0) | {"score": 1 - at / 1000} for at in range(400)]
    chairs = [box("near", "chair", 1197.6, 0), box("between", "chair", 1.5, 2), box("far", "chair", 600, 900)]
    assert found(tables + chairs, "the chair closest to a table") == ["near"]
    assert found(tables + chairs, "the chair farthest from the table") == ["far"]


@pytest.mark.parametrize(
    ("label", "names"),
    [("tv_monitor", ("tv", "monitor")), ("washerDryer", ("washing machine", "dryer")), ("cup/bowl", ("cup", "bowl"))],
)
def test_a_label_for_two_things_answers_to_either(label, names):
    objects = [box("both", label, 0, 0), box("stand", "tv stand", 2, 0), box("sofa", "sofa", 0, 1)]
    assert [found(objects, f"the {name} near the sofa") for name in names] == [["both"], ["both"]]

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quatrope import parse
from quatrope.relations import RELATIONS


def outline(entity):
    relations = [
        f"[{'not ' * each.negated}{each.type}{each.rank if each.rank > 1 else ''}"
        f"{''.join(' ' + outline(anchor) for anchor in each.anchors)}]"
        for each in entity.relations
    ]
    return " ".join([*entity.attributes, entity.name + "*" * entity.plural, *relations])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The red office chair left of the desk.", "red office chair [left_of desk]"),
        ("the lamp on the table by the door", "lamp [on table [proximity door]]"),
        ("the plant between the sofa and the window", "plant [between sofa window]"),
        ("the second stool from the right", "stool [rightmost2]"),
        ("the largest box that is not on the shelf", "box [largest] [not on shelf]"),
        ("the black chair, not the red one", "black not red chair"),
        ("the chair that isn't red or blue", "not red not blue chair"),
        ("the non-red chair", "not red chair"),
        ("the chair that is not near the red sofa", "chair [not proximity red sofa]"),
        ("something blue", "blue something"),
        ("the desk with a printer on it", "desk [supporting printer]"),
        ("Find the piano. Pick the vase above it.", "vase [above piano]"),
        ("all the chairs by the window", "chair* [proximity window]"),
        ("the gizmo under the bed", "gizmo [under bed]"),
        ("THE OBJECT IS BEHIND THE COUCH", "object [behind couch]"),
        ("what's under the bench?", "what [under bench]"),
        ("next to the radiator", "one [proximity radiator]"),
        ("Start at the mirror. Below it stands a basket.", "basket [below mirror]"),
        ("the machine for drying clothes beside the sink", "machine for drying clothes [proximity sink]"),
    ],
)
def test_sentences(text, expected):
    assert outline(parse(text).target) == expected


@pytest.mark.parametrize(
    ("text", "target", "destination"),
    [
        ("Hey Jarvis, I'm freezing, could you close the window please", "window", None),
        ("get the green towel, sorry, the white one", "white towel", None),
        ("move the vase from the shelf onto the piano", "vase [from shelf]", "on piano"),
        ("bring me the vase on the piano", "vase [on piano]", None),
        ("turn the projector on", "projector", None),
        ("lay the suitcase on the bed", "suitcase", "on bed"),
        ("dim the light in the lounge", "light [inside lounge]", None),
        ("switch the lamps off", "lamp*", None),
        ("the crate behind me", "crate [behind me]", None),
        ("the stool least close to the bar", "stool [farthest bar]", None),
        ("the eleventh locker from the left", "locker [leftmost11]", None),
    ],
)
def test_commands(text, target, destination):
    parsed = parse(text)
    goal = parsed.destination and f"{parsed.destination.type} {outline(parsed.destination.anchors[0])}"
    assert (outline(parsed.target), goal) == (target, destination)


def test_a_length_a_count_and_sentences_that_ask_for_nothing():
    (relation,) = parse("the drum no more than 50 cm from the gate").target.relations
    assert (relation.at_least, relation.at_most) == (None, 0.5)
    assert parse("the three tallest plants").target.count == 3
    assert [(parse(text).target, parse(text).is_english) for text in ("never mind", "la mesa pequeña")] == [
        (None, True),
        (None, False),
    ]


def test_a_stated_viewpoint():
    parsed = parse("With your back to the door, the bed on the left")
    assert (parsed.view.type, outline(parsed.view.anchors[0]), outline(parsed.target)) == (
        "view_back_to",
        "door",
        "bed [leftmost]",
    )


WORDS = "the chair chairs desk it one not left of on with between and facing second , . near big 2 \u6905\u5b50".split()


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=5), max_size=40))
def test_any_words_give_a_finite_tree(words):
    parsed = parse(" ".join(["x", *words]))
    json.dumps(parsed.to_dict())
    relations = [each for entity in (parsed.target.walk() if parsed.target else ()) for each in entity.relations]
    assert all(each.anchors or not RELATIONS[each.type].needs_anchor for each in relations)

"""Checks of replies. Questions come with their marks and kinds, and relations are scored by their geometry."""

import math

import numpy as np
import pytest

from quatrope import GVerifierConfig, GVerifierModel, Viewpoint
from quatrope.answers import CANNOT_TELL, make_reply
from quatrope.hub_datasets.synthetic.annotated import read_marked
from quatrope.language.questions import QUESTION_KINDS, read_question
from quatrope.language.spans import build_parse
from quatrope.reading import to_scene
from quatrope.scenes.canonical import CanonicalScene
from quatrope.verify.replies import Reading, situated
from quatrope.verify.scores import SelectorScores

VERIFIER = GVerifierModel(GVerifierConfig(relations=[]))
# In the middle of the room, with the desk ahead and the window on the right.
NORTH = {"position": [2.4, 2.1, 1.5], "facing": math.pi / 2}


def reply(room, kind, marked, viewpoint=None, anchor=None):
    """The model is taken to know only the kind, and which object is the `anchor`."""
    sentence, scene = read_marked(marked), to_scene(room)
    parse, is_anchor = build_parse(sentence), np.array([item.id == anchor for item in scene.objects])
    question = read_question(sentence.text, bool(parse.views))
    seen = situated(VERIFIER, CanonicalScene(scene, Viewpoint.of(viewpoint)), question, parse)
    reading = Reading({kind: 1}, SelectorScores.from_logits(-9.0 * is_anchor), 0.01 + is_anchor)
    verdict = VERIFIER.reply(seen, question, parse, reading)
    return verdict and make_reply(scene, *verdict, show_ids=False)


@pytest.mark.parametrize(
    ("kind", "marked", "expected", "grounds"),
    [
        ("count", "how many [chairs]1*+ are there?", "3", {"chair-1", "chair-2", "chair-3"}),
        ("count", "how many [lamps]1*+ are [on]on(1,2) the [desk]2?", "1", {"lamp-1"}),
        ("count", "how many [pianos]1*+ are there?", "0", set()),
        ("parity", "is the number of [tables]1*+ odd or even?", "even", {"table-1", "table-2"}),
        ("whether", "is there a [chair]1* [by]proximity(1,2) the [window]2?", "yes", {"chair-2"}),
        ("whether", "is there a [plant]1* [on]on(1,2) the [desk]2?", "no", set()),
        ("whether", "is there a [lamp]1* [on]on(1,2) the [piano]2?", "no", set()),
        ("whether", "the [sofa]1* is [red]a1, true or false?", "false", set()),
        ("which", "[what]1* is [on]on(1,2) the [table]2?", "lamp", {"lamp-2"}),
        ("which", "[what]1* is the [monitor]2 [standing on]supporting(1,2)?", "desk", {"desk"}),
        ("which", "which [lamps]1*+ are there?", "lamps", {"lamp-1", "lamp-2"}),
        ("color", "what colour is the [chair]1* [by]proximity(1,2) the [window]2?", "red", {"chair-2"}),
        ("height", "how tall is the [desk]1*?", "0.76 m", {"desk"}),
        ("shape", "what shape is the [desk]1*?", "rectangular", {"desk"}),
        ("taller", "which is [taller]tallest(1), the [plant]1* or the [sofa]2*?", "plant", {"plant"}),
        ("smaller", "[sofa]1* versus bin, which takes less room?", "trash can", {"bin"}),
        ("where", "where is the [monitor]1*?", "on the desk", {"monitor", "desk"}),
        ("describe", "describe the [monitor]1*", "the black monitor on the desk", {"monitor", "desk"}),
        ("in_room", "NONE am i in the bathroom?", "no", set()),
    ],
)
def test_the_boxes_answer(room, kind, marked, expected, grounds):
    said = reply(room, kind, marked)
    assert (said, set(said.object_ids)) == (expected, grounds)


@pytest.mark.parametrize(
    ("kind", "marked", "anchor", "expected"),
    [
        ("side", "is the [bin]1* left or [right of]proximity(1,2) the [desk]2?", "desk", "right"),
        ("side", "next to the bin, which side is the [desk]1* on?", "bin", "left"),
        ("distance", "distance from [plant]1* to desk", "desk", "1.4 m"),
        ("nearer", "is the [door]1* closer to the desk or the sofa?", "door", "sofa"),
        ("farther", "is the [door]1* further from the desk or the sofa?", "door", "desk"),
        ("nearer", "is the [door]1* closer to the desk or the piano?", "door", CANNOT_TELL),
        ("more", "do the [chairs]1*+ outnumber the lamps?", "lamp-1", "yes"),
        ("more", "do the [lamps]1*+ outnumber the chairs?", "chair-1", "no"),
        ("same_size", "are the [sofa]1* and the bin of a size?", "bin", "no"),
    ],
)
def test_the_model_says_which_named_thing_is_the_anchor_and_the_boxes_are_measured(
    room, kind, marked, anchor, expected
):
    assert reply(room, kind, marked, anchor=anchor) == expected


@pytest.mark.parametrize(
    ("kind", "marked", "expected"),
    [
        ("way", "which way is the [window]1*?", "right"),
        ("way", "which way is the [monitor]1*?", "forward"),
        ("count", "how many [chairs]1*+ are [on my left]left_of(1,me)?", "2"),
        ("visible", "can i see the [monitor]1*?", "yes"),
        ("visible_behind", "can i see the [monitor]1* if i turn around?", "no"),
        ("reachable", "can i reach the [plant]1*?", "no"),
        ("nearer_me", "which is nearer, the [monitor]1* or the [door]2*?", "monitor"),
    ],
)
def test_the_speaker_is_placed_by_a_viewpoint_or_in_words_and_never_guessed(room, kind, marked, expected):
    stated = "i am [facing]view_facing(8) the [desk]8, with the [sofa]9 [behind me]view_back_to(9). "
    assert reply(room, kind, marked, NORTH) == reply(room, kind, stated + marked) == expected
    assert reply(room, kind, marked) == CANNOT_TELL


def test_a_pose_settles_which_of_several_things_the_speaker_is_at(room):
    stated = "i am [sitting on]view_from(2) a [chair]2 with the [plant]3 [on my right]view_right(3). "
    assert reply(room, "color", stated + "what colour is the [nearest]closest(1,me) [chair]1*?") == "red"


def test_a_way_is_clear_unless_something_stands_in_it():
    box = {"size": [1, 1, 1], "label": "cabinet"}
    places = [(0, 1.2), (-4, -4), (4, 4)]
    room = {"objects": [box | {"id": at, "center": [*place, 0.5]} for at, place in enumerate(places)]}
    north = {"position": [0, 0, 1.5], "facing": math.pi / 2}
    said = [reply(room, "clear", f"NONE can i walk {way}?", north) for way in ("forward", "backward", "left")]
    assert said == ["no", "yes", "yes"] and said[0].object_ids == [0]


def test_a_clock_direction_is_finer_than_a_side():
    box = {"size": [0.3, 0.3, 0.3]}
    things = {"vase": (1, 1.8), "lamp": (2, 0), "bag": (1, -1.8), "plant": (-3, 0)}
    room = {"objects": [box | {"id": name, "label": name, "center": [*at, 0.15]} for name, at in things.items()]}
    north = {"position": [0, 0, 1.5], "facing": math.pi / 2}
    asked = [f"[what]1* is [at my {hour} o'clock]right_of(1,me)?" for hour in ("one", 3, 5)]
    assert [reply(room, "which", each, north) for each in asked] == ["vase", "lamp", "bag"]


def test_every_kind_is_checked_but_the_other_and_a_parse_that_lost_a_thing_is_not(room):
    unchecked = [kind for kind in QUESTION_KINDS if reply(room, kind, "the [sofa]1*?", NORTH) is None]
    assert unchecked == ["other"]
    assert reply(room, "whether", "[plant]1* beside the desk, yes or no") is None


def test_what_the_room_lacks_cannot_be_told(room):
    assert reply(room, "color", "what colour is the [piano]1*?") == CANNOT_TELL
    assert reply(room, "shape", "what shape is the [bin]1*?") == CANNOT_TELL  # round or square
    for item in room["objects"]:
        del item["color"]
    assert reply(room, "color", "what colour is the [sofa]1*?") == CANNOT_TELL
    assert reply(room, "count", "how many [red]a1 [chairs]1*+ are there?") == CANNOT_TELL
    for item in room["objects"]:
        del item["label"]
    assert reply(room, "count", "how many [chairs]1*+ are there?") == CANNOT_TELL


@pytest.mark.parametrize(
    ("kind", "marked", "expected"),
    [
        ("parity", "is there an even number of [tables]1*+?", "yes"),
        ("count", "how many [chairs]1*+ are [around]proximity(1,me) me?", "3"),
        ("which", "[what there is to see]1* [on]on(1,2) the [table]2", "lamp"),
        ("same_color", "are the two [lamps]1*+ the same colour?", "no"),
        ("shape", "is the [desk]1* round or a rectangle?", "rectangle"),
        ("side", "which side of the sofa is the [bin]1* on?", "right"),
    ],
)
def test_a_reply_takes_the_form_that_the_question_asks_for(room, kind, marked, expected):
    room["objects"][9]["color"] = [30, 30, 30]
    assert reply(room, kind, marked, anchor="sofa") == expected


def test_with_nothing_else_to_compare_with_it_is_the_speaker_but_not_in_place_of_what_is_missing(room):
    viewpoint = {"position": [2.0, 3.0, 1.6], "facing": 0}
    assert reply(room, "nearer", "which is closer, the [desk]1* or the [sofa]2*?", viewpoint) == "desk"
    assert reply(room, "distance", "how far to the [sofa]1*?", viewpoint).endswith(" m")
    assert reply(room, "distance", "how far is the [sofa]1* from the piano?", viewpoint) == CANNOT_TELL


def test_a_question_that_wants_a_yes_or_a_no_gets_no_other_reply(room):
    assert reply(room, "where", "can i see the [desk]1* from where i am?") is None

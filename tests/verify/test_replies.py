"""Replies to questions. Sentences come with their marks, and relations are scored by their geometry."""

import math

import numpy as np
import pytest

from quatrope import GVerifierConfig, GVerifierModel, Viewpoint
from quatrope.answers import make_reply
from quatrope.hub_datasets.synthetic.annotated import read_marked
from quatrope.language.spans import build_parse
from quatrope.reading import to_scene
from quatrope.scenes.canonical import CanonicalScene
from quatrope.verify.scores import SelectorScores

VERIFIER = GVerifierModel(GVerifierConfig(relations=[]))
# In the middle of the room, with the desk ahead and the window on the right.
NORTH = {"position": [2.4, 2.1, 1.5], "facing": math.pi / 2}


def reply(room, marked, viewpoint=None):
    sentence, scene = read_marked(marked), to_scene(room)
    flat = SelectorScores.from_logits(np.zeros(len(scene.objects)))
    verdict = VERIFIER.reply(CanonicalScene(scene, Viewpoint.of(viewpoint)), sentence.text, build_parse(sentence), flat)
    return verdict and make_reply(scene, *verdict, show_ids=False)


@pytest.mark.parametrize(
    ("marked", "expected", "grounds"),
    [
        ("how many [chairs]1*+ are there?", "3", {"chair-1", "chair-2", "chair-3"}),
        ("how many [lamps]1*+ are [on]on(1,2) the [desk]2?", "1", {"lamp-1"}),
        ("how many [pianos]1*+ are there?", "0", set()),
        ("is the number of [tables]1*+ odd or even?", "even", {"table-1", "table-2"}),
        ("is there a [chair]1* [by]proximity(1,2) the [window]2?", "yes", {"chair-2"}),
        ("is there a [plant]1* [on]on(1,2) the [desk]2?", "no", set()),
        ("is there a [lamp]1* [on]on(1,2) the [piano]2?", "no", set()),
        ("is the [sofa]1* [red]a1?", "no", set()),
        ("[what]1* is [on]on(1,2) the [table]2?", "lamp", {"lamp-2"}),
        ("[what]1* is the [monitor]2 [standing on]supporting(1,2)?", "desk", {"desk"}),
        ("what colour is the [chair]1* [by]proximity(1,2) the [window]2?", "red", {"chair-2"}),
        ("is the [bin]1* left or [right of]proximity(1,2) the [desk]2?", "right", {"bin", "desk"}),
        ("how far is the [plant]1* [from]proximity(1,2) the [desk]2?", "1.4 m", {"plant", "desk"}),
        ("how tall is the [desk]1*?", "0.76 m", {"desk"}),
        ("which is [closer to]closest(1,3) the [door]3, the [desk]1* or the [sofa]2*?", "sofa", {"sofa", "door"}),
        ("which is [taller]tallest(1), the [plant]1* or the [sofa]2*?", "plant", {"plant"}),
        ("where is the [monitor]1*?", "on the desk", {"monitor", "desk"}),
        ("describe the [monitor]1*", "the black monitor on the desk", {"monitor", "desk"}),
    ],
)
def test_the_boxes_answer(room, marked, expected, grounds):
    said = reply(room, marked)
    assert (said, set(said.object_ids)) == (expected, grounds)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("which way is the [window]1*?", "right"),
        ("which way is the [monitor]1*?", "forward"),
        ("how many [chairs]1*+ are [on my left]left_of(1,me)?", "2"),
        ("can i see the [monitor]1*?", "yes"),
        ("can i see the [monitor]1* if i turn around?", "no"),
        ("can i reach the [plant]1*?", "no"),
    ],
)
def test_the_speaker_is_placed_by_a_viewpoint_or_in_words_and_never_guessed(room, marked, expected):
    stated = "i am [facing]view_facing(8) the [desk]8, with the [sofa]9 [behind me]view_back_to(9). "
    assert reply(room, marked, NORTH) == reply(room, stated + marked) == expected
    assert reply(room, marked) is None


def test_a_pose_settles_which_of_several_things_the_speaker_is_at(room):
    stated = "i am [sitting on]view_from(2) a [chair]2 with the [plant]3 [on my right]view_right(3). "
    assert reply(room, stated + "what colour is the [nearest]closest(1,me) [chair]1*?") == "red"


@pytest.mark.parametrize(
    "marked",
    [
        "is the [door]1* open?",
        "is the [door]1* [open]a1?",
        "what is the [desk]1* made of?",
        "what shape is the [table]1* [by]proximity(1,2) the [sofa]2?",
        "what colour is the [piano]1*?",
        "NONE what time is it?",
    ],
)
def test_what_boxes_cannot_show_has_no_reply(room, marked):
    assert reply(room, marked) is None


def test_a_scene_without_colours_or_labels_is_not_taken_to_lack_them(room):
    for item in room["objects"]:
        del item["color"]
    assert reply(room, "what colour is the [sofa]1*?") is None
    assert reply(room, "how many [red]a1 [chairs]1*+ are there?") is None
    for item in room["objects"]:
        del item["label"]
    assert reply(room, "how many [chairs]1*+ are there?") is None

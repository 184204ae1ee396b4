"""What a parse means in a room. Sentences come with their marks, and relations are scored by their geometry."""

import math

import numpy as np
import pytest

from quatrope import GVerifierConfig, GVerifierModel, InputError, register_relation
from quatrope.hub_datasets.synthetic.annotated import read_marked
from quatrope.language.spans import build_parse
from quatrope.relations import RELATIONS

VERIFIER = GVerifierModel(GVerifierConfig(relations=[]))
RED, BLUE = [170, 45, 40], [50, 85, 170]


def box(name, label, x, y, size=(0.5, 0.5, 0.9), bottom=0.0, **fields):
    return {"id": name, "label": label, "center": [x, y, bottom + size[2] / 2], "size": list(size), **fields}


OFFICE = [
    box("floor", "floor", 4, 3, (8, 6, 0.02), -0.01),
    box("door", "door", 0, 1, (0.1, 0.9, 2)),
    box("window", "window", 4, 6, (1.5, 0.1, 1.2), 1),
    box("desk", "desk", 7, 3, (0.8, 1.6, 0.75)),
    box("table", "table", 2, 4, (1, 1, 0.45)),
    box("west", "chair", 1, 1, color=RED),
    box("middle", "chair", 4, 0.7, color=BLUE),
    box("east", "chair", 6.2, 3, (0.6, 0.6, 1.2), color=BLUE),
    box("on desk", "cup", 7, 2.6, (0.1, 0.1, 0.1), 0.75),
    box("on table", "cup", 2, 4, (0.1, 0.1, 0.1), 0.45),
    box("laptop", "laptop", 7, 3.1, (0.3, 0.3, 0.2), 0.75),
]
NORTH = {"position": [4, 2.5, 1.5], "facing": math.pi / 2}


def ask(marked, objects=OFFICE, **options):
    sentence = read_marked(marked)
    scene, scores = {"objects": objects}, np.zeros(len(objects))
    return VERIFIER.rerank(scene, sentence.text, scores, parser=lambda text: build_parse(sentence), **options)


def found(marked, objects=OFFICE, **options):
    answer = ask(marked, objects, **options)
    assert answer["status"] == "found", answer["reason"] or answer["alternatives"]
    return sorted(answer["object_ids"])


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("the [nearest]closest(1,me) [chair]1*", ["middle"]),
        ("the [chair]1* [behind me]behind(1,me)", ["middle"]),
        ("the [chair]1* [on my right]right_of(1,me)", ["east"]),
        ("the [cup]1* [to my left]left_of(1,me)", ["on table"]),
        ("[what]1* am i [looking at]looking_at(1,me)", ["window"]),
        ("the [chair]1* [three and a half metres]= [away]proximity(1,me)", ["west"]),
    ],
)
def test_the_speaker_is_an_anchor(marked, expected):
    assert found(marked, viewpoint=NORTH) == expected


def test_a_pose_may_be_stated_in_words():
    pose = "i am [at]view_from(2) the [table]2 [facing]view_facing(3) the [desk]3, "
    assert found(pose + "the [nearest]closest(1,me) [cup]1*") == ["on table"]
    pose = "[facing]view_facing(2) the [door]2 with the [table]3 [on my right]view_right(3), "
    assert found(pose + "the [cup]1* [behind me]behind(1,me)") == ["on desk"]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("the [chair]1* [within]proximity(1,2) [3 ft]< of the [door]2", ["west"]),
        ("the [chair]1* over [five meters]> [from]proximity(1,2) the [door]2", ["east"]),
        ("the [chair]1* about [4 m]= [from]proximity(1,2) the [door]2", ["middle"]),
        ("the [120 cm]= [tall]height(1) [chair]1*", ["east"]),
        ("the [cup]1* [half a metre]= [up]elevation(1)", ["on table"]),
        ("the [two]#1 [chairs]1*+ [closest to]closest(1,2) the [door]2", ["middle", "west"]),
        ("all [chairs]1*+ [except]except(1,2) the [red]a2 [one]2", ["east", "middle"]),
        ("[everything]1*+ [on]on(1,2) the [desk]2", ["laptop", "on desk"]),
        ("the [door]1* and the [red]a2 [chair]2*", ["door", "west"]),
        ("the [chair]1* [taller than]taller_than(1,2) the [red]a2 [one]2", ["east"]),
    ],
)
def test_lengths_counts_and_sets(marked, expected):
    assert found(marked) == expected


def test_any_rank_is_counted():
    row = [box("door", "door", 0, 0), *(box(at, "chair", at, 0) for at in range(1, 15))]
    assert found("the [twelfth]^ [chair]1* [from]closest(1,2) the [door]2", row) == [12]


def test_a_destination_is_not_where_the_thing_is():
    answer = ask("move the [cup]1* [from]from(1,2) the [table]2 [onto]>on(3) the [desk]3")
    assert (answer["object_ids"], answer["destination"]) == (["on table"], {"relation": "on", "object_ids": ["desk"]})
    answer = ask("put [this]1* [under]>under(2) the [table]2")
    assert answer["object_ids"] == answer["destination"]["object_ids"] == ["table"]
    assert ask("the [desk]1*")["destination"] is None


def test_each_status():
    tied = ask("the [cup]1*")
    assert (tied["status"], sorted(tied["object_ids"] + tied["alternatives"])) == ("ambiguous", ["on desk", "on table"])
    assert tied["question"] == "The one on the desk, or the one on the table?"
    mixed = ask("the [seat]1*", [box("s", "stool", 0, 0), box(1, "chair", 1, 0), box(2, "chair", 2, 0)])
    assert mixed["question"] in ("The stool, or one of the chairs?", "One of the chairs, or the stool?")
    absent = ask("the [chair]1* [within]proximity(1,2) [10 cm]< of the [window]2")
    assert (absent["status"], absent["reason"]) == ("absent", "no chair is at most 0.1 m from the window")
    assert absent["object_ids"] == [] and absent["candidates"][0]["score"] < 0.5
    for marked in (
        "NONE stop",
        "FOREIGN la chaise",
        "[what]1* is [under it]under(1,prev)",
        "the [other]other(1) [one]1*",
    ):
        answer = ask(marked)
        assert (answer["status"], answer["object_ids"]) == ("not_understood", []) and answer["reason"]


def test_a_follow_up_goes_by_the_previous_answer():
    previous = ask("the [cup]1* [on]on(1,2) the [desk]2")
    assert found("the [other]other(1) [one]1*", previous=previous) == ["on table"]
    assert found("[what]1* is [next to it]proximity(1,prev)", previous=previous) == ["laptop"]
    assert found("wash [it]1*", previous=previous) == ["on desk"]
    assert found("the [tall]tallest(1) [one]1*", previous=ask("the [blue]a1 [chair]1*")) == ["east"]
    with pytest.raises(InputError, match="previous"):
        ask("the [cup]1*", previous="on desk")


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [("rack seven", "r7"), ("rack number 12", "r12"), ("shelf b", "sb"), ("p-102", "P-102"), ("fan 101", "P-101")],
)
def test_a_tag_matches_a_label_or_an_id_exactly(phrase, expected):
    labels = {"r7": "Rack_07", "r12": "Rack_12", "sa": "shelfA", "sb": "shelfB", "P-101": "fan", "P-102": "fan"}
    objects = [box(name, label, at, 0) for at, (name, label) in enumerate(labels.items())]
    assert found(f"[{phrase}]1*", objects) == [expected]
    assert ask("[rack 1]1*", objects)["status"] == "absent"


def house(**regions):
    things = [box("g", "floor", 5, 3, (10, 6, 0.02)), box("u", "floor", 5, 3, (10, 6, 0.02), 2.8)]
    things += [
        box("stove", "stove", 1, 1),
        box("s1", "sink", 2, 1),
        box("wc", "toilet", 9, 5),
        box("down", "sink", 8, 5),
    ]
    things += [box("tub", "bathtub", 1, 1, bottom=2.8), box("up", "sink", 2, 1, bottom=2.8)]
    return [each | {"region": regions.get(each["id"])} for each in things]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("the [upstairs]a1 [sink]1*", "up"),
        ("the [sink]1* [on]inside(1,2) the [second floor]2", "up"),
        ("the [sink]1* [in]inside(1,2) the [kitchen]2", "s1"),
        ("the [sink]1* [in]inside(1,2) the [downstairs]a2 [bathroom]2", "down"),
        ("the [sink]1* [by]proximity(1,2) the [stove]2", "s1"),
    ],
)
def test_rooms_and_storeys_are_known_by_floors_and_things(marked, expected):
    assert found(marked, house()) == [expected]


def test_nothing_else_stands_in_for_a_thing_that_is_on_another_storey():
    assert ask("the [stove]1* [upstairs]a1", house())["reason"] == "no stove is upstairs"


def test_a_stated_region_comes_first():
    objects = house(s1="Bedroom 1", up="Bedroom 2", down="kitchen")
    assert found("the [sink]1* [in]inside(1,2) the [kitchen]2", objects) == ["down"]
    assert found("the [sink]1* [in]inside(1,2) [bedroom two]2", objects) == ["up"]
    assert found("the [sink]1* [in]inside(1,2) the [dairy section]2", house(up="Dairy", s1="bakery")) == ["up"]
    assert sorted(ask("the [sink]1* [in]inside(1,2) the [bedroom]2", objects)["question"].split()).count("Bedroom") == 2


def test_a_new_relation_is_one_registered_definition(monkeypatch):
    monkeypatch.setitem(RELATIONS, "level_with", None)
    register_relation("level_with", "pair", lambda pairs: np.exp(-abs(pairs.offset[..., 2]) / 0.1))
    answer = ask("the [cup]1* [level with]level_with(1,2) the [laptop]2")
    assert (answer["object_ids"], answer["relations"][0]["text"]) == (["on desk"], "level with the laptop")


def test_a_part_with_no_box_stands_for_what_holds_it():
    assert found("wipe the [screen]1* [on]on(1,2) the [laptop]2") == ["laptop"]
    assert ask("pour [water]1* [into]>inside(2) the [cup]2 [on]on(2,3) the [desk]3")["object_ids"] == ["on desk"]
    assert ask("the [kettle]1* [on]on(1,2) the [desk]2")["status"] == "absent"
    lidded = [*OFFICE, box("lid", "lid", 7, 3.5, (0.1, 0.1, 0.02), 0.75)]
    assert found("the [lid]1* [on]on(1,2) the [desk]2", lidded) == ["lid"]


def test_tags_may_stand_apart_from_their_name():
    bays = [box(f"b{number}", f"bay {number}", 2 * number, 0) for number in range(1, 5)]
    assert found("open [bay]1* 2, no, [4]a1", bays) == ["b4"]
    assert found("sweep [bays one]1* and [three]2*", bays) == ["b1", "b3"]
    assert found("not bay 2, do [number three]1*", bays) == ["b3"]


def test_a_length_may_stand_straight_before_its_noun():
    planks = [box(length, "plank", length, 0, (0.2, length, 0.05)) for length in (1, 2, 3)]
    assert found("the [two metre]= [plank]1*", planks) == [2]


def test_a_thing_beside_another_is_near_it_and_not_on_it():
    assert found("the [thing]1* [next to]proximity(1,2) the [desk]2") == ["east"]


def test_an_unnamed_thing_is_none_of_those_that_are_named():
    objects = [*OFFICE, box("pen", "pen", 7, 3.35, (0.1, 0.02, 0.02), 0.75)]
    marked = "the [thing]1* [on]on(1,2) the [desk]2 [next to]proximity(2,3) the [laptop]3"
    assert ask(marked, objects)["object_ids"] in (["pen"], ["on desk"])


def test_a_wall_says_less_of_a_place_than_a_thing_does():
    objects = [
        box("wall", "wall", 0, 3, (0.1, 6, 2.5)),
        box("door", "door", 0.05, 1, (0.1, 0.9, 2)),
        box("switch", "light switch", 0.06, 1.6, (0.02, 0.1, 0.1), 1.1),
        box("wardrobe", "wardrobe", 0.4, 2.8, (0.7, 1.2, 2)),
    ]
    assert ask("the [thing]1* [on]on(1,2) the [wall]2 [by]proximity(1,3) the [door]3", objects)["object_ids"] == [
        "switch"
    ]


def test_these_are_in_the_speakers_hand_and_not_everything():
    assert ask("put [these]1*+ [on]>on(2) the [desk]2")["object_ids"] == ["desk"]
    assert ask("clean [them]1*+")["status"] == "not_understood"


@pytest.mark.parametrize(("word", "status"), [("read", "found"), ("rde", "found"), ("rod", "ambiguous")])
def test_only_a_slip_is_taken_for_a_colour(word, status):
    answer = ask(f"the [{word}]a1 [chair]1*")
    assert answer["status"] == status and "west" in answer["object_ids"] + answer["alternatives"]


def test_a_lone_slip_is_not_taken_for_another_language():
    assert found("FOREIGN latpop") == ["laptop"]
    assert ask("FOREIGN ventana")["status"] == "not_understood"


def test_a_wider_class_finds_a_thing_that_the_catalogue_files_elsewhere():
    assert found("the [computer]1*") == ["laptop"]


def test_a_refusal_of_an_unnamed_thing_is_plain_english():
    assert ask("[what]1* is [above]above(1,2) the [window]2")["reason"] == "nothing is above the window"


@pytest.mark.parametrize(
    ("name", "verb"), [("clothes", "are"), ("scissors", "are"), ("boxes", "are"), ("canvas", "is")]
)
def test_a_refusal_agrees_in_number(name, verb):
    assert ask(f"the [green]a1 [{name}]1*", [box(1, name, 0, 0, color=RED)])["reason"] == f"no {name} {verb} green"

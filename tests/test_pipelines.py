import copy
import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import quatrope
from quatrope import InputError, read_queries
from quatrope.training.examples import turned
from quatrope.utils.hardware import answering_dtype, fast_dtype


@pytest.mark.parametrize("verify", [True, False])
def test_the_bundled_weights_answer_the_examples(pipe, room, examples, verify):
    queries = list(read_queries(examples / "queries.jsonl"))[: None if verify else 2]
    answers = pipe(scene=room, text=[query.text for query in queries], verify=verify)
    assert isinstance(pipe, transformers.Pipeline)
    assert [tuple(each["object_ids"]) for each in answers] == [query.target_ids for query in queries]
    scores = [each["score"] for each in answers[0]["candidates"]]
    assert scores == sorted(scores, reverse=True) and sum(scores) == pytest.approx(1)
    assert bool(answers[0]["relations"]) == verify


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the red object", "chair-2"),
        ("something blue", "chair-1"),
        ("the blue object near the desk", "chair-1"),
        ("the tallest object", "door"),
        ("the biggest thing", "sofa"),
        ("the table that is not brown", "table-2"),
        ("the chair that is neither red nor black", "chair-1"),
    ],
)
def test_a_thing_is_found_by_its_looks(pipe, room, text, expected):
    assert pipe(scene=room, text=text)["object_ids"] == [expected]


def test_a_no_or_a_second_is_not_read_past(pipe, room):
    assert pipe(room, "the chair with no plant next to it")["object_ids"] in (["chair-1"], ["chair-3"])
    assert pipe(room, "the second closest chair to the window")["object_ids"] == ["chair-1"]


@pytest.mark.parametrize("angle", [np.pi / 2, np.pi, 2.0, -1.2])
def test_scores_do_not_depend_on_how_a_room_is_turned(pipe, samples, angle):
    for sample in samples[::3]:
        scene = replace(sample.scene, objects=[replace(item, yaw=item.yaw or 0.0) for item in sample.scene.objects])
        before, after = (
            {
                each["id"]: each["score"]
                for each in pipe(room, sample.query.text, viewpoint=viewer_position)["candidates"]
            }
            for room, viewer_position in ((scene, sample.query.viewpoint), turned(scene, sample.query.viewpoint, angle))
        )
        assert after == pytest.approx(before, abs=1e-3)


def test_a_batch_gives_what_single_calls_give(pipe, samples):
    inputs = [{"scene": each.scene, "text": each.query.text, "viewpoint": each.query.viewpoint} for each in samples]
    for batched, single in zip(pipe(inputs), map(pipe, inputs), strict=True):
        assert batched["object_ids"] == single["object_ids"]
        assert batched["candidates"][0]["score"] == pytest.approx(single["candidates"][0]["score"], abs=1e-4)


def test_an_endless_input_streams(selector, room):
    endless = itertools.repeat({"scene": room, "text": "the chair"})
    assert len(next(quatrope.pipeline(selector)(endless, verify=False, top_k=3))["candidates"]) == 3


@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.parametrize("as_file", [False, True])
def test_each_input_is_read_when_it_is_yielded(pipe, room, tmp_path, batch_size, as_file):
    def changing():
        record = {"scene": tmp_path / "room.json" if as_file else room, "text": "the sofa"}
        for name in ("first", "second", "third"):
            next(each for each in room["objects"] if each["label"] == "sofa")["id"] = name
            (tmp_path / "room.json").write_text(json.dumps(room))
            yield record

    answers = pipe(changing(), batch_size=batch_size)
    assert [each["object_ids"] for each in answers] == [["first"], ["second"], ["third"]]


def test_a_loop_has_each_answer_before_it_yields_the_next(pipe, room):
    answers = []

    def asking():
        for asked, text in enumerate(["the sofa", "the door", "the desk"]):
            assert len(answers) == asked
            yield {"scene": room, "text": text}

    for answer in pipe(asking()):
        answers.append(answer["object_ids"][0])
    assert answers == ["sofa", "door", "desk"]


def test_a_viewpoint_counts_in_every_form_of_call(pipe, room):
    text, behind, before = "the chair left of the desk", {"position": [2.3, 6, 1.6]}, {"position": [2.3, 0, 1.6]}
    record = {"scene": room, "text": text}
    answers = [pipe(room, text, viewpoint=behind), pipe(record, viewpoint=behind), pipe(record | {"viewpoint": behind})]
    answers += [*pipe([record], viewpoint=behind), *pipe(iter([record]), viewpoint=behind)]
    answers += [*pipe(room, [text], viewpoint=[behind]), *pipe([record | {"viewpoint": behind}], viewpoint=before)]
    assert [each["object_ids"] for each in answers] == [["chair-2"]] * 7
    assert pipe(record, viewpoint=before)["object_ids"] == ["chair-1"]


def test_odd_rooms_get_answers(pipe):
    point = {"id": 0, "center": [0, 0, 0], "size": [0, 0, 0]}
    texts = [
        "the leftmost chair between the chairs",
        "the chair closest to the chair",
        "facing the chair, the red one on it",
    ]
    for objects in (
        [point],
        [point | {"label": "chair"}],
        [point | {"id": number, "label": "chair"} for number in range(3)],
    ):
        for answer in pipe(scene={"objects": objects}, text=texts):
            assert sum(each["score"] for each in answer["candidates"]) == pytest.approx(1)


def test_an_answer_copies_as_a_plain_dict(pipe, room):
    answer = pipe(scene=room, text="the sofa")
    assert type(copy.deepcopy(answer)) is dict and copy.deepcopy(answer) == answer


def test_the_bundled_model_replies_to_questions(pipe, room, cli, examples):
    asked = ["How many chairs are there?", "What colour is the chair by the window?", "Is the door locked?"]
    assert pipe.ask(room, asked) == ["3", "red", "I cannot tell"]
    assert pipe.ask(room, "I am sitting on the sofa, facing the desk. Which way is the door?") == "left"
    assert cli("ask", examples / "room.json", "what is the monitor on?") == (
        0,
        "desk (id desk)\n",
        "From: desk (id desk).\n",
    )


def test_the_model_alone_replies_and_the_verifier_corrects_it(pipe, room):
    sides = ["is the bin left or right of the desk?", "is the desk left or right of the bin?"]
    assert pipe.ask(room, [*sides, "what is the sofa made of?"], verify=False) == ["right", "left", "I cannot tell"]
    chairs = [{"id": at, "label": "chair", "center": [at, 0, 0.4], "size": [0.5, 0.5, 0.8]} for at in range(37)]
    said = [pipe.ask({"objects": chairs}, "how many chairs are there?", verify=verify) for verify in (False, True)]
    assert said[0] != said[1] == "37"


def test_a_selector_whose_other_heads_have_drifted_does_not_read_the_questions(room, awake):
    drifted = quatrope.pipeline(awake(quatrope.QuatRoPEForGrounding.from_pretrained()))
    assert drifted.ask(room, "how many chairs are there?") == "3" and drifted.replier.selector is not drifted.model


def test_wrong_calls(pipe, room):
    with pytest.raises(InputError, match="no option verfy"):
        pipe(scene=room, text="the sofa", verfy=False)
    with pytest.raises(InputError, match=r"pipe\(scene"):
        pipe("the sofa")


def test_precision_follows_the_hardware(pipe):
    assert pipe.model.dtype == torch.float32
    assert answering_dtype("cpu", 7_000_000_000) == fast_dtype("cpu")
    assert (fast_dtype("cpu") == torch.bfloat16) == bool(torch.cpu.get_capabilities().get("avx512_bf16"))

from random import Random

import numpy as np
import pytest
import torch
from transformers import AutoModel

import quatrope
from quatrope import GVerifierConfig, GVerifierModel, InputError, rerank
from quatrope.modeling_gverifier import printed_encoding, rotary_encoding
from quatrope.relations import INVERSE
from quatrope.training.recipe import load_recipe
from quatrope.training.verifying import VerifyTask, generated_triples, with_negatives


def by_label(room, label):
    """A selector that knows names and no positions."""
    return np.array([4.0 * (each["label"] == label) - 2 for each in room["objects"]])


def test_equation_6_as_printed_cannot_tell_right_from_above():
    offsets = torch.tensor([[1.0, 0, 0], [0, 0, 1.0], [0.3, -2, 1]])
    encoded = printed_encoding(offsets, 8)
    expected = [
        sum((np.cos if k % 2 else np.sin)(delta * 10000 ** (-2 * (k // 2) / 8)) for delta in (0.3, -2, 1))
        for k in range(8)
    ]
    np.testing.assert_allclose(encoded[2], expected, atol=1e-5)
    torch.testing.assert_close(encoded[0], encoded[1])
    assert not torch.allclose(*rotary_encoding(offsets)[:2], atol=0.1)


@pytest.mark.parametrize(
    "settings",
    [{}, {"fusion": "sum"}, {"geometry": "printed"}, {"geometry": "none", "relation_embedding": False}, "language"],
)
def test_each_variant_learns_saves_and_loads(settings, backbone, tmp_path):
    settings = {"language_model": str(backbone), "language_size": 32} if settings == "language" else settings
    torch.manual_seed(0)
    task = VerifyTask(load_recipe("verifier", {"config": settings | {"hidden_size": 16}, "validation_rows": 0}), [], [])
    batch, losses = task.collate([task.example(index) for index in range(32)]), []
    optimizer = torch.optim.Adam(task.model.parameters(), 1e-2)
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(task.model(**batch).loss)
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.9 * losses[0]
    task.model.save_pretrained(tmp_path)
    assert torch.equal(AutoModel.from_pretrained(tmp_path)(**batch).similarity, task.model(**batch).similarity)


def test_the_hard_negatives_are_of_the_papers_three_kinds():
    triple = next(each for each in generated_triples("1") if each.relation == "left_of")
    true, *negatives = (row[:3] for row in with_negatives(triple, Random(0)))
    assert (INVERSE["left_of"], *true[1:]) in negatives
    assert any(row[0] not in ("left_of", "right_of") and row[1:] == true[1:] for row in negatives)
    assert any(row[0] == "left_of" and row[1:] != true[1:] for row in negatives)


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("the chair left of the desk", "chair", "chair-1"),
        ("the chair farthest from the plant", "chair", "chair-3"),
        ("the chair second closest to the door", "chair", "chair-1"),
        ("the lamp on the table by the door", "lamp", "lamp-2"),
        ("the lamp that is not on the desk", "lamp", "lamp-2"),
        ("the table between the door and the couch", "table", "table-1"),
        ("the taller table", "table", "table-1"),
        ("facing the desk, the chair on the right", "chair", "chair-2"),
        ("the bin next to the desk", "trash can", "bin"),
    ],
)
def test_it_reranks_logits_and_probabilities_alike(room, text, label, expected):
    logits = by_label(room, label)
    first, second = rerank(room, text, torch.tensor(logits)), rerank(room, text, np.exp(logits) / np.exp(logits).sum())
    assert first["object_ids"] == second["object_ids"] == [expected]
    assert first["candidates"][0]["score"] == pytest.approx(second["candidates"][0]["score"])


def test_the_answer_names_each_relation_and_its_anchors(room):
    (relation,) = rerank(room, "the table between the door and the couch", by_label(room, "table"))["relations"]
    assert (relation["type"], relation["anchor_ids"]) == ("between", ["door", "sofa"]) and relation["score"] > 0.5


def test_a_chain_is_explained_link_by_link(room):
    relations = rerank(room, "the lamp on the table by the door", by_label(room, "lamp"))["relations"]
    assert [(each["subject_id"], each["type"], each["anchor_ids"]) for each in relations] == [
        ("lamp-2", "on", ["table-1"]),
        ("table-1", "proximity", ["door"]),
    ]


def test_left_follows_the_viewpoint(room):
    for position, expected in (([2.5, 0.5, 1.6], "lamp-2"), ([2.5, 3.9, 1.6], "lamp-1")):
        viewpoint = {"position": position, "facing": np.pi / 2 * np.sign(2 - position[1])}
        assert rerank(room, "the leftmost lamp", by_label(room, "lamp"), viewpoint=viewpoint)["object_ids"] == [
            expected
        ]


def test_anchor_scores_choose_among_anchors(room):
    for anchor, expected in (("lamp-1", "chair-1"), ("lamp-2", "chair-3")):
        anchors = [float(each["id"] == anchor) for each in room["objects"]]
        room["objects"][11]["label"] = "stool"
        assert rerank(room, "the chair closest to the lamp", by_label(room, "chair"), anchors)["object_ids"] == [
            expected
        ]


def test_alpha_runs_from_the_selector_to_the_geometry(room):
    scores = by_label(room, "chair") + np.eye(19)[12]
    for alpha, expected in ((0, "chair-3"), (1, "chair-2")):
        verifier = GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier", alpha=alpha)
        assert verifier.rerank(room, "the chair closest to the window", scores)["object_ids"] == [expected]
        assert rerank(room, "the chair closest to the window", scores, alpha=alpha)["object_ids"] == [expected]
    with pytest.raises(InputError, match="alpha"):
        GVerifierConfig(alpha=2)


@pytest.mark.parametrize("text", ["the chair", "the blue chair", "is it so?", "the chair near the piano"])
def test_with_nothing_to_check_the_order_is_kept(room, text):
    scores = np.random.default_rng(0).normal(size=19) * 1000
    answer = rerank(room, text, scores)
    assert [each["id"] for each in answer["candidates"]] == [room["objects"][row]["id"] for row in np.argsort(-scores)]
    assert all(relation["score"] is None for relation in answer["relations"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("the piano near the window", "the room has no piano"),
        ("the green chair", "no chair is green"),
        ("the chair on top of the desk", "no chair is on the desk"),
        ("the green chairs", "no chairs are green"),
        ("the clothes", "the room has no clothes"),
        ("the lamp under the sofa", "no lamp is under the sofa"),
    ],
)
def test_nothing_fits(room, text, reason):
    answer = rerank(room, text, by_label(room, "chair"))
    assert (answer["object_ids"], answer["reason"], len(answer["candidates"])) == ([], reason, 19)


def test_a_plural_gives_all_that_fit(room):
    room["objects"][12]["center"] = [4.4, 2.1, 0.45]
    assert sorted(rerank(room, "the chairs by the window", by_label(room, "chair"))["object_ids"]) == [
        "chair-2",
        "chair-3",
    ]


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ([1, 2], "each of the 19"),
        ([np.nan] * 19, "NaN"),
        ([np.inf] * 19, "infinity"),
        ("x", "numbers"),
        ({"piano": 1}, "no object with the id"),
    ],
)
def test_bad_scores(room, scores, cause):
    with pytest.raises(InputError, match=cause):
        rerank(room, "the chair", scores)


@pytest.mark.parametrize(
    "form",
    [
        lambda scores, ids: torch.tensor(scores, dtype=torch.bfloat16, requires_grad=True),
        lambda scores, ids: torch.tensor([scores]).bool(),
        lambda scores, ids: list(torch.tensor(scores, dtype=torch.int8)),
        lambda scores, ids: dict(zip(ids[::-1], torch.tensor(scores[::-1]), strict=True)),
        lambda scores, ids: {name: score for name, score in zip(ids, scores, strict=True) if score},
    ],
)
def test_scores_in_any_form_give_one_answer(room, form):
    scores, ids = (by_label(room, "chair") > 0).astype(float).tolist(), [each["id"] for each in room["objects"]]
    assert rerank(room, "the chair left of the desk", form(scores, ids)) == rerank(
        room, "the chair left of the desk", scores
    )


@pytest.mark.parametrize("text", ["the chair closest to the window", "the chair", "the thing on the desk"])
@pytest.mark.parametrize("scores", [np.eye(19)[12], np.zeros(19), np.ones(19), np.full(19, 1 / 19), np.arange(19) % 2])
def test_rounding_noise_in_the_scores_changes_no_answer(room, text, scores):
    expected = rerank(room, text, scores)
    for noise in np.random.default_rng(0).uniform(-1e-6, 1e-6, (5, 19)):
        answer = rerank(room, text, scores + noise)
        assert answer["object_ids"] == expected["object_ids"]
        assert answer["candidates"][0]["score"] == pytest.approx(expected["candidates"][0]["score"], abs=1e-3)


@pytest.mark.parametrize("text", ["the divan bed", "the pouffe near the table", "the bench"])
def test_a_candidate_that_the_caller_is_sure_of_is_not_refused_for_its_name(room, text):
    assert rerank(room, text, {"sofa": 1.0})["object_ids"] == ["sofa"]
    assert rerank(room, text, [0.97 if each["id"] == "sofa" else 0.1 for each in room["objects"]])["object_ids"] == [
        "sofa"
    ]
    assert rerank(room, text, np.zeros(19))["object_ids"] == []


def test_between_finds_its_anchors_in_the_last_of_many_rooms(room):
    objects = [
        each | {"id": f"{number} {each['id']}", "center": np.add(each["center"], (8 * number, 0, 0))}
        for number in range(30)
        for each in room["objects"]
    ]
    scores = [4.0 * (each["id"] == "29 chair-2") for each in objects]
    answer = rerank({"objects": objects}, "the chair between the desk and the window", scores)
    assert (answer["object_ids"], answer["relations"][0]["anchor_ids"]) == (["29 chair-2"], ["29 desk", "29 window"])

"""Each expected value is worked out from the metric's definition."""

import math

import evaluate
import pytest

import quatrope


@pytest.fixture(scope="module")
def metric(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("metrics"))
    return lambda name: evaluate.load(quatrope.metric_path(name), cache_dir=folder)


def box(x, width=1.0):
    return [x, 0, 0, width, 1, 1]


def answer(*boxes, chosen=None, score=1.0):
    candidates = [{"id": row, "center": each[:3], "size": each[3:], "score": score} for row, each in enumerate(boxes)]
    return {"object_ids": list(range(len(boxes))) if chosen is None else chosen, "candidates": candidates}


def test_accuracy_takes_ids_of_either_type_and_no_id_is_a_miss(metric):
    result = metric("grounding").compute(predictions=[3, "4", [], None], references=[[3], 4, 0, {"target_ids": [0]}])
    assert (result["accuracy"], result["refused"]) == (0.5, 0.5)


def test_iou_thresholds_are_inclusive_and_split_by_multiple(metric):
    predictions = [answer(box(0, 0.5)), answer(box(0, 0.25)), answer(box(0, 0.24)), answer()]
    references = [
        {"target_ids": [0], "target_boxes": [box(0)], "multiple": multiple} for multiple in (False, True, True, True)
    ]
    result = metric("grounding").compute(predictions=predictions, references=references)
    assert [result[name] for name in ("acc@0.25", "acc@0.5", "unique_acc@0.5", "multiple_acc@0.25")] == [
        0.5,
        0.25,
        1,
        1 / 3,
    ]


@pytest.mark.parametrize(
    ("prediction", "true", "expected"),
    [
        (answer(), [], 1),
        (answer(box(0)), [], 0),
        (answer(), [box(0)], 0),
        (answer(box(0), box(5), box(9)), [box(0), box(5)], 0.8),
        (answer(box(0), chosen=[0, 0]), [box(0), box(5)], 2 / 3),
        (answer(box(0), box(0.1)), [box(0)], 2 / 3),
        (answer(box(0.1), box(-0.2)), [box(0), box(0.3)], 1),  # a greedy match would give 0.5
        # Matched on IoU, the pairs overlap by 1 and 0.25. Crossed, both would pass at 0.54.
        (answer(box(0), box(-0.3)), [box(0), box(0.3)], 0.5),
    ],
)
def test_multi3drefer_f1(metric, prediction, true, expected):
    reference = {"target_ids": list(range(len(true))), "target_boxes": true}
    assert metric("grounding").compute(predictions=[prediction], references=[reference])["f1@0.5"] == pytest.approx(
        expected
    )


def test_calibration_error(metric):
    grounding = metric("grounding")
    for score, target in ((0.95, 0), (0.95, 1), (0.25, 0), (0.25, 1)):
        grounding.add(prediction=answer(box(0), score=score), reference=target)
    assert grounding.compute()["calibration_error"] == pytest.approx((0.45 + 0.25) / 2)


def test_ranking(metric):
    result = metric("ranking").compute(predictions=[[1, 2, 3], [5, 5, 6, 7], [8]], references=[2, [5, 7], 9], k=[1, 3])
    expected = (1 / math.log2(3) + 1.5 / (1 + 1 / math.log2(3))) / 3
    assert (result["mrr"], result["ndcg@1"], result["ndcg@3"]) == pytest.approx((0.5, 1 / 3, expected))


def test_reranking(metric):
    result = metric("reranking").compute(baselines=[0, 0, 0, 1, 1], predictions=[0, 0, 1, 0, 1], references=[0] * 5)
    assert (result["kept"], result["mended"], result["baseline_accuracy"]) == pytest.approx((2 / 3, 0.5, 0.6))


@pytest.mark.parametrize(
    ("reply", "answers", "expected"),
    [
        ("The Piano.", ["piano"], 1),
        ("piano", ["A piano!"], 1),
        ("2", ["two"], 1),
        ("twenty", "20", 1),
        ("no", ["piano"], 0),
        ("1.5", ["15"], 0),
    ],
)
def test_exact_match_cleans_both_sides(metric, reply, answers, expected):
    assert metric("exact_match").compute(predictions=[reply], references=[answers])["exact_match"] == expected


@pytest.mark.parametrize(
    ("reply", "reference", "scanqa", "sqa3d"),
    [
        ("None.", "zero", 0, 1),
        ("0", "none", 0, 1),
        ("Backwards", "backward", 0, 1),
        ("l shaped", "L-shaped", 1, 0),
        ("no it is open", "no, it is open", 1, 0),
        ("An L-shaped desk.", "l-shaped desk", 1, 1),
    ],
)
def test_sqa3d_has_its_own_cleaning(metric, reply, reference, scanqa, sqa3d):
    rows, module = {"predictions": [reply], "references": [reference]}, metric("exact_match")
    assert [module.compute(**rows, **how)["exact_match"] for how in ({}, {"cleaning": "sqa3d"})] == [scanqa, sqa3d]


def test_text_overlap(metric, capsys):
    result = metric("text_overlap").compute(
        predictions=["On the left side of 2 beds.", "brown"], references=[["on left side of two beds"], "dark brown"]
    )
    # The first row scores 10. The second shares unigrams only, at a cosine of sqrt(1/2), and is one word short.
    assert result["cider"] == pytest.approx((10 + 10 / 4 * math.sqrt(1 / 2) * math.exp(-1 / 72)) / 2)
    # Over the corpus every n-gram is right, and 7 words stand for 8. A mean of rows would be near a half.
    assert result["bleu4"] == pytest.approx(math.exp(1 - 8 / 7))
    assert result["rouge_l"] == pytest.approx((1 + (1 + 1.2**2) * 0.5 / (0.5 + 1.2**2)) / 2)
    assert not capsys.readouterr().out


def test_text_overlap_of_empty_text(metric):
    module = metric("text_overlap")
    assert module.compute(predictions=[""], references=["bed"]) == {"rows": 1, "cider": 0, "bleu4": 0, "rouge_l": 0}
    assert module.compute(predictions=["bed"], references=["?"])["cider"] == 0
    with pytest.raises(quatrope.InputError, match="row 2 has no reference"):
        module.compute(predictions=["bed", "bed"], references=["bed", []])

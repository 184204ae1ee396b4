"""Each benchmark's rows, from its own file format to the figures that its papers report."""

import csv
import json

import pytest

from quatrope import Query, Scene, read_queries
from quatrope.metrics.evaluation import as_table, evaluate
from quatrope.metrics.subsets import is_scanrefer, scanrefer_class, scanrefer_multiple, subsets_of

SCAN = "scene0001_00"
LABELS = ["chair", "office chair", "desk", "desk", "lamp", "trash can"]
OBJECTS = [{"id": at, "label": name, "center": [2 * at, 0, 0.5], "size": [1, 1, 1]} for at, name in enumerate(LABELS)]


def chose(*ids):
    return {"object_ids": list(ids), "candidates": [OBJECTS[each] for each in ids]}


@pytest.fixture
def scored(tmp_path):
    """Reads rows from a file, and scores the given answers to them."""

    def score(records, answers, **options):
        (tmp_path / "rows.json").write_text(json.dumps(records))
        scene = Scene.from_dict({"scene_id": SCAN, "objects": OBJECTS})
        rows = ((scene, query) for query in read_queries(tmp_path / "rows.json"))
        return evaluate(lambda inputs, **_: iter(answers), rows, **options)

    return score


@pytest.mark.parametrize(
    "record",
    [
        lambda at: {"description": "it", "object_id": str(at), "object_name": LABELS[at].replace(" ", "_")},
        lambda at: {"text": "it", "target_ids": [at], "target_label": LABELS[at].replace(" ", "_")},
        lambda at: {"prompt": 'Which is "it"?', "obj_id": at, "ref_captions": [f"<OBJ00{at}>."]},
    ],
    ids=["native", "converted", "chat_scene"],
)
def test_scanrefer_splits_by_18_classes_among_described_objects(scored, record):
    # The chairs share a class, as do the lamp and the bin. The second desk is never described.
    records = [{"scene_id": SCAN} | record(at) for at in (0, 1, 2, 2, 4, 5)]
    report = scored(records, [chose(at) for at in (0, 0, 2, 3, 0, 0)])
    assert (report["unique_acc@0.5"], report["multiple_acc@0.5"], report["acc@0.5"]) == (1 / 2, 1 / 4, 2 / 6)
    assert [report["breakdowns"][f"scanrefer_{half}"]["rows"] for half in ("unique", "multiple")] == [2, 4]


def test_other_rows_are_multiple_where_another_object_has_the_label(scored):
    records = [{"scene_id": SCAN, "text": "it", "target_ids": [at]} for at in (0, 1, 2)]
    report = scored(records, [chose(0), chose(1), chose(3)])
    assert (report["unique_accuracy"], report["multiple_accuracy"]) == (1, 0)
    assert "scanrefer" not in as_table(report)
    assert not is_scanrefer(Query("study", "it", (0,), extra={"target_label": "lamp"}))
    assert not is_scanrefer(Query(SCAN, "it", (0,), extra={"target_label": "lamp", "distractor_ids": [1]}))


def test_the_classes_are_scannets_and_about_19_per_cent_of_scanrefer_is_unique(shared):
    with open(shared / "scannet/native/scannetv2-labels.combined.tsv") as file:
        nyu40 = {row["raw_category"]: row["nyu40class"] for row in csv.DictReader(file, delimiter="\t")}
    classes = set(map(scanrefer_class, nyu40))
    assert len(classes) == 18
    assert all(scanrefer_class(raw) == (name if name in classes else "others") for raw, name in nyu40.items())
    queries = list(read_queries(shared / "scannet/scanrefer_dev.jsonl"))
    multiple = scanrefer_multiple([(each.scene_id, each.target_ids[0], each.extra["target_label"]) for each in queries])
    assert all(map(is_scanrefer, queries)) and multiple.count(False) / len(queries) == pytest.approx(0.19, abs=0.015)


def test_referit3d_test_rows_with_and_without_the_correct_guess_filter(scored):
    row = {"scan_id": SCAN, "target_id": 2, "utterance": "desk " * 24, "stimulus_id": f"{SCAN}-desk-2-2-3"}
    row |= {"mentions_target_class": True, "correct_guess": True}
    left_out = [{"mentions_target_class": False}, {"utterance": "desk " * 25}, {"is_train": True}]
    records = [row, row | {"correct_guess": False}, *(row | change for change in left_out)]
    report = scored(records, [chose(2), *[chose(3)] * 4])
    figures = {name: (each["rows"], each["accuracy"]) for name, each in report["breakdowns"].items()}
    assert figures["referit3d_test_any_guess"] == figures["referit3d_test_any_guess/easy"] == (2, 0.5)
    assert figures["referit3d_test_correct_guess"] == (1, 1) and figures["correct_guess"] == (4, 0.25)
    assert not any("referit3d" in name for name in subsets_of(Query(SCAN, "desk", extra=row | {"num_tokens": 25})))


def test_sqa3d_rows_get_its_cleaning_and_scanqa_rows_keep_theirs(scored):
    question = {"scene_id": SCAN, "question": "How many?", "question_id": 1}
    pose = {"position": dict.fromkeys("xyz", 0), "rotation": {"_x": 0, "_y": 0, "_z": 0, "_w": 1}}
    sqa3d = question | pose | {"situation": "I sit.", "answers": [{"answer": "zero"}]}
    assert scored([sqa3d], ["None."], replies=True)["exact_match"] == 1
    scanqa = [question | {"answers": [answer]} for answer in ("zero", "l-shaped")]
    report = scored(scanqa, ["None.", "L shaped"], replies=True)
    # The second row matches in two of CIDEr's four n-gram lengths.
    assert (report["exact_match"], report["rouge_l"], report["cider"]) == pytest.approx((0.5, 0.5, 2.5))
    assert as_table(report).split()[:5] == ["rows", "exact_match", "cider", "bleu4", "rouge_l"]


def test_chat_scenes_multi3drefer_rows_are_scored_by_their_references(scored):
    row = {"scene_id": SCAN, "obj_id": 0, "prompt": 'Is there "a desk"?'}
    targets = {"zt_wo_d": [], "zt_w_d": [], "mt": [2, 3], "st_w_d": [4]}
    records = [row | {"eval_type": kind, "ref_captions": ids} for kind, ids in targets.items()]
    report = scored(records, [chose(), chose(0), chose(2, 2, 3, 5), chose(4)])
    for name in ("f1", "f1@0.25", "f1@0.5"):
        assert [report["breakdowns"][f"eval_type={kind}"][name] for kind in targets] == [1, 0, 0.8, 1]
        assert report[name] == pytest.approx(0.7)
    assert "scanrefer" not in as_table(report)


def test_the_command_scores_every_chosen_object_of_a_multi3drefer_row(cli, room, tmp_path):
    room["objects"] = [each | {"id": at} for at, each in enumerate(room["objects"])]
    chairs = [each["id"] for each in room["objects"] if each["label"] == "chair"]
    row = {"scene_id": "study", "obj_id": 0, "prompt": 'Find "all the chairs".', "eval_type": "mt"}
    (tmp_path / "room.json").write_text(json.dumps(room))
    (tmp_path / "rows.json").write_text(json.dumps([row | {"ref_captions": chairs}]))
    output = cli("evaluate", "--scenes", tmp_path / "room.json", "--queries", tmp_path / "rows.json", "--json")[1]
    assert json.loads(output)["f1@0.5"] == 1

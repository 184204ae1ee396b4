import json
import math

import openpyxl
import pytest

from quatrope import InputError, load_queries, read_queries
from quatrope.hub_datasets.schema import COLUMNS
from quatrope.scenes import Viewpoint

ROOM = {"scene_id": "study"}
ROWS = {
    "scanrefer": (
        {"object_id": "3", "object_name": "office_chair", "ann_id": "0", "description": "a chair."},
        {"target_ids": [3], "target_label": "office chair"},
    ),
    "multi3drefer": (
        {"object_ids": [], "eval_type": "zt_w_d", "description": "a piano."},
        {"target_ids": [], "eval_type": "zt_w_d"},
    ),
    "scanqa": (
        {"question_id": "q-1", "question": "What is it?"},
        {"target_ids": None, "answers": None, "question_id": "q-1"},
    ),
    "scene_captions": (
        {"description": "Two lamps glow.", "all_phrases_positions": [[0, 9]], "object_ids": [[1, 2]]},
        {"phrases": [{"start": 0, "end": 9, "object_ids": [1, 2]}]},
    ),
    "asr": (
        {"obj_id": 7, "ref_captions": ["<OBJ007>."], "prompt": 'Name the id for "The object is by the "exit" sign".'},
        {"target_ids": [7], "text": 'The object is by the "exit" sign'},
    ),
    "chat_scene": (
        {"obj_id": 0, "caption": "Two.", "prompt": "How many lamps?"},
        {"target_ids": None, "answers": ["Two."]},
    ),
}


@pytest.mark.parametrize("source", ROWS)
def test_each_json_source_gives_the_one_schema(tmp_path, source):
    published, expected = ROWS[source]
    (tmp_path / "rows.json").write_text(json.dumps([ROOM | published], indent=2))
    (row,) = load_queries(tmp_path / "rows.json")
    assert list(row) == list(COLUMNS) and row | expected | ROOM | {"source": source} == row


@pytest.mark.parametrize("separator", ",;\t")
def test_sr3d_and_nr3d_tables(tmp_path, separator):
    table = [
        ["Scan_ID", "target_id", "utterance", "stimulus_id", "correct_guess", "anchor_ids", "reference_type"],
        ["study", "4", '"the t-shirt, on the left"', "study-t-shirt-3-4-1-2", "FALSE", '"[5, 6]"', "left"],
    ]
    for columns, source in ((7, "sr3d"), (5, "nr3d")):
        (tmp_path / "rows.csv").write_text("Sentences\n\n" + "\n".join(separator.join(row[:columns]) for row in table))
        (query,) = read_queries(tmp_path / "rows.csv")
        assert (query.text, query.target_ids, query.anchor_ids) == (
            "the t-shirt, on the left",
            (4,),
            (5, 6) if columns == 7 else (),
        )
        assert [query.extra[name] for name in ("source", "distractor_ids", "easy", "view_dep", "correct_guess")] == [
            source,
            [1, 2],
            False,
            True,
            False,
        ]


def test_sqa3d_joins_its_two_files(tmp_path):
    key = {"question_id": 220602000037}
    questions, annotations = tmp_path / "v1_questions_val.json", tmp_path / "v1_sqa_annotations_val.json"
    questions.write_text(
        json.dumps({"questions": [ROOM | key | {"situation": "I sit.", "question": "What is ahead?"}]})
    )
    with pytest.raises(InputError, match="needs both"):
        list(read_queries(questions))
    pose = {"position": {"x": 1, "y": 2, "z": 0}, "rotation": {"_x": 0, "_y": 0, "_z": 0, "_w": 1}}
    annotations.write_text(json.dumps({"annotations": [key | pose | {"answers": [{"answer": "desk"}]}]}))
    for path in (questions, annotations):
        (row,) = load_queries(path)
        assert (row["text"], row["answers"], row["question_id"], row["situation_position"]) == (
            "I sit. What is ahead?",
            ["desk"],
            "220602000037",
            [1, 2, 0],
        )


def test_a_wrong_file_says_what_was_expected(examples, tmp_path):
    with pytest.raises(InputError, match=r"expected queries .* found the fields scene_id, objects"):
        list(read_queries(examples / "room.json"))
    (tmp_path / "boxes.csv").write_text("x,y,z\n1,2,3")
    with pytest.raises(InputError, match="scan_id, target_id, utterance"):
        list(read_queries(tmp_path / "boxes.csv"))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("nr3d.csv", "nr3d"),
        ("sr3d_between.csv", "sr3d"),
        ("ScanRefer_filtered_val.json", "scanrefer"),
        ("ScanQA_v1.0_val.json", "scanqa"),
        ("asr_gt_val.json", "asr"),
        ("v1_balanced_questions_val_scannetv2.json", "sqa3d"),
    ],
)
def test_the_real_files(shared, name, source):
    assert set(load_queries(shared / "scannet/native" / name)["source"]) == {source}


@pytest.mark.parametrize(
    "header",
    ["scene_id,text,target_ids", "Scan,Sentence,Target ID", "sceneId,query,object_ids", "scene_id,prompt,target_ids"],
)
def test_a_table_of_queries(tmp_path, header):
    cells = ["3", '"[3, 5]"', "chair-1; chair-2", "[]", "none", ""]
    (tmp_path / "rows.csv").write_text("\n".join([header, *(f"007,the chair,{cell}" for cell in cells)]))
    queries = list(read_queries(tmp_path / "rows.csv"))
    assert {(query.scene_id, query.text) for query in queries} == {("007", "the chair")}
    assert [query.target_ids for query in queries] == [(3,), (3, 5), ("chair-1", "chair-2"), (), (), None]


def test_a_workbook_of_queries_with_a_viewpoint(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(
        ["scene", "description", "target", "easy", *(f"viewpoint {name}" for name in "x y z facing".split())]
    )
    book.active.append([12, "the chair", 3, "FALSE", 1, 2.5, 0, 90])
    book.save(tmp_path / "rows.xlsx")
    (query,) = read_queries(tmp_path / "rows.xlsx")
    assert (query.scene_id, query.target_ids, query.extra) == ("12", (3,), {"easy": False})
    assert query.viewpoint == Viewpoint((1, 2.5, 0), math.pi / 2)


def test_json_queries_go_by_the_same_aliases(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"sceneId": "study", "query": "the chair", "target_id": "chair-1"}))
    (query,) = read_queries(tmp_path / "rows.jsonl")
    assert (query.scene_id, query.text, query.target_ids) == ("study", "the chair", ("chair-1",))


def test_chat_scenes_multi3drefer_rows_have_their_true_targets(tmp_path):
    asked = ROOM | {"obj_id": 0, "prompt": 'Are there objects described as "a lamp"? If so, give their ids.'}
    kinds = {"zt_w_d": [], "mt": [3, 5], "st_w_d": [4]}
    rows = [asked | {"ref_captions": targets, "eval_type": kind} for kind, targets in kinds.items()]
    (tmp_path / "rows.json").write_text(json.dumps([*rows, asked | {"caption": "<OBJ003>, <OBJ005>."}]))
    found = [(row["text"], row["eval_type"], row["target_ids"]) for row in load_queries(tmp_path / "rows.json")]
    assert found == [("a lamp", kind, targets) for kind, targets in (*kinds.items(), (None, [3, 5]))]

import json

import pytest
from datasets import load_dataset

from quatrope import read_queries, read_scenes


def write_rows(path, rows):
    path.write_text(json.dumps([{"scene_id": "study"} | row for row in rows]))
    return path


def rows_of(folder, **options):
    return [row for split in load_dataset(str(folder), **options).values() for row in split]


@pytest.fixture
def numbered(room, tmp_path):
    room["objects"] = [each | {"id": number} for number, each in enumerate(room["objects"])]
    (tmp_path / "room.json").write_text(json.dumps(room))
    return tmp_path / "room.json"


def test_span_finds_the_anchors_instance_and_counts_what_it_leaves_out(cli, examples, tmp_path):
    source = write_rows(
        tmp_path / "mine.json",
        [
            {"text": "the table under the lamp", "target_ids": ["table-1"]},
            {"text": "the trash can between the desk and the plant", "target_ids": ["bin"]},
            {"text": "the chair closest to the window", "target_ids": ["chair-2"]},
            {"text": "the chair farthest from the plant", "target_ids": ["chair-3"]},
            {"text": "the chair near the piano", "target_ids": ["chair-3"]},
            {"text": "the sofa on the desk", "target_ids": ["sofa"]},
            {"text": "the red chair", "target_ids": ["chair-2"]},
            {"text": "the chair", "target_ids": ["gone"]},
            {"text": "the chair", "target_ids": [1], "scene_id": "attic"},
        ],
    )
    assert (
        cli("dataset", "span", "--source", source, "--scenes", examples / "room.json", "--out", tmp_path / "span")[0]
        == 0
    )
    rows = rows_of(tmp_path / "span", cache_dir=str(tmp_path / "cache"))
    assert rows == rows_of(tmp_path / "span", streaming=True)
    assert [(row["relation"], row["anchor_ids"], row["anchor_method"], row["source"]) for row in rows] == [
        ("under", ["lamp-2"], "inverse_query", "mine"),
        ("between", ["desk", "plant"], "inverse_query", "mine"),
        ("proximity", ["window"], "only_instance", "mine"),
    ]
    left_out = json.loads((tmp_path / "span/build.json").read_text())["left out, by cause"]
    assert len(left_out) == sum(left_out.values()) == 6
    assert "model-labelled" in (tmp_path / "span/README.md").read_text()


def test_span_reads_captions(cli, numbered, tmp_path):
    caption = {
        "description": "It is a study. A lamp is on the table.",
        "all_phrases_positions": [[15, 21], [28, 37]],
        "object_ids": [[15], [14]],
    }
    cli(
        "dataset",
        "span",
        "--source",
        write_rows(tmp_path / "captions.json", [caption]),
        "--scenes",
        numbered,
        "--out",
        tmp_path / "span",
    )
    assert [(each.target_ids, each.anchor_ids) for each in read_queries(tmp_path / "span")] == [((15,), (14,))]


def test_asr_from_scanqa_keeps_only_attribute_free_statements(cli, numbered, tmp_path):
    asked = {
        "What is under the monitor?": [7],
        "What is the color of the desk?": [7],
        "What is on the desk?": [8, 9],
        "What is next to the red chair?": [10],
        "Where is the desk?": [7],
    }
    source = write_rows(
        tmp_path / "qa.json",
        [{"question": text, "question_id": text, "object_ids": ids, "answers": ["x"]} for text, ids in asked.items()],
    )
    assert cli("dataset", "asr", "--source", source, "--scenes", numbered, "--out", tmp_path / "asr")[0] == 0
    (row,) = load_dataset(str(tmp_path / "asr"), split="test", streaming=True)
    assert (row["text"], row["target_ids"]) == ("The object is under the monitor", [7])


def test_the_official_asr_has_336_rows(cli, shared, tmp_path):
    cli(
        "dataset",
        "asr",
        "--source",
        shared / "scannet/native/asr_gt_val.json",
        "--scenes",
        shared / "scannet/scenes_asr.jsonl",
        "--out",
        tmp_path / "asr",
    )
    built, official = (
        [(each.text, each.target_ids) for each in read_queries(path)]
        for path in (tmp_path / "asr", shared / "scannet/asr.jsonl")
    )
    assert len(built) == 336 and built == official


def test_rooms_serve_as_scenes_and_queries_and_are_not_overwritten_unasked(cli, tmp_path):
    build = ("dataset", "rooms", "--rooms", 10, "--sentences", 2, "--out", tmp_path / "rooms")
    assert cli(*build)[0] == 0
    assert {row["scene_id"] for row in rows_of(tmp_path / "rooms", name="scenes", streaming=True)} == set(
        read_scenes(tmp_path / "rooms")
    )
    assert (
        json.loads(cli("evaluate", "--scenes", tmp_path / "rooms", "--queries", tmp_path / "rooms", "--json")[1])[
            "rows"
        ]
        == 2
    )
    assert "exists" in cli(*build)[2]
    assert cli(*build, "--overwrite", "--seed", 1)[0] == 0 and "room-1-0" in read_scenes(tmp_path / "rooms")
    assert "exists" in cli(*build[:-1], tmp_path, "--overwrite")[2] and (tmp_path / "rooms").exists()


def test_overwrite_replaces_only_what_a_build_wrote(cli, examples, tmp_path):
    rooms = ("dataset", "rooms", "--rooms", 3, "--overwrite", "--out")
    (tmp_path / "build.json").write_text('{"target": "release"}')
    assert "no dataset that was built there" in cli(*rooms, tmp_path)[2]
    assert (tmp_path / "build.json").read_text() == '{"target": "release"}'

    out, theirs = tmp_path / "out", ["notes.txt", "default/mine.parquet", ".git/HEAD"]
    assert cli(*rooms, out)[0] == 0
    (out / ".git").mkdir()
    for name in theirs:
        (out / name).write_text("mine")
    span = ("dataset", "span", "--source", examples / "queries.jsonl", "--scenes", examples / "room.json")
    assert cli(*span, "--overwrite", "--out", out)[0] == 0
    assert all((out / name).read_text() == "mine" for name in theirs)
    assert not (out / "scenes").exists() and not (out / "scenes.jsonl").exists()

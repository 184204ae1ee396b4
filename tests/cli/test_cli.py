import json

import pytest

BOX = {"id": 1, "label": "chair", "center": [0, 0, 0], "size": [1, 1, 1]}


def test_ground_prints_a_sentence_that_can_be_checked(cli, examples):
    status, output, _ = cli(
        "ground", examples / "room.json", "the chair closest to the window", "--viewpoint", "-1,2,1.6,0"
    )
    assert status == 0 and "chair (id chair-2)" in output and "It is closest to the window (id window)" in output
    assert cli("ground", examples / "room.json", "the piano")[:2] == (0, "Nothing fits: the room has no piano.\n")


def test_predict_keeps_the_order_and_evaluate_breaks_down(cli, examples, tmp_path):
    files = ("--scenes", examples / "room.json", "--queries", examples / "queries.jsonl")
    assert cli("predict", *files, "--out", tmp_path / "out.jsonl")[0] == 0
    answers, queries = (
        [json.loads(line) for line in path.read_text().splitlines()] for path in (tmp_path / "out.jsonl", files[3])
    )
    assert [each["object_ids"] for each in answers] == [each["target_ids"] for each in queries]

    queries[0] |= {"target_ids": ["chair-1"], "easy": False, "relation": "closest"}
    (tmp_path / "queries.json").write_text(json.dumps(queries))
    report = json.loads(cli("evaluate", *files[:3], tmp_path / "queries.json", "--json")[1])
    assert (report["rows"], report["accuracy"], report["acc@0.5"], report["refused"]) == (6, 5 / 6, 5 / 6, 0)
    assert {name: each["accuracy"] for name, each in report["breakdowns"].items()} == {
        "hard": 0,
        "view_dependent": 1,
        "view_independent": 0.75,
        "relation=closest": 0,
    }


def test_detected_boxes_are_scored_by_overlap(cli, examples, room, tmp_path):
    room["objects"] = [
        each | {"id": number, "size": [each["size"][0] * 2.5, *each["size"][1:]]}
        for number, each in enumerate(room["objects"])
    ]
    (tmp_path / "detected.json").write_text(json.dumps(room))
    (tmp_path / "query.jsonl").write_text('{"scene_id": "study", "text": "the red chair", "target_ids": ["chair-2"]}')
    arguments = (
        "--scenes",
        tmp_path / "detected.json",
        "--true-scenes",
        examples / "room.json",
        "--queries",
        tmp_path / "query.jsonl",
    )
    report = json.loads(cli("evaluate", *arguments, "--json")[1])
    assert (report["acc@0.25"], report["acc@0.5"]) == (1, 0) and "accuracy" not in report


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"objects": [BOX | {"center": [0, float("nan"), 0]}]}, "object 1: center must be finite"),
        ({"objects": [BOX | {"yaw": float("inf")}]}, "yaw must be finite"),
        ({"objects": [BOX | {"size": [1, -1, 1]}]}, "size must not be negative"),
        ({"objects": [BOX, BOX | {"id": "1"}]}, "is repeated"),
        ({"objects": [BOX | {"center": [0, 0]}]}, "list of 3 numbers"),
        ({"objects": []}, "no objects"),
        ({"objects": [BOX] * 4001}, "the limit is 4,000"),
        ('{"objects": [', "broken JSON"),
    ],
)
def test_a_bad_scene_names_the_file_the_row_and_the_cause(cli, tmp_path, line, cause):
    lines = [
        json.dumps({"scene_id": "good", "objects": [BOX]}),
        "",
        line if isinstance(line, str) else json.dumps(line),
    ]
    (tmp_path / "scenes.jsonl").write_text("\n".join(lines))
    status, output, error = cli("ground", tmp_path / "scenes.jsonl", "the chair", "--scene-id", "good")
    assert (
        (status, output) == (1, "") and "scenes.jsonl, line 3: " in error and cause in error and error.count("\n") == 1
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"scene_id": "study", "text": " "}', "the sentence is empty"),
        ('{"scene_id": "attic", "text": "the sofa"}', "unknown scene id 'attic'"),
        ('{"scene_id": "study"}', "lacks text"),
        (json.dumps({"scene_id": "study", "text": "sofa " * 300}), "the limit is 1,000"),
        ('{"scene_id": "study", "text": "the', "broken JSON"),
    ],
)
def test_a_bad_query_leaves_the_output_as_it_was(cli, examples, tmp_path, line, cause):
    (tmp_path / "queries.jsonl").write_text(f'{{"scene_id": "study", "text": "the sofa"}}\n{line}\n')
    (tmp_path / "out").write_text("earlier")
    status, _, error = cli(
        "predict",
        "--scenes",
        examples / "room.json",
        "--queries",
        tmp_path / "queries.jsonl",
        "--out",
        tmp_path / "out",
    )
    assert status == 1 and "queries.jsonl, line 2: " in error and cause in error
    assert (tmp_path / "out").read_text() == "earlier"


def test_a_late_failure_leaves_the_output_too_and_inputs_are_never_written_over(cli, examples, tmp_path):
    (tmp_path / "queries.jsonl").write_text((examples / "queries.jsonl").read_text())
    (tmp_path / "out").write_text("earlier")
    files = ("--scenes", examples / "room.json", "--queries", tmp_path / "queries.jsonl")
    assert cli("predict", *files, "--out", tmp_path / "out", "--model", tmp_path)[0] == 1
    assert "also an input" in cli("predict", *files, "--out", files[3])[2]
    assert (tmp_path / "out").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_scene_prints_json_and_refuses_other_kinds(cli, examples, room, tmp_path):
    assert json.loads(cli("scene", examples / "room.json")[1]) == room
    for name, cause in (("photo.png", "is not a scene"), ("photo.ply", "not a PLY"), ("photo.json", "UTF-8")):
        (tmp_path / name).write_bytes(b"\x89PNG\r\n\xff")
        assert cause in cli("scene", tmp_path / name)[2]


def test_help_and_input_errors_come_without_torch(program):
    script = """if True:
        import contextlib, sys
        from quatrope.cli import main
        with contextlib.suppress(SystemExit):
            main(["--help"])
        assert main(["ground", "examples/room.json", " "]) == 1
        assert main(["evaluate", "--scenes", "examples/room.json", "--queries", "examples/none.jsonl"]) == 1
        print("torch" in sys.modules)
    """
    assert program("python", "-c", script).endswith("False\n")


def test_a_long_file_is_shared_among_processes_and_keeps_its_order(program, examples, pipe, tmp_path):
    texts = [f"the {name}" for name in ("sofa", "chair", "red chair", "plant", "desk", "lamp", "piano")] * 90
    (tmp_path / "queries.jsonl").write_text(
        "".join(json.dumps({"scene_id": "study", "text": each}) + "\n" for each in texts)
    )
    files = (
        "--scenes",
        examples / "room.json",
        "--queries",
        tmp_path / "queries.jsonl",
        "--out",
        tmp_path / "out.jsonl",
    )
    program("quatrope", "predict", *files, OMP_NUM_THREADS="2")
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    expected = [each["object_ids"] for each in pipe(examples / "room.json", texts[:7])] * 90
    assert [(each["text"], each["object_ids"]) for each in written] == list(zip(texts, expected, strict=True))

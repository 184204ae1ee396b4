"""What objects and queries accept, and how they refuse the rest."""

import json
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
import torch

from quatrope import InputError, Query, SceneObject, read_scene, read_scenes
from quatrope.hub_datasets.sources import Joiner, placed_queries

DESK = SceneObject(1, (2, 3, 0.5), (1.5, 0.75, 1), "desk", yaw=0.25, features=[1, 2])


@pytest.mark.parametrize(
    "array", [np.float32, torch.tensor, lambda value: json.loads(json.dumps(value), parse_float=str)]
)
def test_arrays_tensors_and_text_become_plain_numbers(array):
    item = SceneObject(np.int64(1), array([2, 3, 0.5]), array([1.5, 0.75, 1]), " desk ", None, array(0.25))
    item = replace(item, features=array([1.0, 2.0]))
    assert json.dumps(item.to_dict()) == json.dumps(DESK.to_dict())


def test_an_object_is_a_frozen_value():
    plain = replace(DESK, features=None, label="", region=" ", label_scores={"bed": 0.25, "desk": 0.75, "sofa": None})
    assert (plain.label, plain.region, list(plain.label_scores)) == ("desk", None, ["desk", "bed"])
    assert len({plain, pickle.loads(pickle.dumps(plain)), replace(plain, id="1")}) == 2
    with pytest.raises(FrozenInstanceError):
        plain.id = 2


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("id", True, "an integer or a non-empty string, but is True"),
        ("id", " ", "an integer or a non-empty string"),
        ("id", 1.5, "an integer or a non-empty string, but is 1.5"),
        ("center", [1, 2], r"a list of 3 numbers.* but is \[1, 2\]"),
        ("center", {1, 2, 3}, "a list of 3 numbers"),
        ("center", [1, True, 3], "but holds True"),
        ("center", [1, 2, float("nan")], "be finite, but holds nan"),
        ("center", [1, 2, -1e9], "within 1e.08 m"),
        ("size", [1, -1, 1], "not be negative, but holds -1"),
        ("color", [0, 0, 300], "from 0 to 255, but holds 300"),
        ("label", 3, "text of at most 200 characters"),
        ("region", "a" * 201, "text of at most 200 characters"),
        ("yaw", "north", "a number, but is 'north'"),
        ("features", [1e39], "finite numbers"),
        ("label_scores", {"desk": 12}, "divide counts by their sum.*, but holds 12"),
        ("appearance", [0, 0], "not all zero"),
    ],
)
def test_a_bad_value_is_refused_by_its_name(field, value, message):
    with pytest.raises(InputError, match=f"^{field} must .*{message}"):
        replace(DESK, **{field: value})


@pytest.mark.parametrize("ids", ["3", 3, [1.5], np.array([True, False])])
def test_a_querys_targets_are_a_list_of_ids(ids):
    with pytest.raises(InputError, match="target_ids must be a list of ids"):
        Query.from_dict({"scene_id": "study", "text": "the desk", "target_ids": ids})


@pytest.mark.parametrize(("stored", "asked"), [("cafe\u0301", "caf\u00e9"), ("caf\u00e9", "cafe\u0301")])
def test_a_scene_id_matches_however_its_accents_are_written(tmp_path, stored, asked):
    (tmp_path / f"{stored}.json").write_text(json.dumps({"objects": [DESK.to_dict()]}))
    (tmp_path / "rows.jsonl").write_text(json.dumps({"scene_id": asked, "text": "the desk"}))
    ((scene, _),) = Joiner(read_scenes(tmp_path / f"{stored}.json"))(placed_queries(tmp_path / "rows.jsonl"))
    assert scene == read_scene(tmp_path / f"{stored}.json", asked)

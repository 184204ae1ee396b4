import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from quatrope import InputError, Scene, Viewpoint
from quatrope.answers import make_answer
from quatrope.metrics.evaluation import reference
from quatrope.metrics.scores import grounding_row
from quatrope.scenes import Query
from quatrope.scenes.boxes import aligned_size, corners, iou, turn
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.frames import UP_AXES, Frame

triples = st.tuples(*[st.floats(-5, 5)] * 3)
sizes = st.tuples(*[st.floats(0.1, 4)] * 3)
angles = st.floats(-7, 7)
tilts = st.tuples(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.just(0.0))


def test_iou_of_known_boxes():
    door = [0, 0, 1, 1, 0, 2]
    others = [[1, 0, 0, 2, 2, 2], [0, 0, 0, 1, 1, 1], [5, 0, 0, 1, 1, 1], door]
    np.testing.assert_allclose(iou([0, 0, 0, 2, 2, 2], others), [[1 / 3, 1 / 8, 0, 0]])
    np.testing.assert_allclose(iou(door, [door, [0.5, 0, 1, 1, 0, 2], [0, 1, 1, 1, 0, 2]]), [[1, 1 / 3, 0]])


@given(triples, sizes, triples, sizes)
def test_iou_is_symmetric_and_bounded(center, size, other_center, other_size):
    table = iou(*[[center + size, other_center + other_size]] * 2)
    np.testing.assert_allclose(table, table.T)
    np.testing.assert_allclose(table.diagonal(), 1)
    assert 0 <= table[0, 1] <= 1 + 1e-9


@given(sizes, angles)
def test_the_aligned_box_just_holds_the_corners(size, yaw):
    np.testing.assert_allclose(aligned_size(size, yaw), np.ptp(corners((0, 0, 0), size, yaw), axis=0))


@given(st.sampled_from(list(UP_AXES)), st.floats(0.001, 10), triples)
def test_a_frame_leads_back_and_never_mirrors(up, scale, point):
    frame = Frame(up, scale)
    np.testing.assert_allclose(frame.points_to_file(frame.points_from_file(point)), point, atol=1e-9)
    assert np.linalg.det(frame.rotation) == pytest.approx(1)
    assert frame.rotation[2, "xyz".index(up[-1])] == (-1 if up[0] == "-" else 1)


@pytest.mark.parametrize("angle", [0.646, -0.3, np.pi / 4, np.pi / 2, 2.0, np.pi, -1.2])
def test_the_layout_is_the_same_however_the_file_placed_the_room(room, angle):
    shift = np.array([1000, -2000, 30])
    before = CanonicalScene(Scene.from_dict(room), Viewpoint((1, 1, 1), 0.5))
    for item in room["objects"]:
        item |= {"center": turn(item["center"], angle) + shift, "yaw": angle}
        item |= {"facing": item["facing"] + angle} if "facing" in item else {}
    after = CanonicalScene(Scene.from_dict(room), Viewpoint(tuple(turn((1, 1, 1), angle) + shift), 0.5 + angle))
    for name in ("centers", "sizes", "fronts", "view_directions", "wall_gaps", "viewer_position"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=1e-5)


@given(st.sampled_from(list(UP_AXES)), tilts, triples)
def test_a_tilted_frame_leads_back_and_survives_json(up, tilt, point):
    frame = Frame(up, 0.01, tilt)
    np.testing.assert_allclose(frame.rotation, Rotation.from_rotvec(tilt).as_matrix() @ UP_AXES[up], atol=1e-9)
    np.testing.assert_allclose(frame.points_to_file(frame.points_from_file(point)), point, atol=1e-9)
    np.testing.assert_allclose(Frame.levelling(frame.rotation[2], up).tilt, tilt, atol=1e-9)
    assert {Frame(**json.loads(json.dumps(asdict(frame))))} == {frame}


@pytest.mark.parametrize("tilt", [(0.1, 0.2), (np.nan, 0, 0)])
def test_a_bad_tilt_is_refused(tilt):
    with pytest.raises(InputError, match="tilt"):
        Frame(tilt=tilt)


@pytest.mark.parametrize("up", UP_AXES)
def test_an_answer_in_a_tilted_frame_has_the_corners_that_the_file_has(room, up):
    level = Scene.from_dict(room)
    item = replace(level.objects[8], yaw=0.7)
    scene = Scene("room", [item], Frame(up, 0.01, (0.2, -0.1, 0)))
    answer = make_answer(scene, np.ones(1))
    box = answer["candidates"][0]
    found = box["center"] + corners((0, 0, 0), box["size"]) @ np.transpose(box["rotation"])
    true = scene.frame.points_to_file(corners(item.center, item.size, 0.7))
    assert np.linalg.norm(found[:, None] - true, axis=2).min(axis=0).max() < 1e-5
    assert grounding_row(answer, reference(scene, Query("room", "it", (item.id,))))["acc@0.5"] == 1
    assert "rotation" not in make_answer(level, np.ones(len(level.objects)))["candidates"][0]


@pytest.mark.parametrize("up", ["z", "y"])
def test_a_viewpoint_is_given_in_the_tilted_file(room, up):
    level = Scene.from_dict(room)
    frame = Frame(up, 0.001, (0.4, -0.3, 0))
    x, y, _ = Frame(up).points_from_file(frame.points_to_file((np.cos(2.5), np.sin(2.5), 0)))
    viewpoint = Viewpoint(tuple(frame.points_to_file((1, 2, 1.6))), np.arctan2(y, x))
    before, after = (
        CanonicalScene(level, Viewpoint((1, 2, 1.6), 2.5)),
        CanonicalScene(Scene("room", level.objects, frame), viewpoint),
    )
    np.testing.assert_allclose(
        [after.viewer_position, after.viewer_direction], [before.viewer_position, before.viewer_direction], atol=1e-9
    )

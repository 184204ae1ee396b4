"""The frame of a file of boxes is worked out rightly, or refused with the flag that settles it."""

import json
import math
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from quatrope import InputError, Scene, Viewpoint, read_scene, read_scenes, scene_from_boxes, scene_from_points
from quatrope.answers import make_answer
from quatrope.hub_datasets.synthetic.rooms import generate_room
from quatrope.propose.scans import scene_from_frames
from quatrope.reading import to_scene
from quatrope.scenes import SceneObject, frames
from quatrope.scenes.boxes import corners, turn
from quatrope.scenes.canonical import CanonicalScene
from quatrope.scenes.frame_inference import UNITS
from quatrope.scenes.frames import UP_AXES, Frame

FEET = 0.3048
ups, angles, triples = st.sampled_from(list(UP_AXES)), st.floats(-3, 3), st.tuples(*[st.floats(-5, 5)] * 3)
tilts = st.tuples(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.just(0.0))
any_frames = st.builds(Frame, ups, st.floats(0.001, 2), tilts | st.just((0, 0, 0)), st.booleans(), angles, triples)


@pytest.fixture(autouse=True)
def nothing_reported(monkeypatch):
    monkeypatch.setattr(frames, "_reported", set())


@pytest.fixture
def study(room):
    """The example room's boxes [N, 6] and labels."""
    return boxes_of(Scene.from_dict(room)), [each["label"] for each in room["objects"]]


def boxes_of(scene):
    return np.array([item.center + item.size for item in scene.objects])


def in_file(boxes, frame):
    """The upright boxes around `boxes` in the file's axes."""
    return np.hstack([frame.points_to_file(boxes[:, :3]), boxes[:, 3:] @ np.abs(frame.rotation) / frame.scale])


def as_json(boxes, labels, scene_id="room"):
    rows = enumerate(zip(np.asarray(boxes).tolist(), labels, strict=True))
    objects = [{"id": row, "label": label, "center": box[:3], "size": box[3:]} for row, (box, label) in rows]
    return {"scene_id": scene_id, "objects": objects}


def standing(x, y, *size, level=0.0):
    return [x, y, level + size[2] / 2, *size]


def by_bottoms(boxes):
    return boxes - np.outer(boxes[:, 5] / 2, (0, 0, 1, 0, 0, 0))


def assert_same_points(first, second, within=1e-5):
    assert np.linalg.norm(first[:, None] - second, axis=2).min(axis=0).max() < within


@pytest.mark.parametrize("up", UP_AXES)
@pytest.mark.parametrize("scale", UNITS)
def test_each_axis_and_unit_is_told_together(study, up, scale):
    boxes, labels = study
    written = in_file(boxes, Frame(up, scale))
    for scene in (scene_from_boxes(written, labels), to_scene(as_json(written, labels))):
        assert scene.frame == Frame(up, scale)
        np.testing.assert_allclose(boxes_of(scene), boxes, atol=1e-9)


@pytest.mark.parametrize("frame", [Frame(), Frame("y"), Frame("z", 0.001), Frame("y", 0.01), Frame("z", 0.0254)])
def test_boxes_without_labels_are_told_by_their_floor_and_supports(study, frame):
    assert scene_from_boxes(in_file(study[0], frame)).frame == frame


@given(st.integers(0, 10_000), st.sampled_from(["z", "y"]), st.sampled_from(list(UNITS)), triples)
def test_the_frame_depends_on_neither_the_origin_nor_the_order(seed, up, scale, origin):
    room = generate_room(Random(seed))[0]
    order = np.random.default_rng(seed).permutation(len(room.objects))
    boxes = in_file(boxes_of(room) + np.append(origin, (0, 0, 0)) * 1000, Frame(up, scale))
    boxes = np.column_stack([boxes, [item.yaw or 0 for item in room.objects]])
    assert scene_from_boxes(boxes[order], [room.objects[row].label for row in order]).frame == Frame(up, scale)


def warehouse():
    racks = [("rack", standing(3 * bay, 4 * row, 2.7, 1.1, 6)) for bay in range(5) for row in range(4)]
    pallets = [("pallet", standing(3 * bay, 2, 1.2, 0.8, 0.15)) for bay in range(4)]
    return [*racks, *pallets, ("forklift", standing(5, 6, 2.5, 1.2, 2.1)), ("floor", [6, 6, 0, 20, 20, 0.02])]


def hall(rake=0.0, seats=80, rows=50):
    places = np.ndindex(seats, rows)
    return [("chair", standing(0.7 * seat, row, 0.5, 0.5, 0.9, level=rake * row)) for seat, row in places]


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    "things",
    [
        warehouse(),
        hall(),
        hall(0.25, 12, 10),
        [("cup", standing(0, 0, 0.08, 0.08, 0.1)), ("block", standing(0.2, 0.1, 0.04, 0.04, 0.04))],
        [("chair", [0, 0, 0, 1, 1, 1])],
        [("desk", [0, 0, 0.5, 2, 1, 1]), ("chair", [2, 0, 0.5, 0.5, 0.5, 1]), ("lamp", [0, 3, 0.5, 0.3, 0.3, 0.5])],
        [("door", [0, 0, 0, 0, 0, 0]), ("lamp", [1, 2, 3, 0, 0, 0])],
    ],
    ids=["warehouse", "hall", "raked hall", "tabletop", "one cube", "typed", "points"],
)
def test_scenes_unlike_a_home_stay_as_they_are(things, labelled):
    labels, boxes = zip(*things, strict=True)
    scene = scene_from_boxes(boxes, labels if labelled else None)
    assert scene.frame == Frame()
    np.testing.assert_array_equal(boxes_of(scene), boxes)


def test_a_house_of_three_storeys_stays_as_it_is(study):
    boxes = np.vstack([np.add(study[0], (0, 0, 2.9 * storey, 0, 0, 0)) for storey in range(3)])
    np.testing.assert_array_equal(boxes_of(scene_from_boxes(boxes, study[1] * 3)), boxes)


def test_what_the_user_says_is_believed(study):
    boxes, labels = study
    written = in_file(by_bottoms(boxes), Frame("y", FEET))
    scene = scene_from_boxes(written, labels, up="z", scale=1, bottom_centers=False)
    np.testing.assert_array_equal(boxes_of(scene), written)
    lifted = scene_from_boxes(boxes, labels, up="z", scale=1, bottom_centers=True)
    np.testing.assert_allclose(by_bottoms(boxes_of(lifted)), boxes, atol=1e-9)


def test_a_scale_that_is_no_unit_is_refused_until_given(study):
    boxes, labels = study
    with pytest.raises(InputError, match="--scale"):
        scene_from_boxes(boxes * 10, labels)
    np.testing.assert_allclose(boxes_of(scene_from_boxes(boxes * 10, labels, scale=0.1)), boxes)


def test_the_flags_that_a_refusal_names_get_the_boxes_read():
    refusals = set()
    for seed in range(150):
        room, frame = generate_room(Random(seed))[0], Frame("zy"[seed % 2], FEET if seed % 3 == 0 else 1)
        rows = np.random.default_rng(seed).permutation(len(room.objects))[:7]
        boxes = in_file(by_bottoms(boxes_of(room)[rows]), frame)
        try:
            scene_from_boxes(boxes)
        except InputError as error:
            truth = {"up": frame.up, "scale": frame.scale, "bottom_centers": True}
            flags = {name: value for name, value in truth.items() if f"--{name.replace('_', '-')}" in str(error)}
            assert scene_from_boxes(boxes, **flags).objects
            refusals.update(flags)
    assert refusals == {"up", "scale", "bottom_centers"}


@pytest.mark.parametrize("frame", [Frame(), Frame("y"), Frame("z", 0.001, translation=(0, 0, 1.3))])
@pytest.mark.parametrize("first", [0, 7], ids=["whole", "furniture"])
def test_bottom_centres_become_true_centres(study, frame, first):
    boxes, labels = study[0][first:], study[1][first:]
    scene = scene_from_boxes(in_file(by_bottoms(boxes), frame), labels)
    box = next(each for each in make_answer(scene, np.ones(len(boxes)))["candidates"] if each["label"] == "monitor")
    np.testing.assert_allclose(box["center"], frame.points_to_file((2.2, 3.75, 0.98)), atol=1e-6)


@pytest.mark.parametrize("up", ["z", "y"])
@pytest.mark.parametrize("enclosing", [True, False])
@pytest.mark.parametrize(("degrees", "towards"), [(6, 0), (10, 1.57), (17, 0.7), (20, 4)])
def test_a_tilt_is_levelled(study, up, enclosing, degrees, towards):
    boxes, labels = study
    frame = Frame(up, 1, tuple(turn((math.radians(degrees), 0, 0), towards)))
    written = in_file(boxes, frame)
    if not enclosing:
        written[:, 3:] = frame.sizes_to_file(boxes[:, 3:])
    scene = scene_from_boxes(written, labels)
    np.testing.assert_allclose(scene.frame.tilt, frame.tilt, atol=0.01)
    np.testing.assert_allclose(boxes_of(scene), boxes, atol=0.06)


def test_boxes_are_not_levelled_about_a_given_axis(study, caplog):
    written = in_file(study[0], Frame(tilt=(0.2, 0, 0)))
    np.testing.assert_array_equal(boxes_of(scene_from_boxes(written, study[1], up="z")), written)
    assert "slopes by 11 degrees; pass --level" in caplog.text
    np.testing.assert_array_equal(boxes_of(scene_from_boxes(written, study[1], level=False)), written)
    np.testing.assert_allclose(boxes_of(scene_from_boxes(written, study[1], up="z", level=True)), study[0], atol=0.02)


@pytest.mark.parametrize(("degrees", "level", "levelled"), [(10, None, 0), (10, True, 10), (20, None, 20)])
def test_a_scans_uneven_floor_is_levelled_only_if_steep_or_on_request(study, caplog, degrees, level, levelled):
    boxes = study[0] + np.outer(np.random.default_rng(0).normal(0, 0.025, len(study[0])), (0, 0, 1, 0, 0, 0))
    scene = scene_from_boxes(in_file(boxes, Frame(tilt=(math.radians(degrees), 0, 0))), study[1], level=level)
    assert scene.frame.tilt_degrees == pytest.approx(levelled, abs=1)
    assert ("--level" in caplog.text) == (not levelled)


@given(any_frames, triples)
def test_any_frame_leads_back_and_survives_printing(frame, point):
    np.testing.assert_allclose(frame.points_to_file(frame.points_from_file(point)), point, atol=1e-6)
    assert np.linalg.det(frame.rotation) == pytest.approx(-1 if frame.left_handed else 1)
    scene = Scene("room", [SceneObject(1, point, (1, 1, 1))], frame, keeps_frame=True)
    assert Scene.from_dict(json.loads(json.dumps(scene.to_dict()))).frame == frame
    mirrored = frame.with_handedness(not frame.left_handed)
    np.testing.assert_allclose(mirrored.points_from_file(point), frame.points_from_file(point) * (1, -1, 1), atol=1e-9)


@given(any_frames, angles)
def test_an_answers_box_and_a_viewpoints_heading_are_the_files(frame, angle):
    item = SceneObject(1, (1, 2, 0.4), (1.5, 0.7, 0.8), yaw=angle)
    box = make_answer(Scene("room", [item], frame), np.ones(1))["candidates"][0]
    axes = Frame(frame.up)  # a yaw turns about the up axis, by one formula in either handedness
    rotation = box.get("rotation", axes.box_rotation(box.get("yaw", 0)))
    found = box["center"] + corners((0, 0, 0), box["size"]) @ np.transpose(rotation)
    assert_same_points(frame.points_from_file(found), corners(item.center, item.size, angle))
    x, y, _ = axes.points_from_file(turn((1, 0, 0), angle) @ frame.rotation)
    assert np.exp(1j * frame.heading_from_file(math.atan2(y, x))) == pytest.approx(np.exp(1j * angle))


@given(any_frames, tilts, angles, triples, triples)
def test_a_frame_after_an_alignment_does_both(frame, tilt, yaw, shift, point):
    alignment = np.eye(4)
    alignment[:3, :3], alignment[:3, 3] = Frame(tilt=tilt, yaw=yaw).rotation, shift
    expected = frame.points_from_file(alignment[:3] @ (*point, 1))
    np.testing.assert_allclose(frame.after(alignment).points_from_file(point), expected, atol=1e-6)


def test_a_frame_printed_by_an_earlier_version_opens():
    assert Frame.from_dict({"up": "y", "scale": 0.01, "tilt": [0.1, 0, 0]}) == Frame("y", 0.01, (0.1, 0, 0))


@pytest.mark.parametrize(
    "change", [{"up": ["y"]}, {"scale": "big"}, {"tilt": None}, {"left_handed": "no"}, {"yaw": []}]
)
def test_a_bad_printed_frame_is_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        Frame.from_dict(Frame().to_dict() | change)


def test_a_left_handed_file_is_the_same_room(study):
    """Unity's axes: y up and z ahead. Its angles about y run clockwise seen from above."""
    boxes, labels = study
    yaws = np.linspace(-0.2, 0.2, len(boxes))
    right = scene_from_boxes(np.column_stack([boxes, yaws]), labels, facings=yaws + 1)
    unity = np.column_stack([boxes[:, [0, 2, 1, 3, 5, 4]], -yaws])
    left = scene_from_boxes(unity, labels, facings=-yaws - 1, left_handed=True)
    assert left.objects == right.objects
    printed = to_scene(json.loads(json.dumps(left.to_dict())))
    before, after = (
        CanonicalScene(right, Viewpoint((1, 2, 1.6), 0.5)),
        CanonicalScene(printed, Viewpoint((1, 1.6, 2), -0.5)),
    )
    np.testing.assert_allclose(
        [after.viewer_position, after.viewer_direction], [before.viewer_position, before.viewer_direction]
    )
    box = make_answer(printed, np.eye(len(boxes))[7])["candidates"][0]
    np.testing.assert_allclose([*box["center"], *box["size"], box["yaw"]], unity[7])


def test_the_flag_swaps_left_and_right(study, tmp_path, cli):
    rows = [",".join(map(str, [label, *box[[0, 2, 1, 3, 5, 4]]])) for box, label in zip(*study, strict=True)]
    (tmp_path / "room.csv").write_text("\n".join(["label,x,y,z,size_x,size_y,size_z", *rows]))
    for flags, center in ((["--left-handed"], [1.0, 0.45, 3.55]), ([], [4.35, 0.45, 2.8])):
        _, output, _ = cli("ground", tmp_path / "room.csv", "the chair to the left of the desk", "--json", *flags)
        assert json.loads(output)["candidates"][0]["center"] == center


def test_left_handed_points(study):
    boxes, labels = study
    points, instances = np.vstack([corners(box[:3], box[3:]) for box in boxes]), np.arange(8 * len(boxes)) // 8
    scene = scene_from_points(points[:, [0, 2, 1]], instances, labels, up="y", scale=1, left_handed=True)
    np.testing.assert_allclose(boxes_of(scene), boxes, atol=1e-6)
    assert scene.to_dict()["scan_frame"]["left_handed"] is True


def test_left_handed_camera_poses():
    """A camera at (1, 0, 1.5) faces a wall 2 m along y, in a world whose y and z are swapped."""
    pose, intrinsics = [[1, 0, 0, 1], [0, -1, 0, 1.5], [0, 0, 1, 0]], [[60, 0, 31.5], [0, 60, 23.5], [0, 0, 1]]
    scene = scene_from_frames(
        [np.zeros((48, 64, 3), np.uint8)],
        [np.full((48, 64), 2.0)],
        [pose],
        intrinsics,
        detector=lambda cloud: [SceneObject(0, cloud.points.mean(axis=0), (1, 0, 1))],
        up="y",
        left_handed=True,
    )
    np.testing.assert_allclose(scene.objects[0].center, (1, 2, 1.5), atol=0.05)
    np.testing.assert_allclose(make_answer(scene, np.ones(1))["candidates"][0]["center"], (1, 1.5, 2), atol=0.05)


def test_a_scannet_answer_in_the_meshs_frame(study, tmp_path):
    boxes, labels = study
    yaw, shift = 0.6, np.array([-3, 2, -0.1])
    mesh = turn(np.vstack([corners(box[:3], box[3:]) for box in boxes]) - shift, -yaw)
    vertices = np.rec.fromarrays(np.float32(mesh).T, names=list("xyz"))
    PlyData([PlyElement.describe(vertices, "vertex")]).write(tmp_path / "scan_vh_clean_2.ply")
    alignment = np.vstack([np.column_stack([turn(np.eye(3), yaw).T, shift]), (0, 0, 0, 1)])
    (tmp_path / "scan.txt").write_text("axisAlignment = " + " ".join(f"{each:.6f}" for each in alignment.flat))
    segments = [row // 8 for row in range(len(mesh))]
    (tmp_path / "scan_vh_clean_2.0.010000.segs.json").write_text(json.dumps({"segIndices": segments}))
    groups = [{"objectId": row, "segments": [row], "label": label} for row, label in enumerate(labels)]
    (tmp_path / "scan.aggregation.json").write_text(json.dumps({"segGroups": groups}))

    aligned = read_scene(tmp_path)
    unaligned = to_scene(json.loads(json.dumps(read_scene(tmp_path, mesh_frame=True).to_dict())))
    assert aligned.frame == Frame() and unaligned.objects == aligned.objects
    box = make_answer(unaligned, np.eye(len(boxes))[7])["candidates"][0]
    assert "rotation" not in box
    assert_same_points(corners(box["center"], box["size"], box["yaw"]), mesh[56:64], 1e-4)
    before = CanonicalScene(aligned, Viewpoint((1, 2, 1.6), 0.5))
    after = CanonicalScene(unaligned, Viewpoint(tuple(turn((1, 2, 1.6) - shift, -yaw)), 0.5 - yaw))
    np.testing.assert_allclose(
        [after.viewer_position, after.viewer_direction], [before.viewer_position, before.viewer_direction], atol=1e-4
    )


def test_what_was_worked_out_is_said_once(study, tmp_path, cli, caplog):
    boxes, labels = study
    scene_from_boxes(boxes, labels)
    written, path = in_file(by_bottoms(boxes), Frame("y", FEET)), tmp_path / "rooms.jsonl"
    path.write_text("\n".join(json.dumps(as_json(written, labels, f"room {number}")) for number in range(20)))
    read_scenes(path, up="y", scale=FEET, bottom_centers=True)
    assert not caplog.records
    status, output, errors = cli("scene", path)
    assert (status, len(output.splitlines()), errors) == (0, 20, "")
    (message,) = caplog.messages
    assert "--up y, --scale 0.3048, --bottom-centers" in message

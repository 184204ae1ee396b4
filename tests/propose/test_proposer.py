"""Raw scans, asked as users ask them, with the real image-text model."""

import json

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from quatrope import InputError, Scene, read_scene, scene_from_frames, scene_from_points
from quatrope.propose.rendering import Camera, Discs, render
from quatrope.propose.rooms import find_rooms
from quatrope.propose.surface import to_surfels
from quatrope.propose.views import Album
from quatrope.scenes.scan import Photo

FURNITURE = ("desk", "sofa", "chair-1", "chair-2", "chair-3", "table-2")


def best(pipe, scene, text):
    answer = pipe(scene=scene, text=text)
    assert answer["object_ids"], answer["reason"]
    return answer["candidates"][0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("the chair by the window", "chair-2"),
        ("the chair left of the desk", "chair-1"),
        ("the sofa", "sofa"),
        ("the table in front of the couch", "table-2"),
        ("the red object", "chair-2"),
    ],
)
def test_a_raw_scan_is_asked_by_name(pipe, study, overlap, text, name):
    assert overlap(best(pipe, study, text), name) > 0.5


def test_what_the_room_lacks_is_refused_and_plurals_are_whole(pipe, study):
    for name in ("elephant", "toilet"):
        assert pipe(scene=study, text=f"the {name}")["reason"] == f"the room has no {name}"
    assert len(pipe(scene=study, text="all the chairs")["object_ids"]) == 3


def test_the_printed_scene_holds_all_that_was_learned(pipe, study, cli, examples):
    printed = json.loads(cli("scene", examples / "scan.ply")[1])
    things = [item for item in printed["objects"] if "score" in item]
    assert all(item["label"] == max(item["label_scores"], key=item["label_scores"].get) for item in things)
    assert all(item["appearance"] and sum(item["label_scores"].values()) <= 1 for item in things)
    for text in ("the wooden desk", "the chair by the window"):
        assert pipe(scene=printed, text=text) == pipe(scene=study, text=text)


def test_a_tilted_scan_on_its_side_answers_in_its_own_frame(pipe, scan, truth):
    turn = Rotation.from_euler("xz", (-90, 15), degrees=True).as_matrix()
    scene = scene_from_points(scan.points @ turn.T * 1000, colors=scan.colors, names=False)
    assert (scene.frame.up, scene.frame.scale) == ("y", 0.001)
    found = best(pipe, scene, "the red object")
    np.testing.assert_allclose(found["center"], turn @ truth["chair-2"].center * 1000, atol=120)
    assert best(pipe, json.loads(json.dumps(scene.to_dict())), "the red object") == found


def test_a_cloud_in_a_cameras_frame_is_stood_up_by_its_furniture(scan):
    assert scene_from_points(scan.points[:, [0, 2, 1]] * (1, -1, 1), colors=scan.colors, names=False).frame.up == "-y"


@pytest.mark.parametrize("factor", [0.28, 1 / 0.3048, 7.0])
def test_the_scale_is_found_from_the_furniture(scan, factor):
    frame = scene_from_points(scan.points * factor, colors=scan.colors, names=False).frame
    assert frame.scale * factor == pytest.approx(1, abs=0.12)


def test_a_small_cloud_that_is_no_room_is_refused():
    points = np.random.default_rng(0).normal(size=(5000, 3))
    with pytest.raises(InputError, match="--scale"):
        scene_from_points(0.2 * points / np.linalg.norm(points, axis=1, keepdims=True), names=False)


def test_furniture_without_a_floor_does_not_tell_the_scale(scan):
    rows = scan.points[:, 2] > 0.15
    with pytest.raises(InputError, match="--scale"):
        scene_from_points(scan.points[rows] * 30, colors=scan.colors[rows], names=False, up="z")


def test_masks_are_named_from_a_given_vocabulary_without_colour(scan, truth):
    masks = [
        (np.abs(scan.points - truth[name].center) < np.add(truth[name].size, -0.02) / 2).all(axis=1)
        for name in FURNITURE
    ]
    labels = {0: "my desk"}
    scene = scene_from_points(scan.points, masks, labels, vocabulary=["Sofa", "chair", "table", "forklift"])
    assert [item.label for item in scene.objects] == ["my desk", "Sofa", "chair", "chair", "chair", "table"]
    assert scene.objects[0].label_scores is None and Scene.from_dict(scene.to_dict()) == scene


def test_what_is_none_of_the_listed_names_gets_no_label(pipe, scan, overlap):
    scene = scene_from_points(scan.points, colors=scan.colors, labels=["chair", "forklift"])
    sure = {name: item.label for item in scene.objects for name in FURNITURE if overlap(item.to_dict(), name) > 0.5}
    assert (sure["chair-1"], sure["desk"]) == ("chair", None)
    assert overlap(best(pipe, scene, "the red chair"), "chair-2") > 0.5
    assert not pipe(scene=scene, text="the forklift")["object_ids"]


def test_rooms_side_by_side_and_stacked_each_have_their_floor(scan):
    for shift in ((9, 0, 0.6), (0, 0, 2.9)):
        rooms = list(find_rooms(np.vstack([scan.points, scan.points + shift])[::2], None, turns=1))
        np.testing.assert_allclose(sorted(room.origin[2] for room in rooms), (0, shift[2]), atol=0.06)


def photographs(scan, size=240):
    """Posed RGB-D frames of a cloud, from a turn on the spot."""
    surfels, owners = to_surfels(scan.points.astype(float), None)
    radii = 1.2 * KDTree(scan.points).query(scan.points, [7])[0][:, 0]
    discs = Discs(scan.points.astype(float), surfels.normals[owners], scan.colors.astype(float), radii)
    for angle in np.arange(16) * np.pi / 8:
        sight = np.array([np.cos(angle), np.sin(angle), -0.5])
        camera = Camera.looking(np.array([2.5, 2.1, 1.6]) - sight * (0.8, 0.6, 0), sight, 70)
        colors, shown = render(discs, camera, size)
        depth = np.where(shown < 0, 0, (scan.points[shown] - camera.position) @ camera.axes[2])
        pose = np.vstack([np.column_stack([camera.axes.T, camera.position]), (0, 0, 0, 1)])
        focal, middle = camera.focal * size, (size - 1) / 2
        intrinsics = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]])
        yield Photo(colors.clip(0).astype(np.uint8), depth.astype(np.float32), pose, intrinsics)


def test_frames_from_a_camera(pipe, scan, overlap):
    scene = scene_from_frames(*zip(*(vars(photo).values() for photo in photographs(scan)), strict=True))
    assert overlap(best(pipe, scene, "the red chair"), "chair-2") > 0.4
    assert overlap(best(pipe, scene, "the desk"), "desk") > 0.4


def test_a_photograph_taken_sideways_is_turned_upright(scan, truth):
    (room,) = find_rooms(scan.points.astype(float), scan.colors, turns=1)
    members = np.linalg.norm(room.to_scan(room.patches.centers) - truth["chair-2"].center, axis=1) < 0.5
    photo = next(photographs(scan))
    roll = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    sideways = Photo(np.rot90(photo.color).copy(), np.rot90(photo.depth), photo.pose @ roll, photo.intrinsics)
    upright, turned = (Album(room, [each]).views(members * 1.0, 1)[0] for each in (photo, sideways))
    assert np.mean((upright.patches >= 0) & members[upright.patches]) > 0.05
    assert np.mean(members[upright.patches] == members[turned.patches]) > 0.93
    assert np.abs(upright.image.astype(int) - turned.image).mean() < 15


def test_no_names_needs_no_hub_and_names_say_what_to_do_without_one(program, examples, tmp_path):
    offline = {
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": "1",
        "QUATROPE_CACHE": str(tmp_path),
    }
    scene = json.loads(program("quatrope", "scene", examples / "scan.ply", "--no-names", **offline))
    assert {item.get("label") for item in scene["objects"]} == {None, "floor", "wall"}
    with pytest.raises(AssertionError, match=r"quatrope: error: .*cannot fetch .*siglip2.*--no-names"):
        program("quatrope", "scene", examples / "scan.ply", **offline)


def test_the_made_up_cases(shared, pipe):
    folder = shared / "cases/clouds"
    for name in ("control_room.ply", "tilted_17deg.ply", "splat_floaters.ply", "shrunk_to_0.72m.ply"):
        scene = read_scene(folder / name, names=False)
        labels = [item.label for item in scene.objects]
        assert (labels.count("floor"), labels.count("wall")) == (1, 4), name
        sofa = scene.objects[scene.row(best(pipe, scene, "the blue object")["id"])]
        np.testing.assert_allclose(sofa.size, (1.9, 0.9, 0.85), atol=0.25, err_msg=name)

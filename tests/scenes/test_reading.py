"""One room, written in each format."""

import json
import math
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from quatrope import InputError, Scene, read_queries, read_scene, read_scenes, scene_from_boxes, scene_from_points
from quatrope.hub_datasets.synthetic.rooms import generate_room
from quatrope.scenes.boxes import aligned_size, corners, iou, turn

reuses_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def y_up(vector):
    return [vector[0], vector[2], -vector[1]]


def write_csv(objects, folder, scale=1, upright=True):
    lines = ["id,label,x,y,z,size_x,size_y,size_z,yaw"]
    for each in objects:
        box = (
            [*each["center"], *each["size"]] if upright else y_up(each["center"]) + np.abs(y_up(each["size"])).tolist()
        )
        lines.append(",".join(map(str, [each["id"], each["label"], *np.multiply(box, scale), each.get("yaw", 0)])))
    (folder / "room.csv").write_text("\n".join(lines))
    return folder / "room.csv"


def write_roomplan(objects, folder):
    document = {"objects": [], "walls": [], "doors": [], "windows": [], "floors": []}
    for each in objects:
        yaw, (width, depth, height) = each.get("yaw", 0), each["size"]
        across, front = turn([1, 0, 0], yaw), turn([0, -1, 0], yaw)
        if each.get("facing"):
            across, front = -across, -front
        transform = [*y_up(across), 0, 0, 1, 0, 0, *y_up(front), 0, *y_up(each["center"]), 1]
        element = {
            "identifier": str(each["id"]),
            "category": {each["label"]: {}},
            "dimensions": [width, height, depth],
            "transform": transform,
        }
        document.get(f"{each['label']}s", document["objects"]).append(element)
    (folder / "room.json").write_text(json.dumps(document, indent=1))
    return folder / "room.json"


def write_arkit(objects, folder):
    data = []
    for each in objects:
        box = {
            "centroid": each["center"],
            "axesLengths": each["size"],
            "normalizedAxes": turn(np.eye(3), each.get("yaw", 0)).flatten().tolist(),
        }
        data.append({"uid": str(each["id"]), "label": each["label"], "segments": {"obbAligned": box}})
    (folder / "1_3dod_annotation.json").write_text(json.dumps({"data": data}))
    return folder / "1_3dod_annotation.json"


def write_spatiallm(objects, folder):
    lines = []
    for each in objects:
        numbers = ",".join(map(str, [*each["center"], each.get("yaw", 0), *each["size"]]))
        lines.append(f"{str(each['id']).replace('-', '_')}=Bbox({each['label'].replace(' ', '_')},{numbers})")
    (folder / "room.txt").write_text("\n".join(lines))
    return folder / "room.txt"


def write_ply(path, points, text=False, **fields):
    columns = dict(zip("xyz", np.float32(points).T, strict=True)) | fields
    PlyData(
        [PlyElement.describe(np.rec.fromarrays(list(columns.values()), names=list(columns)), "vertex")], text=text
    ).write(path)
    return path


def write_scannet(objects, folder):
    """Unaligned on disk, with segments that are not contiguous, and with every object listed twice."""
    points = np.concatenate([corners(each["center"], each["size"]) for each in objects])
    write_ply(folder / "scan_vh_clean_2.ply", turn(points - (1, 2, 0), -math.pi / 2))
    (folder / "scan.txt").write_text("axisAlignment = 0 -1 0 1 1 0 0 2 0 0 1 0 0 0 0 1\n")
    (folder / "scan_vh_clean_2.0.010000.segs.json").write_text(
        json.dumps({"segIndices": [7 * (row // 8) for row in range(len(points))]})
    )
    groups = [
        {"objectId": row, "segments": [7 * (row % len(objects))], "label": each["label"]}
        for row, each in enumerate(objects * 2)
    ]
    (folder / "scan.aggregation.json").write_text(json.dumps({"segGroups": groups}))
    return folder


def boxes(scene):
    return np.array(
        sorted(np.round([*item.center, *aligned_size(item.size, item.yaw or 0)], 3).tolist() for item in scene.objects)
    )


def cloud_of(room, count):
    """Points on the faces of each box but the undersides, with their instances and colours."""
    rng, parts = np.random.default_rng(0), []
    for number, each in enumerate(room["objects"]):
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, 1)):
            shares = rng.uniform(-0.5, 0.5, (int(count * np.delete(each["size"], axis).prod()), 3))
            shares[:, axis] = side / 2
            parts.append(
                np.hstack([each["center"] + shares * each["size"], np.tile([number, *each["color"]], (len(shares), 1))])
            )
    parts = np.concatenate(parts)
    return parts[:, :3], parts[:, 3].astype(np.int32), parts[:, 4:].astype(np.uint8)


@pytest.mark.parametrize("write", [write_csv, write_roomplan, write_arkit, write_spatiallm, write_scannet])
def test_each_format_gives_the_same_boxes_and_answers(room, examples, tmp_path, pipe, write):
    scene = read_scene(write(room["objects"], tmp_path))
    np.testing.assert_allclose(boxes(scene), boxes(Scene.from_dict(room)), atol=2e-3)
    for query in list(read_queries(examples / "queries.jsonl"))[:4]:
        expected = next(each["center"] for each in room["objects"] if each["id"] == query.target_ids[0])
        found = pipe(scene=scene, text=query.text)["candidates"][0]["center"]
        np.testing.assert_allclose(found, y_up(expected) if write is write_roomplan else expected, atol=1e-3)


@reuses_files
@pytest.mark.parametrize("write", [write_csv, write_roomplan, write_arkit, write_spatiallm])
@given(seed=st.integers(0, 1000), yaw=st.floats(-3, 3))
def test_turned_boxes_survive_each_format(tmp_path, write, seed, yaw):
    objects = [each | {"yaw": yaw, "facing": None} for each in generate_room(Random(seed))[0].to_dict()["objects"]]
    scene = read_scene(write(objects, tmp_path))
    for each in objects:
        item = scene.objects[scene.row(each["id"])]
        np.testing.assert_allclose(
            corners(item.center, item.size, item.yaw), corners(each["center"], each["size"], yaw), atol=1e-4
        )


@reuses_files
@pytest.mark.parametrize("write", [write_csv, write_roomplan, write_arkit, write_spatiallm])
@given(at=st.floats(0, 1), lost=st.integers(0, 30), junk=st.text(',;()[]{}"=-.e1 \n', max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(examples, tmp_path, write, at, lost, junk):
    path = write(json.loads((examples / "room.json").read_text())["objects"], tmp_path)
    text = path.read_text()
    path.write_text(text[: int(at * len(text))] + junk + text[int(at * len(text)) + lost :])
    try:
        assert read_scene(path).objects
    except InputError as error:
        assert path.name in str(error)


def test_roomplan_keeps_fronts_and_refuses_a_scan_without_furniture(room, tmp_path):
    scene = read_scene(write_roomplan(room["objects"], tmp_path))
    assert scene.objects[scene.row("sofa")].facing == pytest.approx(math.pi / 2)
    with pytest.raises(InputError, match="no objects"):
        read_scene(write_roomplan(room["objects"][:6], tmp_path))


def test_spatiallm_puts_a_door_in_the_wall_where_it_is(tmp_path):
    path = tmp_path / "layout.txt"
    path.write_text(
        "wall_0=Wall(0,0,-5,4,0,-5,2.5,0)\nwall_1=Wall(0,0,-5,0,3,-5,2.5,0)\ndoor_0=Door(wall_0,0,2,-4,0.9,2.0)"
    )
    np.testing.assert_allclose(
        boxes(read_scene(path))[:2], [[0, 1.5, -3.75, 0, 3, 2.5], [0, 2, -4, 0, 0.9, 2]], atol=1e-6
    )
    path.write_text("wall_0=Wall(0,3,1,67,3,1,68,0)\nbbox_0=Bbox(bed,44,44,9,240,61,68,25)")
    with pytest.raises(InputError, match="integer bins"):
        read_scene(path)


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "boxes.CSV"
    header = "Class;Center X (cm);Center Y (cm);Center Z (cm);Width;Depth;Height;Yaw (deg)"
    path.write_text(
        f'\ufeffMy room\r\n\r\n{header}\r\n;;;\r\n"desk; old";150,5;20;40;140;70;80;90\r\nTotal;1;1;1;1;1;1\r\n',
        encoding="utf-8",
    )
    (item,) = read_scene(path).objects
    assert (item.id, item.label) == (0, "desk; old")
    np.testing.assert_allclose([*item.center, *item.size, item.yaw], [1.505, 0.2, 0.4, 1.4, 0.7, 0.8, math.pi / 2])


@pytest.mark.parametrize(
    ("scale", "upright"), [(1000, True), (100, False), (1 / 0.0254, True), (1 / 0.3048, True), (1, False)]
)
def test_other_units_and_axes_are_put_right_and_answers_come_back_in_them(room, tmp_path, pipe, scale, upright):
    scene = read_scene(write_csv(room["objects"], tmp_path, scale, upright))
    np.testing.assert_allclose(boxes(scene), boxes(Scene.from_dict(room)), atol=2e-3)
    center = np.multiply([4.35, 2.8, 0.45], scale)
    np.testing.assert_allclose(
        pipe(scene=scene, text="the chair closest to the window")["candidates"][0]["center"],
        center if upright else y_up(center),
    )


def test_units_in_doubt_are_refused_until_stated(room, tmp_path):
    path = write_csv(room["objects"], tmp_path, 10)
    with pytest.raises(InputError, match="--scale"):
        read_scene(path)
    np.testing.assert_allclose(boxes(read_scene(path, scale=0.1)), boxes(Scene.from_dict(room)), atol=2e-3)


@pytest.mark.parametrize("text", [False, True])
def test_a_ply_with_instances_on_its_side_in_millimetres(room, tmp_path, text):
    points, instances, _ = cloud_of(room, 150)
    path = write_ply(
        tmp_path / "room.ply",
        np.array(y_up(points.T)).T * 1000,
        text,
        instance=np.where(instances == 18, -1, instances + 5),
    )
    scene = read_scene(path, names=False)
    assert (scene.frame.up, scene.frame.scale, [item.id for item in scene.objects]) == ("y", 0.001, list(range(5, 23)))
    np.testing.assert_allclose(scene.objects[13].size, room["objects"][13]["size"], atol=0.02)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cut off"):
        read_scene(path)


def test_too_many_points_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 9000000000\nproperty float x\nend_header\n"
    )
    with pytest.raises(InputError, match="limit is 20,000,000"):
        read_scene(tmp_path / "huge.ply")


def test_the_proposer_finds_the_room_and_its_furniture(room, pipe):
    points, _, colors = cloud_of(room, 700)
    scene = scene_from_points(
        np.vstack([points, [np.nan] * 3]), colors=np.vstack([colors, colors[:1]]) / 255, names=False
    )
    assert len(scene.objects) <= 100 and {item.label for item in scene.objects} == {"floor", "wall", None}
    furniture = [each["center"] + each["size"] for each in room["objects"][7:]]
    assert (iou(furniture, boxes(scene)).max(axis=1) > 0.25).mean() > 0.8
    answer = pipe(scene=scene, text="the red object")
    np.testing.assert_allclose(answer["candidates"][0]["center"][:2], [4.35, 2.8], atol=0.3)
    with pytest.raises(InputError, match="no objects"):
        scene_from_points(cloud_of({"objects": room["objects"][:1]}, 700)[0], names=False)


def test_arrays_masks_and_a_users_detector(room):
    points, instances, colors = cloud_of(room, 150)
    labels = [each["label"] for each in room["objects"]]
    masked = scene_from_points(points, instances == np.arange(19)[:, None], labels, colors=colors, features=np.eye(19))
    assert masked.objects[11].color == (160, 50, 45) and masked.objects[11].features[11] == 1
    assert scene_from_points(points, instances, {11: "chair"}, names=False).objects[11].label == "chair"
    boxed = scene_from_boxes([each["center"] + each["size"] for each in room["objects"]], labels)
    assert scene_from_points(points, detector=lambda cloud: boxed.objects).objects == boxed.objects
    assert Scene.from_dict(json.loads(json.dumps(masked.to_dict()))) == masked


def test_real_scans(shared):
    folders = (shared / "scans" / name for name in ("ply", "roomplan", "spatiallm"))
    for path in sorted(path for folder in folders for path in folder.iterdir() if path.suffix != ".usdz"):
        if "no_objects" in path.name or "integer_bins" in path.name:
            with pytest.raises(InputError, match=r"no objects|integer bins"):
                read_scene(path)
        else:
            frame = read_scene(path, names=False).frame
            assert (frame.up, frame.scale) == ("y" if "houdini" in path.name or path.suffix == ".json" else "z", 1), (
                path
            )
    assert all(
        scene.frame.scale == 1 for scene in read_scenes(shared / "scannet/scenes_dev_predicted_labels.jsonl").values()
    )
    assert len(read_scene(shared / "scannet/native/scene0000_00").objects) > 50

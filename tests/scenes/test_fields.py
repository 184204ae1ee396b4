"""Tables and JSON as other programs write them: the same boxes, or a message that says what to change."""

import json
import math
import os
import threading

import numpy as np
import openpyxl
import pytest
from scipy.spatial.transform import Rotation

from quatrope import InputError, Scene, read_scene, read_scenes
from quatrope.reading import to_scene
from quatrope.scenes.boxes import corners
from quatrope.scenes.colors import COLORS
from quatrope.scenes.formats.registry import format_of

LABELS = ["desk", "chair", "sofa", "cabinet", "bed"]
CENTERS = np.array([[2.3, 3.6, 0.38], [1, 3.5, 0.45], [3.8, 0.5, 0.42], [0.4, 1.2, 0.9], [5.2, 2.5, 0.3]])
SIZES = np.array([[1.5, 0.7, 0.76], [0.5, 0.5, 0.9], [2, 0.9, 0.84], [0.8, 0.5, 1.8], [2, 1.5, 0.6]])
YAWS = np.array([0.3, -0.7, 2.0, 0.0, 1.2])
BOXES = np.hstack([CENTERS, SIZES])
BOX = "x,y,z,size_x,size_y,size_z"
TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@pytest.fixture
def table(tmp_path):
    def write(header, *columns, separator=",", encoding="utf-8"):
        """Each of `columns` has a cell, or several, for each row."""
        rows = [[cell for each in row for cell in np.ravel(each).tolist()] for row in zip(*columns, strict=True)]
        lines = [separator.join(f'"{cell}"' if separator in str(cell) else str(cell) for cell in row) for row in rows]
        (tmp_path / "room.csv").write_text("\n".join([header, *lines]), encoding=encoding)
        return tmp_path / "room.csv"

    return write


@pytest.fixture
def document(tmp_path):
    def write(value):
        (tmp_path / "room.json").write_text(json.dumps(value, default=np.ndarray.tolist))
        return tmp_path / "room.json"

    return write


def each(make):
    return [make(*row) for row in zip(LABELS, CENTERS, SIZES, YAWS, strict=True)]


def plain():
    return each(lambda label, center, size, _: {"label": label, "center": center, "size": size})


def xyz(vector):
    return dict(zip("xyz", vector.tolist(), strict=True))


def field(scene, name):
    return [getattr(item, name) for item in scene.objects]


def assert_is_the_room(scene, yaws=0 * YAWS):
    assert field(scene, "label") == LABELS
    for item, center, size, yaw in zip(scene.objects, CENTERS, SIZES, yaws, strict=True):
        found, true = corners(item.center, item.size, item.yaw or 0), corners(center, size, yaw)
        assert np.linalg.norm(found[:, None] - true, axis=-1).min(axis=0).max() < 1e-4


@pytest.mark.parametrize(
    "header",
    [
        "item,Pos X,Pos Y,Pos Z,Length,Width,Height",
        "raw_label,obb_cx,obb_cy,obb_cz,obb_xlength,obb_ylength,obb_zlength",
        "semanticClass,bbox.center.x,bbox.center.y,bbox.center.z,bbox.size.x,bbox.size.y,bbox.size.z",
        "name,center_0,center_1,center_2,extent_0,extent_1,extent_2",
        "class,lidar_x,lidar_y,lidar_z,lidar_dx,lidar_dy,lidar_dz",
        "label,x (meters),y [m],z in metres,w_m,d_m,h_m",
        ",Center,,,Size,,\nlabel,x,y,z,x,y,z",
    ],
)
def test_columns_go_by_many_names(table, caplog, header):
    assert_is_the_room(read_scene(table(header, LABELS, BOXES)))
    assert not caplog.text


def test_the_columns_of_other_things_are_not_the_box(table):
    header = "label,camera_position_x,camera_position_y,camera_position_z,room_name," + BOX
    assert_is_the_room(read_scene(table(header, LABELS, SIZES, ["study"] * 5, BOXES)))


@pytest.mark.parametrize("spell", [list, tuple, np.array, lambda values: " x ".join(map(str, values))])
def test_a_vector_in_a_cell(table, spell):
    cells = [[str(spell(row.tolist())) for row in vectors] for vectors in (CENTERS, SIZES)]
    assert_is_the_room(read_scene(table("label,position,dimensions", LABELS, *cells)))


@pytest.mark.parametrize(
    ("header", "centers", "sizes", "scale"),
    [
        ("x,y,z,width (cm),depth (cm),height (cm)", 1, 100, 1),
        ("x,y,z,width (cm),depth (cm),height (cm)", 100, 100, 0.01),
        ("x_mm,y_mm,z_mm,width,depth,height", 1000, 1, 0.001),
        ('x (ft),y (ft),z (ft),w ("),d (inches),h (in)', 1 / 0.3048, 1 / 0.0254, 0.3048),
        ("x_m,y_cm,z_mm,dx_cm,dy_m,dz_mm", (1, 100, 1000), (100, 1, 1000), 1),
        (BOX + "\n,mm,mm,mm,(cm),(cm),(cm)", 1000, 100, 0.001),
    ],
)
def test_each_column_has_its_unit_and_answers_are_in_the_centres(table, header, centers, sizes, scale):
    scene = read_scene(table("label," + header, LABELS, (CENTERS * centers).round(8), (SIZES * sizes).round(8)))
    assert_is_the_room(scene)
    assert scene.frame.scale == scale


def test_units_in_cells_in_a_column_and_atop_a_document(table, document):
    assert_is_the_room(read_scene(table("label," + BOX, LABELS, [[f"{n:g} cm" for n in row] for row in BOXES * 100])))
    assert read_scene(table(f"{BOX},unit", BOXES * 100, ["cm"] * 5)).frame.scale == 0.01
    scene = read_scene(document({"units": "feet", "objects": [{"id": 1, "center": [1, 1, 1], "size": [1, 1, 1]}]}))
    assert scene.objects[0].size == (0.3048,) * 3


def test_a_unit_that_fits_nothing_is_refused_until_it_is_given(table):
    path = table("label,x,y,z,w_m,d_m,h_m", LABELS, CENTERS * 1000, SIZES)
    with pytest.raises(InputError, match=r"x, y, z have no unit.*--scale"):
        read_scene(path)
    assert_is_the_room(read_scene(path, scale=0.001))


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
@pytest.mark.parametrize("decimals", [0, 1])
def test_thousands_separators(table, marks, decimals):
    cells = [[f"{n:,.{decimals}f}".translate(str.maketrans(",.", marks)) for n in row] for row in BOXES * 1000]
    assert_is_the_room(read_scene(table("label;" + BOX.replace(",", ";"), LABELS, cells, separator=";")))


def test_three_decimals_are_not_thousands_and_a_doubt_is_refused(table):
    cells = [[f"{n:.3f}".replace(".", ",") for n in row] for row in BOXES]
    assert_is_the_room(read_scene(table("label," + BOX, LABELS, cells)))
    with pytest.raises(InputError, match=r"line 2: x is 2,300, which may be thousands or a decimal"):
        read_scene(table(BOX, [["2,300", 3.5, 0.4, 1.5, 0.7, 0.8]]))
    with pytest.raises(InputError, match=r"2\.300, which may be thousands or a decimal"):
        read_scene(table(BOX, [["2.300", "3.580", "380.0", "1.500", 700, 760]]))


def test_a_date_or_an_item_number_says_nothing_of_the_lengths(table):
    cells = [[f"{n:,.0f}".replace(",", ".") for n in row] for row in BOXES * 1000]
    assert_is_the_room(read_scene(table(f"label,{BOX},date,no", LABELS, cells, ["01.02.2024"] * 5, ["1.1"] * 5)))


@pytest.mark.parametrize(
    ("name", "cells", "degrees"),
    [
        ("yaw (°)", [1, 2, 0, 3, 5], [1, 2, 0, 3, 5]),
        ("Rotation", ["1°", "2", "0", "3°", "5"], [1, 2, 0, 3, 5]),
        ("heading", [1.3, 2, 0, 3, 91.7], [1.3, 2, 0, 3, 91.7]),
        ("rot_z", [10, 0, 0, 5, 0], [10, 0, 0, 5, 0]),
        ("yaw", [1, 2, 0, 3, 7.85], np.degrees([1, 2, 0, 3, 7.85])),
        ("yaw_rad", [1, 2, 0, 3, 90], np.degrees([1, 2, 0, 3, 90])),
    ],
)
def test_degrees_are_decided_for_a_whole_column(table, name, cells, degrees):
    np.testing.assert_allclose(field(read_scene(table(f"{BOX},{name}", BOXES, cells)), "yaw"), np.radians(degrees))


def test_an_angle_in_doubt_is_refused(table):
    with pytest.raises(InputError, match="name it yaw_deg or yaw_rad"):
        read_scene(table(f"{BOX},yaw", BOXES, [0, 1, 2, 3, 14.2]))


def test_degrees_and_the_range_of_colours_are_decided_for_a_whole_file(tmp_path):
    def read(*fields):
        box = {"id": 1, "center": [0, 0, 0.5], "size": [1, 1, 1]}
        lines = (json.dumps({"scene_id": row, "objects": [box | each]}) for row, each in enumerate(fields))
        (tmp_path / "rooms.jsonl").write_text("\n".join(lines))
        return read_scenes(tmp_path / "rooms.jsonl")["0"].objects[0]

    assert read({"facing": 3}, {"facing": 90}).facing == math.radians(3)
    assert read({"facing": 12.805}, {"facing": 3}).facing == 12.805
    assert read({"color": [1, 0.2, 0]}, {"color": [0, 0, 1]}).color == (255, 51, 0)
    assert read({"color": [1, 1, 0]}, {"color": [0, 0, 200]}).color == (1, 1, 0)


@pytest.mark.parametrize(
    ("header", "cells", "color"),
    [
        ("r,g,b", [1, 0.2, 0], (255, 51, 0)),
        ("object_color_r1,object_color_g1,object_color_b1", [255, 51, 0], (255, 51, 0)),
        ("color", "(255, 51, 0)", (255, 51, 0)),
        ("rgba", "[1.0 0.2 0.  1. ]", (255, 51, 0)),
        ("RGB", "255 51 0", (255, 51, 0)),
        ("bgr", "[0, 51, 255]", (255, 51, 0)),
        ("colour", "#F30", (255, 51, 0)),
        ("hex", "ff3300", (255, 51, 0)),
        ("mean_color", "rgba(255, 51, 0, 0.5)", (255, 51, 0)),
        ("color", "Grey", COLORS["gray"]),
        ("color_name", "dark green", (0, 100, 0)),
        ("color", "weathered brown", COLORS["brown"]),
    ],
)
def test_colours_in_any_usual_form(table, header, cells, color):
    assert read_scene(table(f"{BOX},{header}", BOXES[:1], [cells])).objects[0].color == color


def test_colours_of_several_forms_in_one_file(document, caplog):
    colors = ["red", [0, 0.2, 1], {"r": 0, "g": 0.2, "b": 1}, "plaid", None]
    objects = [item | {"id": item["label"], "color": color} for item, color in zip(plain(), colors, strict=True)]
    scene = read_scene(document({"objects": objects}))
    assert field(scene, "color") == [COLORS["red"], (0, 51, 255), (0, 51, 255), None, None]
    assert "'plaid'" in caplog.text


@pytest.mark.parametrize(
    ("header", "other"),
    [
        ("class,name", range(5)),
        ("label,class_name", range(5)),
        ("category,name", ["furniture"] * 5),
        ("name,type", [f"Cube.{row:03}" for row in range(5)]),
        ("label,Bezeichnung", range(5)),
    ],
)
def test_a_name_comes_before_a_number_or_a_vaguer_word(table, header, other):
    assert_is_the_room(read_scene(table(f"{header},{BOX}", other, LABELS, BOXES)))


def test_class_numbers_get_the_files_own_names(document):
    objects = [{"category_id": row, "bbox": box} for row, box in enumerate(BOXES)]
    classes = [{"id": row, "name": label} for row, label in enumerate(LABELS)]
    assert_is_the_room(read_scene(document({"categories": classes, "annotations": objects})))


def test_one_warning_says_what_was_used_and_left(table, caplog):
    assert_is_the_room(read_scene(table(f"what,{BOX},Drehung", LABELS, BOXES, YAWS)))
    (warning,) = caplog.messages
    assert "what is taken as the label" in warning and "used x, y, z" in warning and "left drehung" in warning
    caplog.clear()
    assert field(read_scene(table(f"finish,{BOX}", ["matte"] * 5, BOXES)), "label") == [None] * 5
    assert "left finish, which may hold the label" in caplog.text


def test_votes_are_label_scores(table, document):
    box = {"center": [0, 0, 0.5], "size": [1, 1, 1]}
    voted = document({"instances": {"obj7": {"bbox": box, "results": {"chair": 10, "Dining Table": 30}}}})
    (item,) = read_scene(voted).objects
    assert (item.id, item.label, item.label_scores) == ("obj7", "Dining Table", {"Dining Table": 0.75, "chair": 0.25})
    (item,) = read_scene(table(f"{BOX},votes_chair,votes_sofa", BOXES[:1], [[1, 3]])).objects
    assert item.label_scores == {"sofa": 0.75, "chair": 0.25}


def test_rooms_are_regions_unless_they_overlap(table):
    rooms, header = ["study"] * 5 + ["den"] * 5, f"room,label,{BOX}"
    apart = np.vstack([BOXES, np.add(BOXES, (6, 0, 0, 0, 0, 0))])
    assert field(read_scene(table(header, rooms, LABELS * 2, apart)), "region") == rooms
    path = table(header, rooms, LABELS * 2, np.vstack([np.add(BOXES, (0.5, 0.3, 0, 0, 0, 0)), BOXES]))
    assert_is_the_room(read_scene(path, "den"))
    with pytest.raises(InputError, match="2 scenes; pass --scene-id"):
        read_scene(path)
    assert_is_the_room(read_scene(table(f"room_id,label,{BOX}", rooms, LABELS * 2, apart), "study"))


def test_a_scene_is_named_on_its_first_row_only(table):
    scenes = read_scenes(table(f"scene_id,{BOX}", ["a", "", "", "b", ""], BOXES))
    assert {name: len(scene.objects) for name, scene in scenes.items()} == {"a": 3, "b": 2}


def pose(rotation, center):
    return np.vstack([np.column_stack([rotation.as_matrix(), center]), [0, 0, 0, 1]])


TURNS = {
    "xyzw": lambda turn, center: {"center": center, "rotation": turn.as_quat()},
    "wxyz": lambda turn, center: {"center": center, "quaternion": np.roll(turn.as_quat(), 1)},
    "named": lambda turn, center: {
        "pose": {"position": xyz(center), "orientation": dict(zip("xyzw", turn.as_quat().tolist(), strict=True))}
    },
    "matrix": lambda turn, center: {"center": center, "R": turn.as_matrix()},
    "axes": lambda turn, center: {"centroid": center, "normalizedAxes": turn.as_matrix().T.ravel()},
    "euler": lambda turn, center: {"position": center, "rotation": xyz(turn.as_euler("xyz", degrees=True))},
    "by rows": lambda turn, center: {"transform": pose(turn, center)},
    "by columns": lambda turn, center: {"transform": pose(turn, center).T.ravel()},
    "own frame": lambda turn, center: {
        "box": {"center": turn.inv().apply(center)},
        "orientation": {"rotation": turn.as_quat(), "translation": [0, 0, 0]},
    },
}


@pytest.mark.parametrize("form", TURNS)
@pytest.mark.parametrize("axes", [np.eye(3), TO_Y_UP])
def test_a_turn_in_any_usual_form(document, form, axes):
    def make(label, center, size, yaw):
        turn = Rotation.from_rotvec(axes @ (0, 0, yaw))
        return {"name": label, "extent": np.abs(axes) @ size} | TURNS[form](turn, axes @ center)

    scene = read_scene(document({"objects": each(make)}))
    assert_is_the_room(scene, YAWS)
    np.testing.assert_allclose(field(scene, "yaw"), YAWS, atol=1e-6)


@pytest.mark.parametrize("axes", [np.eye(3), TO_Y_UP])
def test_corners_in_any_order(document, table, axes):
    points = [np.random.default_rng(0).permutation(each) @ axes.T for each in map(corners, CENTERS, SIZES, YAWS)]
    objects = {f"{label}|{row}": {"BoundingBox": points[row]} for row, label in enumerate(LABELS)}
    assert_is_the_room(read_scene(document(objects)), YAWS)
    header = ",".join(f"{axis}{corner}" for corner in range(1, 9) for axis in "xyz")
    assert_is_the_room(read_scene(table(f"label,{header}", LABELS, points)), YAWS)


@pytest.mark.parametrize(
    "box",
    [
        lambda center, size: {"aabb": {"min": center - size / 2, "max": center + size / 2}, "rotation": [0, 0, 1, 1]},
        lambda center, size: {"bbox": [center - size / 2, center + size / 2]},
        lambda center, size: {"bbox_3d": [*center - size / 2, *center + size / 2]},
        lambda center, size: {"bbox": [*center, *size]},
        lambda center, size: {"location": xyz(center), "half_extents": size / 2},
        lambda center, size: {"min": center - size / 2, "size": size},
        lambda center, size: {"position": center, "scale": [1, 1, 1], "dimensions": xyz(size)},
        lambda center, size: {"rotation": [0, 0, 30], "axisAlignedBoundingBox": {"center": center, "size": size}},
    ],
)
def test_a_box_in_any_usual_form(document, box):
    assert_is_the_room(read_scene(document(each(lambda label, center, size, _: {"class": label} | box(center, size)))))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda objects: objects,
        lambda objects: {"data": objects},
        lambda objects: {"version": 2, "map": {"graph": {"nodes": objects, "edges": [{"from": 0, "to": 1}]}}},
        lambda objects: {f"object_{row}": item for row, item in enumerate(objects)},
        lambda objects: {"objects": dict(enumerate(objects)), "cameras": objects[:1]},
        lambda objects: {
            "rooms": [
                {"name": "a", "objects": objects[:3]},
                {"name": "b", "objects": objects[3:4]},
                {"name": "c", "objects": objects[4:]},
            ]
        },
        lambda objects: {"furniture": objects[:4], "beds": [{"center": CENTERS[4], "size": SIZES[4]}]},
        lambda objects: {"boxes": BOXES, "labels": LABELS, "scores": [0.9] * 5},
    ],
)
def test_objects_are_found_wherever_they_are_listed(document, wrap):
    assert_is_the_room(read_scene(document(wrap(plain()))))
    assert_is_the_room(to_scene(wrap(plain())))


def test_objects_one_a_line_and_scenes_in_a_list(document, tmp_path):
    (tmp_path / "room.jsonl").write_text("\n".join(json.dumps(item, default=list) for item in plain()))
    assert_is_the_room(read_scene(tmp_path / "room.jsonl"))
    assert list(read_scenes(document({"scenes": [{"id": name, "items": plain()} for name in "ab"]}))) == ["a", "b"]


def test_a_document_may_state_its_frame(document):
    objects = each(
        lambda label, center, size, _: {"label": label, "center": center[[0, 2, 1]], "size": size[[0, 2, 1]]}
    )
    assert_is_the_room(read_scene(document({"up_axis": "Y", "handedness": "left", "objects": objects})))
    unity = [item | {"parentReceptacles": None} for item in objects]
    assert_is_the_room(read_scene(document(unity)))


def test_our_own_format_is_read_as_it_is(room, caplog):
    assert to_scene(room) == Scene.from_dict(room)
    extras = [item | {"name": "Bob's", "mass": 3} for item in room["objects"]]
    assert to_scene(room | {"objects": extras}) == Scene.from_dict(room)
    unlabelled = [{"id": item["id"], "center": item["center"], "size": item["size"], "mass": 3} for item in extras]
    assert set(field(to_scene({"objects": unlabelled}), "label")) == {None}


def test_a_file_that_cannot_be_read_lists_its_fields(table, document):
    with pytest.raises(InputError, match=r"room.csv: .*found the fields label, east, north$"):
        read_scene(table("My room\nlabel,east,north", LABELS, CENTERS[:, :2]))
    with pytest.raises(InputError, match=r"room.json, line 1: .*found the fields things, kind, spot_east$"):
        read_scene(document({"things": [{"kind": "desk", "spot": {"east": 1}}]}))
    with pytest.raises(InputError, match=r"room.json, line 1: things, object 6: center_0 is empty"):
        read_scene(document({"things": [*plain(), {"label": "lamp"}]}))
    with pytest.raises(InputError, match="may be bounds, or a centre and a size"):
        read_scene(document([{"bbox": [0, 0, 0, 1, 1, 1]}]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["canapé", "niño", "Tür ½ °×°"])  # noqa: RUF001
def test_text_in_any_usual_encoding(table, encoding, label):
    assert read_scene(table(f"label,{BOX}", [label], BOXES[:1], encoding=encoding)).objects[0].label == label


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(room, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[json.dumps(room)], daemon=True).start()
    assert read_scene(tmp_path / "pipe") == Scene.from_dict(room)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Boxes")
    rows = [[row, label, *box] for row, (label, box) in enumerate(zip(LABELS, BOXES.tolist(), strict=True), 1)]
    for row in (["My room"], [], ["ID", "Item", *BOX.split(",")], *rows, ["Total", None, 1]):
        sheet.append(row)
    book.save(tmp_path / "room.xlsx")
    scene = read_scene(tmp_path / "room.xlsx")
    assert_is_the_room(scene)
    assert field(scene, "id") == [1, 2, 3, 4, 5]
    (tmp_path / "room.xlsx").write_text("label,x")
    with pytest.raises(InputError, match="cannot read the workbook"):
        read_scene(tmp_path / "room.xlsx")


def test_a_long_table_of_boxes_is_not_a_cloud(table):
    assert format_of(table("x,y,z,obb_xlength,obb_ylength,obb_zlength", np.tile(BOXES, (40, 1)))).kind == "scenes"
    assert format_of(table("x,y,z,size", np.tile(CENTERS, (40, 1)), ["1 x 1 x 1"] * 200)).kind == "scenes"


def test_real_tables_and_maps(shared):
    paths = [path for name in ("tables", "maps") for path in sorted((shared / "scans" / name).iterdir())]
    scenes = [read_scene(path) for path in paths]
    assert [len(scene.objects) for scene in scenes] == [20, 7, 853, 115, 68, 92, 9]
    assert all(all(field(scene, "label")) and scene.frame.scale == 1 for scene in scenes)
    assert (scenes[4].frame.up, scenes[4].frame.left_handed) == ("y", True)
    floor = next(item for item in scenes[5].objects if item.label == "floor")
    outline = corners(floor.center, floor.size, floor.yaw)[:, :2]
    places = np.array(field(scenes[5], "center"))[:, :2]
    assert (places > outline.min(axis=0) - 0.5).all() and (places < outline.max(axis=0) + 0.5).all()

"""RoomPlan's USDZ export, and its sections as regions."""

import json
import math
import sys
import zipfile
from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from quatrope import InputError, read_scene
from quatrope.scenes.boxes import corners
from quatrope.scenes.formats.oriented import ROOMPLAN_SURFACES
from quatrope.scenes.formats.usdz import read_roomplan_usdz
from quatrope.scenes.frames import FrameOptions


def element(name, category, center, size=(0.5, 0.5, 0.8), facing=-math.pi / 2, **extra):
    """As RoomPlan's JSON has it, y up, from a box with z up."""
    (x, y, z), cos, sin = center, math.cos(facing), math.sin(facing)
    axes = (
        [1, 0, 0, 0, 0, 0, -1, 0, 0, 1, 0, 0]
        if category == "floor"
        else [-sin, 0, -cos, 0, 0, 1, 0, 0, cos, 0, -sin, 0]
    )
    return {
        "identifier": name,
        "category": {category: {}},
        "dimensions": list(size) if category == "floor" else [size[0], size[2], size[1]],
        "transform": [*axes, x, z, -y, 1],
    } | extra


def walls(*points, level=0):
    return [
        element(
            f"wall {a} {b} {level}",
            "wall",
            [*np.add(a, b) / 2, level + 1.25],
            (math.dist(a, b), 0, 2.5),
            math.atan2(b[1] - a[1], b[0] - a[0]) - math.pi / 2,
        )
        for a, b in pairwise(points)
    ]


def section(label, x, y, z=1.25, **extra):
    return {"label": label, "center": [x, z, -y]} | extra


def category_of(each):
    return next(iter(each["category"]))


def captured(elements, sections=()):
    record = {"objects": [], "sections": list(sections)}
    for each in elements:
        category = category_of(each)
        record.setdefault(f"{category}s" if category in ROOMPLAN_SURFACES else "objects", []).append(each)
    return record


def read_json(folder, record, **given):
    (folder / "room.json").write_text(json.dumps(record))
    return read_scene(folder / "room.json", **given)


def regions(scene, *ids):
    return [scene.objects[scene.row(each)].region for each in ids]


def rows(array):
    return ", ".join(str(tuple(row)) for row in np.asarray(array, dtype=float).tolist())


def transform(matrix, scale=None):
    order = '"xformOp:transform"' + (', "xformOp:scale"' if scale else "")
    text = (
        f"matrix4d xformOp:transform = ({rows(np.reshape(matrix, (4, 4)))})\nuniform token[] xformOpOrder = [{order}]\n"
    )
    return text + (f"float3 xformOp:scale = {tuple(scale)}\n" if scale else "")


def layer(name, body, metadata="", stage='metersPerUnit = 1\nupAxis = "Y"'):
    return f'#usda 1.0\n(\ndefaultPrim = "{name}"\n{stage}\n)\ndef Xform "{name}" (\n{metadata}\n)\n{{\n{body}\n}}\n'


def group(name, body="", references=()):
    assets = ", ".join(f"@{asset}@" for asset in references)
    return f'def Xform "{name}" (\n{f"prepend references = [{assets}]" if assets else ""}\n)\n{{\n{body}\n}}\n'


def shape(name, each, option):
    category, size = category_of(each), each["dimensions"]
    if option == "Parametric":
        return f'def Cube "{name}" {{\ndouble size = 1\n{transform(each["transform"], size)}}}'
    if option == "Model" and category not in ROOMPLAN_SURFACES:
        fit = np.diag([*np.divide(size, 100), 1])
        fit[3, 1] = -size[1] / 2
        return group(name, transform(each["transform"]) + group("model", transform(fit), ["./model.usdc"]))
    points = corners([0, 0, 0], size)
    if category in ROOMPLAN_SURFACES:
        points[::2, 2] -= 0.16
    if category == "wall":
        points[4:, 0] += 0.16
    return f'def Mesh "{name}" {{\npoint3f[] points = [{rows(points)}]\n{transform(each["transform"])}}}'


def export(elements, sections=(), options=("Mesh",), root="", uuids=True, **stage):
    """The layers of an export, by their names in the archive."""
    files, marks = {}, ""
    for number, each in enumerate(sections):
        name = f"{each['label']}{number}"
        marks += group(name, transform([*np.eye(4)[:3].flat, *each["center"], 1]) + group(f"{name}_centerTop"))
    root += group("Section_grp", marks)
    for option in options:
        assets = {"Arch": [], "Floor": [], "Object": []}
        for number, each in enumerate(elements):
            category = category_of(each)
            name = f"{category.capitalize()}{number}"
            uuid = f'customData = {{\nstring UUID = "{each["identifier"]}"\n}}' if uuids else ""
            files[f"assets/{option}/{name}.usda"] = layer(name, shape(name, each, option), uuid)
            kind = "Floor" if category == "floor" else "Arch" if category in ROOMPLAN_SURFACES else "Object"
            assets[kind].append(f"./assets/{option}/{name}.usda")
        groups = [group(f"{kind}_grp", group("Some_grp", references=each)) for kind, each in assets.items()]
        root += group(f"{option}_grp", "".join(groups))
    model = f'def Mesh "Geom" {{\npoint3f[] points = [{rows(corners([0, 50, 0], [100] * 3))}]\n}}'
    return {"Room.usda": layer("Room", root, **stage), **files, "assets/Model/model.usdc": layer("Model", model)}


@pytest.fixture
def write_usdz(tmp_path):
    sdf = pytest.importorskip("pxr.Sdf")

    def write(files):
        with zipfile.ZipFile(tmp_path / "room.usdz", "w") as archive:
            for name, text in files.items():
                if name.endswith(".usdc"):
                    binary = sdf.Layer.CreateAnonymous(".usda")
                    binary.ImportFromString(text)
                    binary.Export(str(tmp_path / "binary.usdc"))
                archive.writestr(name, (tmp_path / "binary.usdc").read_bytes() if name.endswith(".usdc") else text)
        return tmp_path / "room.usdz"

    return write


def read_usdz(path, **given):
    return read_roomplan_usdz(path, FrameOptions(**given))


FLAT = [
    element("bed", "bed", (1, 1, 0.3), (1.6, 2, 0.6), facing=0.4),
    element("chair by the wall", "chair", (5.7, 2, 0.4), facing=0),
    element("other chair", "chair", (7.5, 3, 0.4), facing=2),
    element("washer", "washerDryer", (6.5, 0.5, 0.4)),
    element("door", "door", (6, 3, 1), (0.9, 0, 2), facing=0),
    element("window", "window", (2, 0, 1.5), (1, 0, 1)),
    element("opening", "opening", (8, 1, 1), (1, 0, 2), facing=0),
    *walls((0, 0), (6, 0), (8, 0), (8, 4), (6, 4), (0, 4), (0, 0)),
    *walls((6, 0), (6, 4)),
    element("floor", "floor", (4, 2, 0), (8, 4, 0)),
]
FLAT_SECTIONS = [section("bedroom", 3, 2), section("livingRoom", 7, 2)]


def assert_same_objects(found, expected):
    assert len(found.objects) == len(expected.objects)
    for want in expected.objects:
        got = found.objects[found.row(want.id)]
        assert (got.label, got.region) == (want.label, want.region)
        assert got.facing == pytest.approx(want.facing, abs=1e-5)
        np.testing.assert_allclose([*got.center, *got.size], [*want.center, *want.size], atol=1e-5)
        assert math.cos(got.yaw - want.yaw) == pytest.approx(1)


@pytest.mark.parametrize("options", [["Parametric"], ["Mesh"], ["Model"], ["Model", "Mesh", "Parametric"]])
def test_each_export_option_gives_the_scene_of_the_json(tmp_path, write_usdz, options):
    scene = read_usdz(write_usdz(export(FLAT, FLAT_SECTIONS, options)))
    assert_same_objects(scene, read_json(tmp_path, captured(FLAT, FLAT_SECTIONS)))
    bed = scene.objects[0]
    assert (scene.scene_id, scene.frame.up, bed.id, bed.region) == ("room", "y", "bed", "bedroom")
    np.testing.assert_allclose([*bed.center, *bed.size, bed.facing], [1, 1, 0.3, 1.6, 2, 0.6, 0.4], atol=1e-5)
    assert scene.objects[scene.row("washer")].label == "washer dryer"


def test_the_stages_up_axis_and_unit_hold_unless_the_user_says_otherwise(tmp_path, write_usdz):
    expected = read_json(tmp_path, captured(FLAT, FLAT_SECTIONS))
    z_up_centimetres = transform([[100, 0, 0, 0], [0, 0, 100, 0], [0, -100, 0, 0], [0, 0, 0, 1]])
    files = export(FLAT, FLAT_SECTIONS, root=z_up_centimetres, stage='metersPerUnit = 0.01\nupAxis = "Z"')
    scene = read_usdz(write_usdz(files))
    assert (scene.frame.up, scene.frame.scale) == ("z", 0.01)
    assert_same_objects(scene, expected)
    wrongly_stated = write_usdz(export(FLAT, FLAT_SECTIONS, root=z_up_centimetres))
    assert_same_objects(read_usdz(wrongly_stated, up="z", scale=0.01), expected)


def test_a_left_handed_file_is_mirrored_and_bottom_centres_are_refused(tmp_path, write_usdz):
    record, path = captured(FLAT, FLAT_SECTIONS), write_usdz(export(FLAT, FLAT_SECTIONS))
    for read in partial(read_json, tmp_path, record), partial(read_usdz, path):
        scene = read(left_handed=True)
        bed = scene.objects[0]
        np.testing.assert_allclose([*bed.center, *bed.size, bed.facing], [1, -1, 0.3, 1.6, 2, 0.6, -0.4], atol=1e-5)
        assert regions(scene, "chair by the wall", "washer") == ["bedroom", "living room"]
        with pytest.raises(InputError, match="leave out --bottom-centers"):
            read(bottom_centers=True)


def test_names_stand_in_for_missing_or_repeated_uuids(write_usdz):
    assert [item.id for item in read_usdz(write_usdz(export(FLAT[:2], uuids=False))).objects] == ["Bed0", "Chair1"]
    copied = [FLAT[0], FLAT[1], FLAT[2] | {"identifier": FLAT[1]["identifier"]}]
    assert [item.id for item in read_usdz(write_usdz(export(copied))).objects] == ["bed", "Chair1", "Chair2"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"scan.usdc": layer("Scan", 'def Mesh "Chair0" {}'), "0/texture.png": "x"}, "not RoomPlan's.*GLB, PLY or OBJ"),
        (export(FLAT[4:]), "no objects.*furniture"),
        ({"texture.png": "x"}, "damaged.*no USD layer"),
        (export(FLAT) | {"assets/Mesh/Bed0.usda": "#usda 1.0\ndef {"}, "damaged.*Bed0.usda is not valid USD"),
        (export(FLAT) | {"assets/Mesh/Bed0.usda": "#usda 1.0\n"}, "damaged.*missing"),
        (export(FLAT) | {"assets/Mesh/Bed0.usda": layer("Bed0", group("Bed0"))}, "Bed0: it has no mesh"),
        ({name: text for name, text in export(FLAT).items() if "Bed" not in name}, "Bed0.usda', which is not"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(write_usdz, files, message):
    with pytest.raises(InputError, match=f"room.usdz: .*{message}"):
        read_usdz(write_usdz(files))


@pytest.mark.parametrize("damage", [lambda data: data[:900], lambda data: data.replace(b"0.3", b"9.3"), lambda _: b""])
def test_a_cut_or_altered_archive_is_refused(write_usdz, damage):
    path = write_usdz(export(FLAT))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"room\.usdz: the USDZ is damaged"):
        read_usdz(path)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("arc", ["references", "payload", "variant", "subLayers"])
def test_no_file_outside_the_archive_is_read(tmp_path, write_usdz, monkeypatch, arc, absolute):
    files = export(FLAT)
    (tmp_path / "outside.usda").write_text(files["assets/Mesh/Bed0.usda"])
    monkeypatch.chdir(tmp_path)
    asset = f"@{(tmp_path / 'outside.usda').as_posix() if absolute else 'outside.usda'}@"
    if arc == "subLayers":
        text = layer("Bed0", "", stage=f"subLayers = [{asset}]")
    elif arc == "variant":
        body = f'variantSet "v" = {{\n"a" (\nreferences = {asset}\n) {{\n}}\n}}'
        text = layer("Bed0", body, 'variants = {\nstring v = "a"\n}\nprepend variantSets = "v"')
    else:
        text = layer("Bed0", "", f"{arc} = {asset}")
    with pytest.raises(InputError, match="not a USD layer in the archive"):
        read_usdz(write_usdz(files | {"assets/Mesh/Bed0.usda": text}))


def test_value_clips_outside_the_archive_are_ignored(tmp_path, write_usdz):
    moved = f"matrix4d xformOp:transform.timeSamples = {{\n0: ({rows(np.diag([9, 9, 9, 1]))})\n}}"
    (tmp_path / "clip.usda").write_text(layer("Clip", moved))
    clips = (
        f"clips = {{\ndictionary default = {{\nasset[] assetPaths = [@{(tmp_path / 'clip.usda').as_posix()}@]\n"
        'string primPath = "/Clip"\ndouble2[] active = [(0, 0)]\n}\n}'
    )
    root = 'matrix4d xformOp:transform\nuniform token[] xformOpOrder = ["xformOp:transform"]\n'
    bed = read_usdz(write_usdz(export(FLAT, root=root, metadata=clips))).objects[0]
    assert bed.center == pytest.approx((1, 1, 0.3))


def test_the_extra_is_named_when_it_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pxr", None)
    with pytest.raises(InputError, match=r'pip install "quatrope\[usdz\]"'):
        read_usdz(tmp_path / "room.usdz")


def test_a_wall_cuts_an_object_off_from_a_nearer_centre(tmp_path):
    scene = read_json(tmp_path, captured(FLAT, FLAT_SECTIONS))
    assert regions(scene, "chair by the wall", "window") == ["bedroom", "bedroom"]
    assert regions(scene, "washer", "opening", "floor") == ["living room", "living room", None]


def test_sections_of_a_kind_are_numbered_and_an_unidentified_one_gives_no_region(tmp_path):
    twins = [section("bedroom", 3, 2), section("bedroom", 7, 2)]
    assert regions(read_json(tmp_path, captured(FLAT, twins)), "bed", "washer") == ["bedroom 1", "bedroom 2"]
    scene = read_json(tmp_path, captured(FLAT, [section("bedroom", 3, 2), section("unidentified", 7, 2)]))
    assert regions(scene, "bed", "washer", "door") == ["bedroom", None, "bedroom"]
    assert {item.region for item in read_json(tmp_path, captured(FLAT)).objects} == {None}


def test_a_room_reaches_round_its_corner_but_not_into_a_closet(tmp_path):
    elements = [
        *walls((0, 0), (6, 0), (6, 6), (0, 6), (0, 0)),
        *walls((2, 6), (2, 2), (6, 2)),
        *walls((6, 0), (8, 0), (8, 2), (6, 2)),
        element("round the corner", "chair", (1.5, 5, 0.4)),
        element("in the closet", "storage", (7, 1, 0.4)),
        element("built in", "storage", (-0.25, 1, 0.4), facing=0),
    ]
    scene = read_json(tmp_path, captured(elements, [section("livingRoom", 4, 1), section("kitchen", 4, 4)]))
    assert regions(scene, "round the corner", "in the closet", "built in") == ["living room", None, "living room"]


def test_an_object_takes_a_section_of_its_own_storey(tmp_path, write_usdz):
    elements = [element(f"floor {story}", "floor", (0, 0, 3 * story), (9, 9, 0), story=story) for story in range(3)]
    elements += [element(f"bed {story}", "bed", (3, 0, 3 * story + 0.3), story=story) for story in range(3)]
    sections = [section("kitchen", 3, 0, story=0), section("bedroom", -3, 0, 4.25, story=1)]
    for scene in read_json(tmp_path, captured(elements, sections)), read_usdz(write_usdz(export(elements, sections))):
        assert regions(scene, "bed 0", "bed 1", "bed 2", "floor 1") == ["kitchen", "bedroom", None, "bedroom"]


@pytest.mark.parametrize("sections_at_top", [False, True])
@pytest.mark.parametrize("objects_at_top", [False, True])
def test_a_structures_rooms_say_which_section_an_object_is_in(tmp_path, objects_at_top, sections_at_top):
    table, bed, sink = (element(name, name, (x, 0, 0.4)) for name, x in [("table", 4), ("bed", 5), ("sink", 1)])
    rooms = [
        captured([table], [section("diningRoom", 0, 0)]),
        captured([bed], [section("bedroom", 5, 0)]),
        captured([sink]),
    ]
    merged = [section("diningRoom", 0.2, 0), section("bedroom", 5, 0.1)]
    top = captured([table, bed, sink] if objects_at_top else [], merged if sections_at_top else [])
    scene = read_json(tmp_path, top | {"rooms": rooms})
    assert regions(scene, "table", "bed", "sink") == ["dining room", "bedroom", None]


def test_a_bad_section_is_named(tmp_path):
    with pytest.raises(InputError, match="sections 2: a section lacks center"):
        read_json(tmp_path, captured(FLAT, [FLAT_SECTIONS[0], {"label": "kitchen"}]))


def test_the_real_classroom(shared):
    pytest.importorskip("pxr")
    scene = read_usdz(shared / "scans/roomplan/classroom.usdz")
    counts = {"chair": 34, "table": 9, "storage": 1, "wall": 12, "door": 6, "floor": 1}
    assert Counter(item.label for item in scene.objects) == counts
    assert {(len(item.id), item.region) for item in scene.objects} == {(36, "dining room")}
    floor = scene.objects[-1].center[2]
    for item in scene.objects:
        assert item.center[2] - item.size[2] / 2 == pytest.approx(floor, abs=0.02)


def test_the_real_flat(shared):
    scene = read_scene(shared / "scans/roomplan/open3dfloorplan_multiroom.json")
    furniture = [item for item in scene.objects if item.facing is not None]
    assert {item.region for item in furniture if item.label == "bed"} == {"bedroom 1", "bedroom 2"}
    assert {item.region for item in furniture if item.label in ("sink", "toilet")} == {"bathroom"}
    assert Counter(item.region for item in furniture) == {"bedroom 1": 6, "bedroom 2": 3, "bathroom": 3, None: 1}

import json
import struct
from http.server import BaseHTTPRequestHandler

import laspy
import numpy as np
import pytest
import trimesh
from PIL import Image
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud
from scipy.spatial import cKDTree

from quatrope import InputError
from quatrope.scenes.formats.registry import format_of
from quatrope.scenes.formats.scans import read_scan, scan_files
from quatrope.scenes.scan import to_rgb

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(0, 3, (300, 3)).round(3)
COLORS = (RNG.integers(60, 200, (300, 1)) + RNG.integers(-30, 30, (300, 3))).astype(np.uint8)
NORMALS = np.eye(3)[RNG.integers(0, 3, 300)]
INTENSITY = RNG.integers(0, 255, (300, 1))
# A wall 3 m long and 1 m high.
WALL = np.array([[0, 0, 0], [3, 0, 0], [3, 1, 0], [0, 1, 0]], np.float32)
WALL_UV = WALL[:, :2] / np.float32([3, 1])
RED, GREEN, BLUE, YELLOW = [200, 0, 0], [0, 200, 0], [0, 0, 200], [200, 200, 0]


def element(name, **columns):
    return PlyElement.describe(np.rec.fromarrays(list(columns.values()), names=list(columns)), name)


def lists(rows, dtype=np.int32):
    column = np.empty(len(rows), object)
    column[:] = [np.array(row, dtype) for row in rows]
    return column


def named(names, values):
    return dict(zip(names, np.asarray(values).T, strict=True))


def write_ply(path, points, face=None, text=False, comments=(), **fields):
    elements = [element("vertex", **named("xyz", np.float32(points)), **fields)]
    PlyData(elements + ([element("face", **face)] if face else []), text=text, comments=list(comments)).write(path)
    return path


def write_texture(path):
    Image.fromarray(np.uint8([[RED, GREEN], [BLUE, YELLOW]])).save(path)
    return path


def write_obj(folder, texture="wall paint.png"):
    write_texture(folder / "wall paint.png")
    (folder / "wall.mtl").write_text(f"newmtl paint\nKd 0.2 0.2 0.2\nmap_Kd {texture}\n")
    lines = ["mtllib wall.mtl", *(f"v {x} {y} {z}" for x, y, z in WALL), *(f"vt {u} {v}" for u, v in WALL_UV)]
    (folder / "wall.obj").write_text("\n".join([*lines, "usemtl paint", "f 1/1 2/2 3/3 4/4"]))
    return folder / "wall.obj"


def write_gltf(folder, attributes, primitive=None, **header):
    """The wall, with its buffer in a file of its own."""
    arrays = {"POSITION": WALL} | attributes | {"indices": np.uint16([[0], [1], [2], [0], [2], [3]])}
    (folder / "the wall.bin").write_bytes(b"".join(array.tobytes() for array in arrays.values()))
    ends = np.cumsum([array.nbytes for array in arrays.values()]).tolist()
    numbers = {name: number for number, name in enumerate(arrays)}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": "the%20wall.bin", "byteLength": ends[-1]}],
        "bufferViews": [
            {"buffer": 0, "byteOffset": end - array.nbytes, "byteLength": array.nbytes}
            for end, array in zip(ends, arrays.values(), strict=True)
        ],
        "accessors": [
            {
                "bufferView": number,
                "count": len(array),
                "componentType": 5126 if array.dtype.kind == "f" else 5123,
                "type": "SCALAR" if array.shape[1] == 1 else f"VEC{array.shape[1]}",
            }
            for number, array in enumerate(arrays.values())
        ],
        "meshes": [{"primitives": [{"indices": numbers.pop("indices"), "attributes": numbers} | (primitive or {})]}],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
    }
    (folder / "wall.gltf").write_text(json.dumps(document | header))
    return folder / "wall.gltf"


def write_textured_gltf(folder, uri="paint.png"):
    write_texture(folder / "paint.png")
    return write_gltf(
        folder,
        {"TEXCOORD_0": np.float32([0, 1] + WALL_UV * [1, -1])},
        {"material": 0},
        materials=[{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        textures=[{"source": 0}],
        images=[{"uri": uri}],
    )


def write_textured_glb(folder):
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.open(write_texture(folder / "paint.png")))
    visual = trimesh.visual.TextureVisuals(WALL_UV, material)
    trimesh.Trimesh(WALL, [[0, 1, 2], [0, 2, 3]], visual=visual).export(folder / "wall.glb")
    return folder / "wall.glb"


def write_textured_ply(folder):
    write_texture(folder / "paint.png")
    faces = np.array([[0, 1, 2], [0, 2, 3]])
    face = {"vertex_indices": lists(faces), "texcoord": lists(WALL_UV[faces].reshape(2, 6), np.float32)}
    elements = [element("vertex", **named("xyz", WALL))]
    elements.append(PlyElement.describe(element("face", **face).data, "face", val_types={"texcoord": "f4"}))
    PlyData(elements, comments=["TextureFile paint.png"]).write(folder / "wall.ply")
    return folder / "wall.ply"


def write_pcd(path, encoding=Encoding.BINARY, points=POINTS):
    PointCloud.from_xyzrgb_points(np.column_stack([np.float32(points), PointCloud.encode_rgb(COLORS)])).save(
        path, encoding
    )
    return path


def write_las(path, offset=(0, 0, 0), gain=257):
    header = laspy.LasHeader(point_format=2)
    header.offsets, header.scales = offset, [0.001] * 3
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = (POINTS + offset).T
    cloud.red, cloud.green, cloud.blue = COLORS.T.astype(np.uint16) * gain
    cloud.write(path)
    return path


def color_near(scan, point):
    return scan.colors[np.linalg.norm(scan.points - point, axis=1).argmin()].tolist()


def assert_is_the_cloud(path, colors=COLORS):
    assert format_of(path).kind == "points"
    scan = read_scan(path)
    np.testing.assert_allclose(scan.points, POINTS, atol=1e-5)
    np.testing.assert_array_equal(scan.colors, colors)


@pytest.mark.parametrize(
    "colors", [COLORS, COLORS / 255, COLORS.astype(float), COLORS.astype(np.uint16), COLORS.astype(np.uint16) * 257]
)
def test_each_range_of_colours(colors):
    np.testing.assert_array_equal(to_rgb(colors, 300), COLORS)


def test_stray_colours_are_clipped():
    rgb = to_rgb(np.vstack([COLORS / 255, [1.02, np.nan, 40]]), 301)
    np.testing.assert_array_equal(rgb, [*COLORS, [255, 0, 255]])
    with pytest.raises(InputError, match=r"\[3, 3\]"):
        to_rgb(COLORS, 3)


def test_one_colour_is_no_colour(tmp_path):
    assert read_scan(write_ply(tmp_path / "a.PLY", POINTS, **named("rgb", COLORS * 0))).colors is None
    trimesh.creation.box().export(tmp_path / "box.glb")
    assert read_scan(tmp_path / "box.glb").colors is None


@pytest.mark.parametrize("unit", [1, 100, 1000])
def test_a_mesh_is_sampled_every_two_centimetres_in_any_unit(tmp_path, unit):
    trimesh.creation.box(np.array([3, 2, 2.6]) * unit).export(tmp_path / "room.obj")
    points = read_scan(tmp_path / "room.obj").points / unit
    assert len(points) == pytest.approx(38 / 0.02**2, rel=0.01)
    np.testing.assert_allclose(np.ptp(points, axis=0), [3, 2, 2.6])
    probes = np.column_stack([RNG.uniform(-1, 1, (2000, 2)), np.full(2000, 1.3)])
    assert cKDTree(points).query(probes)[0].max() < 0.03
    np.testing.assert_array_equal(points, read_scan(tmp_path / "room.obj").points / unit)


@pytest.mark.parametrize("text", [False, True])
def test_vertex_colours_are_interpolated_over_a_quad(tmp_path, text):
    colors = named("rgb", np.uint8([RED, BLUE, BLUE, RED]))
    scan = read_scan(write_ply(tmp_path / "a.ply", WALL, {"vertex_indices": lists([range(4)])}, text, **colors))
    np.testing.assert_allclose(scan.colors[:, 2], scan.points[:, 0] / 3 * 200, atol=0.51)
    assert len(scan.points) == pytest.approx(7500, abs=10)


def test_ids_and_colours_on_faces(tmp_path):
    face = {"vertex_indices": lists([[0, 1, 2, 3], [1, 4, 2]]), "object_id": np.uint16([7, 9])}
    scan = read_scan(write_ply(tmp_path / "a.ply", [*WALL, [4, 0, 1]], face | named("rgb", np.uint8([RED, BLUE]))))
    for number, low, high, color in ((7, [0, 0, 0], [3, 1, 0], RED), (9, [3, 0, 0], [4, 1, 1], BLUE)):
        points = scan.points[scan.instances == number]
        assert (points.min(axis=0).tolist(), points.max(axis=0).tolist()) == (low, high)
        assert (scan.colors[scan.instances == number] == color).all()


def test_a_face_between_two_objects_widens_neither(tmp_path):
    face = {"vertex_indices": lists([[0, 1, 2], [1, 3, 2]])}
    scan = read_scan(write_ply(tmp_path / "a.ply", [*WALL[:3], [5, 0, 1]], face, instance=np.int32([1, 1, 1, 2])))
    assert scan.points[scan.instances == 1].max(axis=0).tolist() == [3, 1, 0]
    assert scan.points[scan.instances == 2].tolist() == [[5, 0, 1]]


@pytest.mark.parametrize("write", [write_obj, write_textured_gltf, write_textured_glb, write_textured_ply])
def test_a_texture_is_the_right_way_round(tmp_path, write):
    scan = read_scan(write(tmp_path))
    places = [[0.5, 0.8, 0], [2.5, 0.8, 0], [0.5, 0.2, 0], [2.5, 0.2, 0], [3, 1, 0]]
    assert [color_near(scan, place) for place in places] == [RED, GREEN, BLUE, YELLOW, GREEN]


@pytest.mark.parametrize("write", [write_obj, write_textured_gltf, write_textured_ply])
def test_linked_files_are_listed_and_missed(tmp_path, write):
    path = write(tmp_path)
    files = scan_files(path)
    assert files[0] == path and sorted(files) == sorted(tmp_path.iterdir())
    next(tmp_path.glob("*.png")).write_text("no image")
    with pytest.raises(InputError, match=r"paint\.png: the texture is cut off or damaged"):
        read_scan(path)
    for file in reversed(files[1:]):
        file.unlink()
        with pytest.raises(InputError, match=f"{path.name}: the mesh needs {file.name}, which is missing"):
            read_scan(path)


@pytest.mark.parametrize("name", ["C:\\scans\\wall paint.png", "-s 1 1 1 -clamp on wall paint.png"])
def test_a_texture_as_exporters_name_it(tmp_path, name):
    assert color_near(read_scan(write_obj(tmp_path, name)), [0.5, 0.8, 0]) == RED


def test_obj_materials_and_vertex_colours(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    lines = ["mtllib a.mtl", *(f"v {x} {y} {z}" for x, y, z in WALL), "usemtl red\nf 1 2 3\nusemtl blue\nf 1 3 4"]
    (tmp_path / "a.obj").write_text("\n".join(lines))
    scan = read_scan(tmp_path / "a.obj")
    assert [color_near(scan, [2.5, 0.1, 0]), color_near(scan, [0.5, 0.9, 0])] == [[255, 0, 0], [0, 0, 255]]
    rows = [f"v {x} {y} {z} {r} {g} {b}" for (x, y, z), (r, g, b) in zip(POINTS, COLORS / 255, strict=True)]
    (tmp_path / "b.obj").write_text("\n".join(["mtllib lost.mtl", *rows]))
    assert_is_the_cloud(tmp_path / "b.obj")


def test_a_texture_on_the_web_is_not_fetched(tmp_path, serve):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with pytest.raises(InputError, match=r"needs far\.png"):
        read_scan(write_textured_gltf(tmp_path, f"{serve(Handler)}/far.png"))
    assert not asked


@pytest.mark.parametrize("material", [{}, {"material": 0}])
@pytest.mark.parametrize("linear", [np.float32([0.2159, 0, 1]), np.uint16([14146, 0, 65535])])
def test_gltf_has_linear_colours_nested_nodes_and_y_up(tmp_path, material, linear):
    nodes = [{"mesh": 0, "translation": [0, 0, 2], "children": [1]}, {"mesh": 0, "translation": [1, 0, 1]}]
    colors = np.array([linear, linear, linear * 0, linear * 0])
    scan = read_scan(write_gltf(tmp_path, {"COLOR_0": colors}, material, nodes=nodes, materials=[{}]))
    assert (scan.up, color_near(scan, [0, 0, 2])) == ("y", [128, 0, 255])
    np.testing.assert_allclose([scan.points.min(axis=0), scan.points.max(axis=0)], [[0, 0, 2], [4, 1, 3]], atol=1e-9)


def test_gltf_ids(tmp_path):
    scan = read_scan(write_gltf(tmp_path, {"_OBJECT_ID": np.float32([[4], [4], [4], [5]])}))
    assert np.unique(scan.instances).tolist() == [-1, 4, 5]


def test_draco_is_refused(tmp_path):
    with pytest.raises(InputError, match="Draco; export it without compression"):
        read_scan(write_gltf(tmp_path, {}, extensionsRequired=["KHR_draco_mesh_compression"]))


def test_a_splat_loses_its_floaters(tmp_path):
    harmonics = named(["f_dc_0", "f_dc_1", "f_dc_2"], np.float32([*(COLORS / 255 - 0.5) / 0.28209479, [0, 0, 0]]))
    opacity = np.float32([2] * 300 + [-5])
    assert_is_the_cloud(write_ply(tmp_path / "a.ply", [*POINTS, [9, 9, 9]], **harmonics, opacity=opacity))


def test_a_compressed_splat(tmp_path):
    bounds = {f"min_{name}": np.float32([0, 10]) for name in "xyz"} | {
        f"max_{name}": np.float32([1, 12]) for name in "xyz"
    }
    positions = np.uint32([2047 << 21] * 256 + [1023 << 11, 2047])
    vertex = element("vertex", packed_position=positions, packed_color=np.uint32([0xC80000FF] * 256 + [0xC8FF, 0x01]))
    PlyData([element("chunk", **bounds), vertex]).write(tmp_path / "a.compressed.ply")
    scan = read_scan(tmp_path / "a.compressed.ply")
    assert (scan.points[-2:].tolist(), scan.colors[-2:].tolist()) == ([[1, 0, 0], [10, 12, 10]], [RED, BLUE])


def test_ids_that_mean_no_object(tmp_path):
    def ids(values):
        found = read_scan(write_ply(tmp_path / "a.ply", POINTS, instance=values)).instances
        return None if found is None else np.unique(found).tolist()

    floor, corner = POINTS[:, 2] < 0.3, (POINTS < 1.2).all(axis=1)
    assert ids(np.uint16(np.where(corner, 3, 0))) == [-1, 3]
    assert ids(np.uint16(np.where(floor, 0, 3))) == [0, 3]
    assert ids(np.uint16(np.where(corner, 65535, 0))) == [-1, 0]
    assert ids(np.uint8(np.where(corner, 255, 2))) == ids(np.float32(np.where(corner, np.nan, 2))) == [-1, 2]
    assert ids(np.zeros(300, np.int32)) is None


@pytest.mark.parametrize("encoding", [Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd(tmp_path, encoding):
    assert_is_the_cloud(write_pcd(tmp_path / "a.pcd", encoding))


@pytest.mark.parametrize(("kind", "cell"), [("U", "4291297290"), ("F", "13107210"), ("F", "1.8367113e-38")])
def test_text_pcd_with_a_miss(tmp_path, kind, cell):
    header = f"# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {kind}\nCOUNT 1 1 1 1\nWIDTH 3\n"
    (tmp_path / "a.pcd").write_text(f"{header}HEIGHT 1\nPOINTS 3\nDATA ascii\n1 2 3 {cell} \nnan nan nan 0\n0 0 0 0\n")
    scan = read_scan(tmp_path / "a.pcd")
    np.testing.assert_array_equal(scan.points, [[1, 2, 3], [np.nan] * 3, [0, 0, 0]])
    assert scan.colors[0].tolist() == [200, 0, 10]


@pytest.mark.parametrize(("name", "gain"), [("a.las", 1), ("a.LAZ", 257)])
def test_las_keeps_map_coordinates(tmp_path, name, gain):
    scan = read_scan(write_las(tmp_path / name, (500_000, 5_400_000, 100), gain))
    np.testing.assert_allclose(scan.points - (500_000, 5_400_000, 100), POINTS, atol=1e-6)
    np.testing.assert_array_equal(scan.colors, COLORS)


def test_laz_names_its_extra(tmp_path, monkeypatch):
    path = write_las(tmp_path / "a.laz")
    monkeypatch.setattr(laspy.LazBackend, "detect_available", lambda: ())
    with pytest.raises(InputError, match=r"quatrope\[laz\]"):
        read_scan(path)


@pytest.mark.parametrize(
    ("name", "header", "separator", "columns"),
    [
        ("a.xyz", "", " ", [POINTS, COLORS]),
        ("a.txt", "", "\t", [POINTS, COLORS / 255]),
        ("a.txt", "", ", ", [POINTS, COLORS, INTENSITY % 12]),
        ("a.txt", "", " ", [POINTS, INTENSITY, COLORS]),
        ("a.xyz", "", "  ", [POINTS, NORMALS, COLORS]),
        ("a.pts", "300", " ", [POINTS, -INTENSITY, COLORS]),
        ("a.txt", "//X,Y,Z,R,G,B,Intensity\n300", ",", [POINTS, COLORS, INTENSITY]),
        ("a.CSV", "Lab scan\n\nRed;Green;Blue;x (m);y (m);z (m)", ";", [COLORS, POINTS]),
    ],
)
def test_tables_of_points(tmp_path, name, header, separator, columns):
    np.savetxt(tmp_path / name, np.hstack(columns), "%g", separator, header=header, comments="")
    if separator == ";":
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(".", ","), "utf-8-sig", newline="\r\n")
    assert_is_the_cloud(tmp_path / name)


@pytest.mark.parametrize("more", [NORMALS, -NORMALS, INTENSITY, np.hstack([INTENSITY, POINTS[:, :2] / 3])])
def test_normals_and_intensity_are_not_colour(tmp_path, more):
    np.save(tmp_path / "a.npy", np.hstack([POINTS, more]))
    assert_is_the_cloud(tmp_path / "a.npy", None)


def test_a_table_with_ids_and_labels(tmp_path):
    rows = [f"chair,{x},{y},{z},{1 + row % 2}" for row, (x, y, z) in enumerate(POINTS)]
    (tmp_path / "a.csv").write_text("\n".join(["label,x,y,z,instance_id", *rows]))
    assert_is_the_cloud(tmp_path / "a.csv", None)
    assert read_scan(tmp_path / "a.csv").instances[:3].tolist() == [1, 2, 1]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,size_x,size_y,size_z\n" + "1,2,3,1,1,1\n" * 200,
        "center_x center_y center_z width_cm depth_cm height_cm\n" + "1 2 3 1 1 1\n" * 200,
        "label,x,y,z\nchair,1,2,3\n",
        "1,2,3,1,1,1\n" * 20,
        "wall_0=Wall(0,0,0,4,0,0,2.6,0)\n" * 200,
        "",
    ],
    ids=range(6),
)
def test_boxes_and_layouts_are_not_scans(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    paths = [tmp_path / "a.txt", tmp_path, tmp_path / "lost.csv", tmp_path / "room.json"]
    assert {format_of(path).kind for path in paths} == {"scenes"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bin", b"\0" * 48, r"numpy\.fromfile\('a\.bin'"),
        ("a.ply", b"", "empty"),
        ("a.obj", b"hello", "no points"),
        ("a.obj", b"v 0 0 0\nf 1 2 3", "damaged"),
        ("a.pcd", b"hello", "not a PCD"),
        ("a.xyz", b"1 2 3\n\n4 5\n7 8 9\n", "line 3 is not a whole row"),
        ("a.xyz", b"x,y,z\nn/a,2,3\n4,5,6\n", "line 2 is not a whole row"),
        ("a.xyz", b"nan nan nan\n", "no points"),
        ("a.xyz", "1 2 3".encode("utf-16"), "UTF-8"),
        ("a.pts", b"5\n1 2 3\n", "cut off after 1 of its 5"),
        ("a.pts", b"30000000\n1 2 3\n", "limit is 20,000,000"),
        ("a.pcd", b"FIELDS x\nSIZE 4\nTYPE F\nCOUNT 1\nWIDTH 1\nPOINTS 30000000\nDATA binary\n", "limit is 20,000,000"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 30000000\nend_header\n", "limit is 20,000,000"),
        ("a.stl", b"solid", "not a scan"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_scan(tmp_path / name)


def test_a_huge_las_is_refused_from_its_header(tmp_path):
    content = bytearray(write_las(tmp_path / "a.las").read_bytes())
    struct.pack_into("<I", content, 107, 30_000_000)
    (tmp_path / "a.las").write_bytes(content)
    with pytest.raises(InputError, match="limit is 20,000,000"):
        read_scan(tmp_path / "a.las")


@pytest.mark.parametrize(("array", "message"), [(np.array({}), "pickles"), (POINTS.T, r"\[3, 300\]")])
def test_other_arrays_are_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path / "a.npy")


@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_files_that_are_cut_off(tmp_path, share):
    np.save(tmp_path / "a.npy", POINTS)
    paths = [tmp_path / "a.npy", write_ply(tmp_path / "a.ply", POINTS), write_textured_glb(tmp_path)]
    paths += [write_las(tmp_path / "a.las"), write_las(tmp_path / "a.laz")]
    paths += [write_pcd(tmp_path / f"{name}.pcd", Encoding(name)) for name in ("ascii", "binary", "binary_compressed")]
    for path in paths:
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(InputError, match=f"{path.name}: .*(cut off|not a PCD)"):
            read_scan(path)


def test_real_files(shared):
    room = read_scan(shared / "cases/clouds/control_room.ply")
    for name in ("splat_colours.ply", "splat_floaters.ply", "splat.compressed.ply"):
        scan = read_scan(shared / "cases/clouds" / name)
        np.testing.assert_allclose(scan.points, room.points, atol=0.005)
        np.testing.assert_allclose(scan.colors.astype(int), room.colors, atol=1)
    for name in ("ids_on_faces.ply", "ids_on_faces_coarse.ply", "points_with_ids.txt"):
        assert np.unique(read_scan(shared / "cases/clouds" / name).instances).tolist() == list(range(10))
    assert read_scan(shared / "cases/clouds/id_zero_is_background.ply").instances.tolist().count(0) == 0
    assert all(0 in read_scan(path).instances for path in shared.glob("scannet/points/*.ply"))
    mesh = read_scan(shared / "scans/clouds/scene0146_00.glb")
    cloud = read_scan(shared / "scannet/clouds/dev/scene0146_00.ply")
    np.testing.assert_allclose(np.median(mesh.colors, axis=0), np.median(cloud.colors, axis=0), atol=8)
    paths = [*shared.glob("scans/tables/*"), *shared.glob("scans/spatiallm/*")]
    assert {format_of(path).kind for path in paths} == {"scenes"}

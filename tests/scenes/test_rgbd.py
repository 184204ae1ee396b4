import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial import cKDTree

from quatrope import InputError
from quatrope.scenes.formats import rgbd
from quatrope.scenes.formats.registry import format_of
from quatrope.scenes.formats.rgbd import scan_from_frames
from quatrope.scenes.formats.scans import read_scan, scan_files

NAMES = (2, 10, 30)


def intrinsics(width):
    return np.array([[0.9 * width, 0, (width - 1) / 2], [0, 0.9 * width, (width * 0.75 - 1) / 2], [0, 0, 1]])


def pose(x):
    """At (x, 0, 1), looking along y and a little to one side, with z up."""
    cos, sin = np.cos(x / 2), np.sin(x / 2)
    return np.array([[cos, 0, -sin, x], [sin, 0, cos, 0], [0, -1, 0, 1], [0, 0, 0, 1]])


def render(camera, width):
    """A grey wall at y = 2, behind a red panel at y = 1.5 that spans x from 0 to 0.4 and z from 1 to 1.3."""
    columns, rows = np.meshgrid(np.arange(width), np.arange(width * 3 // 4))
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ (camera[:3, :3] @ np.linalg.inv(intrinsics(width))).T
    x, _, z = np.moveaxis(camera[:3, 3] + rays * 1.5 / rays[..., 1:2], 2, 0)
    panel = (x > 0) & (x < 0.4) & (z > 1) & (z < 1.3)
    return np.uint8(np.where(panel[..., None], [200, 0, 0], 120)), np.where(panel, 1.5, 2) / rays[..., 1]


POSES = [pose(x) for x in (-0.2, 0.1, 0.4)]
COLORS = [render(camera, 320)[0] for camera in POSES]
DEPTHS = [render(camera, 160)[1] for camera in POSES]
MILLIMETRES = [np.uint16(np.round(depth * 1000)) for depth in DEPTHS]


def assert_is_the_room(scan):
    near = scan.points[:, 1] < 1.75
    np.testing.assert_allclose(scan.points[:, 1], np.where(near, 1.5, 2), atol=0.005)
    panel = scan.points[near]
    np.testing.assert_allclose([panel.min(axis=0), panel.max(axis=0)], [[0, 1.5, 1], [0.4, 1.5, 1.3]], atol=0.035)
    assert 200 < len(panel) < 700
    np.testing.assert_allclose(scan.colors[near], np.tile([200, 0, 0], (len(panel), 1)), atol=3)
    np.testing.assert_allclose(scan.colors[~near], 120, atol=3)


@pytest.fixture
def scannet(tmp_path):
    for kind in ("color", "depth", "pose", "intrinsic"):
        (tmp_path / kind).mkdir()
    for name, color, depth, camera in zip(NAMES, COLORS, MILLIMETRES, POSES, strict=True):
        Image.fromarray(color).save(tmp_path / f"color/{name}.png")
        Image.fromarray(depth).save(tmp_path / f"depth/{name}.png")
        np.savetxt(tmp_path / f"pose/{name}.txt", camera)
    for kind, width in (("color", 320), ("depth", 160)):
        np.savetxt(
            tmp_path / f"intrinsic/intrinsic_{kind}.txt", np.pad(intrinsics(width), (0, 1)) + np.diag([0, 0, 0, 1])
        )
    return tmp_path


def write_transforms(folder, without=(), **changes):
    frames = [
        {
            "file_path": f"./color/{name}.png",
            "depth_file_path": f"depth/{name}.png",
            "transform_matrix": (camera @ np.diag([1, -1, -1, 1])).tolist(),
            "fl_x": 576,
        }
        for name, camera in zip(NAMES, POSES, strict=True)
    ]
    frames = [{key: value for key, value in frame.items() if key not in without} for frame in frames]
    document = {"w": 640, "h": 480, "fl_y": 576, "cx": 320, "cy": 240, "frames": frames} | changes
    (folder / "transforms.json").write_text(json.dumps(document))
    return folder / "transforms.json"


@pytest.mark.parametrize(
    "frames",
    [
        (COLORS, DEPTHS, POSES, intrinsics(160)),
        (np.stack(COLORS), np.stack(MILLIMETRES), np.stack(POSES)[:, :3], intrinsics(320).tolist()),
        (list(map(Image.fromarray, COLORS)), list(map(Image.fromarray, MILLIMETRES)), POSES, [intrinsics(160)] * 3),
        (
            torch.tensor(np.stack(COLORS)).permute(0, 3, 1, 2) / 255,
            torch.tensor(np.stack(DEPTHS))[:, None],
            torch.tensor(np.stack(POSES), requires_grad=True),
            torch.block_diag(torch.tensor(intrinsics(320)), torch.ones(1)),
        ),
    ],
    ids=["lists", "stacked", "images", "tensors"],
)
def test_frames_from_arrays(frames):
    scan = scan_from_frames(*frames)
    assert_is_the_room(scan)
    photo = scan.photos[1]
    assert (photo.depth.shape, photo.depth.dtype) == ((240, 320), np.float32)
    np.testing.assert_allclose(photo.color.astype(int), COLORS[1], atol=1)
    np.testing.assert_allclose(photo.intrinsics, intrinsics(320))


def test_large_images_are_shrunk():
    (photo,) = scan_from_frames([render(POSES[0], 1280)[0]], DEPTHS[:1], POSES[:1], intrinsics(1280)).photos
    assert (photo.color.shape, photo.depth.shape) == ((480, 640, 3), (480, 640))
    assert np.abs(photo.color.astype(int) - render(POSES[0], 640)[0]).mean() < 0.1


def test_flying_pixels_ghosts_and_far_depth_are_dropped():
    depths = [(depth + np.roll(depth, 1, axis=1)) / 2 for depth in DEPTHS]
    depths[0][80:100, 70:100] = 1.7  # something that the other frames see through
    depths[1][:30, :30], depths[2][:10] = 9, np.nan
    heights = scan_from_frames(COLORS, depths, POSES, intrinsics(160)).points[:, 1]
    assert np.minimum(np.abs(heights - 1.5), np.abs(heights - 2)).max() < 0.01


def test_layers_from_errors_of_pose_become_one_surface():
    shifted = [
        camera + np.outer([0, error, 0, 0], [0, 0, 0, 1]) for camera, error in zip(POSES, (0.02, 0, -0.02), strict=True)
    ]
    points = scan_from_frames(COLORS, DEPTHS, shifted, intrinsics(160)).points
    assert np.ptp(points[(np.abs(points[:, 0]) < 0.3) & (np.abs(points[:, 2] - 0.6) < 0.2), 1]) < 0.01


def test_a_long_sequence_is_spread_along_its_path(monkeypatch):
    monkeypatch.setattr(rgbd, "MAX_PHOTOS", 5)
    poses = [pose(x) for x in [0] * 900 + list(np.linspace(0, 0.4, 101))]
    scan = scan_from_frames(COLORS[:1] * 1001, DEPTHS[:1] * 1001, poses, intrinsics(160))
    np.testing.assert_allclose([photo.pose[0, 3] for photo in scan.photos], [0, 0.1, 0.2, 0.3, 0.4], atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depths": None}, "depths are missing"),
        ({"intrinsics": None}, "intrinsics are missing"),
        ({"depths": DEPTHS[:2]}, "3 colour images and 2 depths"),
        ({"depths": np.float32(MILLIMETRES)}, "frame 0: .*floats in metres"),
        ({"depths": np.uint8(DEPTHS)}, "raw depth"),
        ({"depths": np.zeros((3, 120, 160))}, "no surface"),
        ({"colors": np.stack(COLORS)[:, :180]}, "align the depth"),
        ({"poses": [None, np.zeros((4, 4)), np.full((4, 4), np.nan)]}, "none of the 3 frames has a pose"),
        ({"poses": [camera.T for camera in POSES]}, "frame 0: .*translation in the last column"),
        ({"intrinsics": intrinsics(1280)}, "scale them to the image"),
        ({"intrinsics": [144, 144, 80, 60]}, r"shape \[3, 3\]"),
        ({"intrinsics": intrinsics(160).T}, "fx, 0, cx"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(InputError, match=message):
        scan_from_frames(**{"colors": COLORS, "depths": DEPTHS, "poses": POSES, "intrinsics": intrinsics(160)} | change)


def test_scannets_export(scannet):
    (scannet / "color/._2.png").write_text("left by macOS")
    scan = read_scan(scannet)
    assert_is_the_room(scan)
    np.testing.assert_allclose([photo.pose for photo in scan.photos], POSES)
    assert format_of(scannet).kind == "points" and sorted(scan_files(scannet)) == sorted(scannet.glob("*/[!.]*"))


def test_shrunk_images_with_the_sensors_intrinsics(scannet):
    (scannet / "intrinsic/intrinsic_color.txt").unlink()
    np.savetxt(scannet / "intrinsic/intrinsic_depth.txt", intrinsics(640))
    assert_is_the_room(read_scan(scannet))


@pytest.mark.parametrize("cell", ["-inf", "-1.#INF"])
def test_incomplete_frames_are_skipped_and_counted(scannet, caplog, cell):
    (scannet / "pose/2.txt").write_text(f"{cell} " * 16)
    (scannet / "depth/30.png").unlink()
    np.testing.assert_allclose([photo.pose for photo in read_scan(scannet).photos], POSES[1:2])
    assert "1 of 3 frames, which lack" in caplog.text and "1 of 2 frames, whose pose is lost" in caplog.text


@pytest.mark.parametrize(
    ("kind", "message"), [("depth", r"depth/N\.png"), ("intrinsic", "intrinsic_depth"), ("pose", r"pose/N\.txt")]
)
def test_a_missing_folder(scannet, kind, message):
    shutil.rmtree(scannet / kind)
    assert format_of(scannet).kind == "points"
    with pytest.raises(InputError, match=f"export .*{message}"):
        read_scan(scannet)


@pytest.mark.parametrize("name", ["color/10.png", "depth/10.png", "pose/10.txt"])
def test_a_damaged_frame_is_named(scannet, name):
    (scannet / name).write_bytes((scannet / name).read_bytes()[:60])
    with pytest.raises(InputError, match=name.partition("/")[2]):
        read_scan(scannet)


def test_nerfstudio(scannet):
    path = write_transforms(scannet)
    shutil.rmtree(scannet / "pose")
    assert format_of(path).kind == "points" and len(scan_files(path)) == 7 and scan_files(scannet) == scan_files(path)
    scan = read_scan(scannet)
    assert_is_the_room(scan)
    np.testing.assert_allclose(scan.photos[0].intrinsics, intrinsics(320))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"without": ["depth_file_path"]}, "depth_file_path"),
        ({"without": ["fl_x"]}, "add fl_x"),
        ({"without": ["transform_matrix"]}, "has a pose"),
        ({"camera_model": "OPENCV_FISHEYE"}, "undistort"),
        ({"frames": 3}, "no list of frames"),
    ],
)
def test_bad_transforms(scannet, change, message):
    with pytest.raises(InputError, match=f"transforms.json: .*{message}"):
        read_scan(write_transforms(scannet, **change))


def test_real_frames_give_the_rooms_mesh(shared):
    scan = read_scan(shared / "scannet/frames/scene0025_00")
    mesh = read_scan(shared / "scannet/clouds/dev/scene0025_00.ply").points
    assert len(scan.photos) == 65
    assert (cKDTree(mesh).query(scan.points[::20])[0] < 0.05).mean() > 0.85
    assert (cKDTree(scan.points).query(mesh[::20])[0] < 0.05).mean() > 0.9

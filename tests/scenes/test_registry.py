"""Formats that a user registers."""

import numpy as np
import pytest

from quatrope import InputError, read_scene, read_scenes, scene_from_boxes
from quatrope.scenes import Scan
from quatrope.scenes.formats import register_format, registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", list(registry.FORMATS))


def read_box_list(path):
    for label, *numbers in map(str.split, path.read_text().removeprefix("#boxes\n").splitlines()):
        yield {"class": label, "position": list(map(float, numbers[:3])), "extent": list(map(float, numbers[3:]))}


def test_a_format_of_boxes_gets_the_frame_options_and_is_listed(tmp_path):
    register_format("box list", ".boxes")(read_box_list)
    (tmp_path / "study.BOXES").write_text("desk 200 40 -300 150 80 70\nchair 200 45 -230 50 90 50")
    scene = read_scene(tmp_path / "study.BOXES", up="y", scale=0.01)
    assert (scene.scene_id, [item.label for item in scene.objects]) == ("study", ["desk", "chair"])
    assert scene.objects[0].center + scene.objects[0].size == pytest.approx((2, 3, 0.4, 1.5, 0.7, 0.8))
    (tmp_path / "study.abc").touch()
    with pytest.raises(
        InputError, match=r"study\.abc: a \.abc file is not a scene.* boxes \(box list, .* points .*PLY"
    ):
        read_scene(tmp_path / "study.abc")


@pytest.mark.parametrize(
    ("text", "message"),
    [("desk 2 3 x", "the box list is cut off"), ("", "empty"), ("desk 0 0 0 1 1 1\nbed 0 0 0 1 -1 1", "object 2")],
)
def test_a_fault_in_a_users_format_names_the_file(tmp_path, text, message):
    register_format("box list", ".boxes")(read_box_list)
    (tmp_path / "study.boxes").write_text(text)
    with pytest.raises(InputError, match=rf"study\.boxes.*{message}"):
        read_scene(tmp_path / "study.boxes")


def test_a_format_takes_only_the_files_that_it_recognizes(tmp_path):
    register_format("box list", ".csv", recognizes=lambda path: path.read_text().startswith("#boxes"))(read_box_list)
    (tmp_path / "a.csv").write_text("#boxes\ndesk 2 3 0.4 1.5 0.7 0.8")
    (tmp_path / "b.csv").write_text("label,x,y,z,dx,dy,dz\ndesk,2,3,0.4,1.5,0.7,0.8")
    scenes = read_scenes([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert scenes["a"].objects == scenes["b"].objects


def test_a_reader_of_scenes_is_given_the_options(tmp_path):
    @register_format("array of boxes", ".boxes.npy", kind="scenes")
    def read(path, options):
        return scene_from_boxes(np.load(path), scale=options.scale, up=options.up)

    np.save(tmp_path / "a.boxes.npy", [[0, 0, 400, 1000, 500, 800]])
    assert read_scene(tmp_path / "a.boxes.npy", scale=0.001, up="z").objects[0].size == (1, 0.5, 0.8)


def test_a_format_of_points_is_never_served_stale_from_the_cache(tmp_path):
    path = tmp_path / "room.npz"
    np.savez(path, points=[[0, 0, 0], [2, 1, 1], [3, 0, 0], [4, 1, 2]], ids=[5, 5, 7, 7])
    for factor in (1, 1, 2):

        @register_format("NPZ", ".npz", kind="points")
        def read(path, factor=factor):
            with np.load(path) as saved:
                return Scan(saved["points"] * factor, np.eye(4, 3), saved["ids"])

        first, second = read_scene(path, names=False, up="z", scale=1).objects
        assert (first.id, first.color, second.size) == (5, (128, 128, 0), (factor, factor, 2 * factor))


@pytest.mark.parametrize(("result", "message"), [(np.zeros((4, 3)), "must return"), (Scan(np.zeros((4, 2))), "P, 3")])
def test_what_a_reader_of_points_gives_is_checked(tmp_path, result, message):
    register_format("dots", ".dots", kind="points")(lambda path: result)
    (tmp_path / "a.dots").write_text("...")
    with pytest.raises(InputError, match=message):
        read_scene(tmp_path / "a.dots")


def test_a_bad_registration_is_refused():
    with pytest.raises(InputError, match="with its dot"):
        register_format("box list", "boxes")
    with pytest.raises(InputError, match="kind must be one of boxes, points, scenes"):
        register_format("box list", ".boxes", kind="mesh")

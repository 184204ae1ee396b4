import numpy as np
import pytest

from quatrope import read_scene
from quatrope.scenes.boxes import aligned_size, iou
from quatrope.scenes.formats.scans import read_scan


@pytest.fixture(scope="session")
def scan(examples):
    return read_scan(examples / "scan.ply")


@pytest.fixture(scope="session")
def study(examples):
    """The example scan, named."""
    return read_scene(examples / "scan.ply")


@pytest.fixture(scope="session")
def truth(examples):
    """The boxes that the example scan was made from."""
    return {item.id: item for item in read_scene(examples / "room.json").objects}


@pytest.fixture(scope="session")
def overlap(truth):
    """The IoU of a box, as a dict, with the true object of this id."""

    def measure(box, name):
        found = [*box["center"], *aligned_size(box["size"], box.get("yaw") or 0)]
        return iou([found], [np.concatenate([truth[name].center, truth[name].size])]).item()

    return measure

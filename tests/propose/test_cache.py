import shutil

import numpy as np
import pytest

from quatrope import InputError, read_scene
from quatrope.propose import scans
from quatrope.propose.cache import cache_folder


@pytest.fixture
def path(scan, tmp_path, monkeypatch):
    monkeypatch.setenv("QUATROPE_CACHE", str(tmp_path / "cache"))
    np.save(tmp_path / "room.npy", np.hstack([scan.points, scan.colors])[::8])
    return tmp_path / "room.npy"


@pytest.fixture
def reads(monkeypatch):
    """The files that were really read."""
    seen, read_scan = [], scans.read_scan
    monkeypatch.setattr(scans, "read_scan", lambda path: seen.append(path.name) or read_scan(path))
    return seen


def test_a_scan_is_worked_on_once_for_its_content_and_settings(path, reads):
    first = read_scene(path, names=False)
    copy = read_scene(shutil.copy(path, path.with_name("copy.npy")), names=False)
    assert reads == ["room.npy"] and (copy.scene_id, copy.objects) == ("copy", first.objects)
    np.testing.assert_array_equal(copy.cloud.colors, first.cloud.colors)
    assert read_scene(path, names=False, scale=1.1).frame.scale == 1.1
    np.save(path, np.load(path) + np.eye(1, 6) * 10)
    assert min(item.center[0] for item in read_scene(path, names=False).objects) > 9 and len(reads) == 3


def test_a_damaged_entry_is_rebuilt(path, reads):
    first = read_scene(path, names=False)
    (entry,) = cache_folder().iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-200], whole.replace(b'"center": [', b'"center": [1', 1)[: len(whole)]):
        entry.write_bytes(damaged)
        assert read_scene(path, names=False) == first
    assert read_scene(path, names=False) == first and len(reads) == 4


def test_a_cache_that_cannot_be_written_does_not_stop_the_answer(path, monkeypatch, caplog):
    monkeypatch.setenv("QUATROPE_CACHE", str(path))
    assert read_scene(path, names=False).objects and "QUATROPE_CACHE" in caplog.text


@pytest.mark.parametrize("options", [{"labels": " , "}, {"labels": ["chair"], "names": False}, {"labels": [3]}])
def test_bad_labels_are_refused_before_any_work(path, reads, options):
    with pytest.raises(InputError, match="label"):
        read_scene(path, **options)
    assert not reads

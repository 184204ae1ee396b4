"""Keep each scan's scene on disk, by the scan's content and the settings."""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from ..scenes.formats.scans import scan_files
from ..scenes.scene import Cloud, Scene

logger = logging.getLogger(__name__)

# All that a scene depends on besides its scan, so that an upgrade never meets a stale entry.
SOURCES = (
    "propose/*.py",
    "scenes/**/*.py",
    "language/image_text.py",
    "language/names.py",
    "data/objects.txt",
    "weights/proposer/*",
    "weights/segmenter/*",
)


def cache_folder() -> Path:
    return Path(os.environ.get("QUATROPE_CACHE") or user_cache_path("quatrope")).expanduser() / "scans"


def _digests(files: Iterable[Path]) -> list[str]:
    digests = []
    for path in files:
        with open(path, "rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


@cache
def _recipe() -> list[str]:
    return _digests(path for pattern in SOURCES for path in sorted(Path(__file__).parents[1].glob(pattern)))


def _read(entry: Path) -> Scene:
    with np.load(entry) as saved:  # a zip, whose checksums show any damage
        scene = Scene.from_dict(json.loads(saved["scene"].tobytes()))
        return replace(scene, cloud=Cloud(saved["points"], saved.get("colors")), keeps_frame=True)


def _write(entry: Path, scene: Scene) -> None:
    assert scene.cloud is not None
    arrays = {name: each for name, each in vars(scene.cloud).items() if each is not None}
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a scan shows someone's home
    with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
        np.savez(
            Path(scratch, entry.name), scene=np.frombuffer(json.dumps(scene.to_dict()).encode(), np.uint8), **arrays
        )
        Path(scratch, entry.name).replace(entry)


def cached_scene(path: Path, settings: object, make: Callable[[], Scene]) -> Scene:
    """The scene that `make` gives for the scan at `path` under `settings`, which are plain values."""
    files = scan_files(path)
    if not files:  # a pipe, whose content cannot be read twice
        return make()
    # Frames are paired by their names, but a copy of a single file is the same scan.
    names = [file.name for file in files if file != path]
    key = json.dumps([_recipe(), settings, path.suffix.lower(), names, _digests(files)])
    entry = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"
    if os.path.exists(entry):
        try:
            return _read(entry)
        except Exception as error:  # damage shows as any of a dozen errors of zipfile's, numpy's and json's
            logger.warning("rebuilding the damaged cache entry %s (%s)", entry, type(error).__name__)
    scene = make()
    try:
        _write(entry, scene)
    except OSError as error:
        logger.warning("could not cache the scene (%s); set QUATROPE_CACHE to a folder that can be written", error)
    return scene

"""A USDZ archive as a USD stage that is composed of the archive's own layers and nothing else."""

import posixpath
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...utils.errors import InputError

LAYER_SUFFIXES = (".usda", ".usdc", ".usd")
MAX_LAYER_BYTES = 1 << 30


def _damaged(cause: object) -> InputError:
    return InputError(f"the USDZ is damaged ({cause}); copy or export it again")


def _unpack_layers(path: Path, folder: Path) -> dict[str, Path]:
    """The copy in `folder` of each layer, by its name in the archive. The root layer is the first."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(LAYER_SUFFIXES) and not member.filename.startswith("__MACOSX/")
            ]
            if sum(member.file_size for member in members) > MAX_LAYER_BYTES:
                raise InputError(f"its layers unpack to over {MAX_LAYER_BYTES >> 30} GB; convert it to GLB or PLY")
            copies = {}
            # Zipping a folder by hand loses the order that makes the root layer the first.
            for number, member in enumerate(sorted(members, key=lambda member: member.filename.count("/"))):
                # Numbered, as a member's own name could lead out of the folder. USD tells text from binary itself.
                copies[posixpath.normpath(member.filename)] = copy = folder / f"{number}.usd"
                copy.write_bytes(archive.read(member))
    except OSError as error:
        raise InputError(f"cannot unpack it: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise _damaged(error) from None
    if not copies:
        raise _damaged("it holds no USD layer")
    return copies


def _open_layer(name: str, copy: Path) -> Any:
    """The layer in memory, without its value clips: animation, which would name files of its own."""
    from pxr import Sdf, Tf

    try:
        layer = Sdf.Layer.OpenAsAnonymous(str(copy))
    except (Tf.ErrorException, UnicodeError):
        layer = None
    if not layer:
        raise _damaged(f"{name} is not valid USD")
    paths: list[Any] = []
    layer.Traverse(Sdf.Path.absoluteRootPath, paths.append)
    for path in paths:
        if (prim := layer.GetPrimAtPath(path)) and prim.HasInfo("clips"):
            prim.ClearInfo("clips")
    return layer


def _link_layers(copies: dict[str, Path]) -> list[Any]:
    """The root layer and all that it draws on, with each reference rewritten to name a layer in memory."""
    root = next(iter(copies))
    layers, pending = {root: _open_layer(root, copies[root])}, [root]
    linked = {""}  # a reference within its own layer has no asset path
    while pending:
        name = pending.pop()
        for asset in layers[name].GetCompositionAssetDependencies():
            if not asset:
                continue
            # USD looks beside the layer first, and then beside the root layer.
            places = (posixpath.normpath(posixpath.join(posixpath.dirname(each), asset)) for each in (name, root))
            target = next((place for place in places if place in copies), None)
            if target is None:
                raise InputError(
                    f"{name} refers to {asset!r:.100}, which is not a USD layer in the archive, and nothing else is"
                    " opened; export the scan again as one whole USDZ, or as RoomPlan's JSON"
                )
            if target not in layers:
                layers[target] = _open_layer(target, copies[target])
                pending.append(target)
            layers[name].UpdateCompositionAssetDependency(asset, layers[target].identifier)
            linked.add(layers[target].identifier)
        if not linked.issuperset(layers[name].GetCompositionAssetDependencies()):
            raise _damaged(f"{name} lists a layer twice")
    return list(layers.values())


@contextmanager
def open_stage(path: Path) -> Iterator[Any]:
    """Open a USDZ archive. USD itself would check no checksums, and would follow references to any file on disk.

    Args:
        path: the archive.

    Yields:
        Its `pxr.Usd.Stage`.

    Raises:
        InputError: if `usd-core` is not installed, or the archive is damaged or refers to a layer outside itself.
    """
    try:
        from pxr import Tf, Usd
    except ImportError:
        raise InputError('reading USDZ needs an extra; run: pip install "quatrope[usdz]"') from None

    # Binary layers are memory-mapped, and Windows cannot delete a mapped file.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            layers = _link_layers(_unpack_layers(path, Path(folder)))
            stage = Usd.Stage.Open(layers[0])
            if stage.GetCompositionErrors():
                raise _damaged("its layers refer to each other in a cycle, or to parts that are missing")
            yield stage
        except Tf.ErrorException:
            raise _damaged("USD cannot read its contents") from None

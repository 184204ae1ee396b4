"""PCD, LAS and NPY clouds."""

import itertools
import warnings
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from ..scan import Scan, check_point_count
from .point_fields import by_name, field_name, scan_from_fields
from .point_table import scan_from_columns
from .registry import register_format


def _check_whole(found: int, stated: int) -> None:
    if found < stated:
        raise InputError(f"the file is cut off after {found:,} of its {stated:,} points; copy or export it again")


def _unpack_rgb(packed: np.ndarray) -> np.ndarray:
    """[3, P] uint8 from PCL's 0xAARRGGBB, which a float field holds as its bits or, in some text files, its value."""
    if packed.dtype.kind == "f" and not ((packed == 0) | ((packed >= 1) & (packed <= 2**32))).all():
        packed = packed.astype(np.float32).view(np.uint32)
    return (packed.astype(np.int64).clip(max=2**32 - 1) >> np.array([[16], [8], [0]])).astype(np.uint8)


@register_format("PCD", ".pcd", kind="points")
def read_pcd(path: Path) -> Scan:
    """Text, binary or compressed."""
    from pypcd4 import Encoding, MetaData, PointCloud

    with open(path, "rb") as file:
        lines = []
        for line in itertools.islice(file, 100):
            lines.append(line.decode("utf-8-sig", "replace").strip())
            if lines[-1].startswith("DATA"):
                break
        else:
            raise InputError("not a PCD file: its header has no DATA line")
        header = MetaData.parse_header(lines)
        check_point_count(header.points)
        if header.data == Encoding.ASCII:  # pypcd4 takes neither tabs nor a space at the end of a line
            with warnings.catch_warnings(action="ignore"):  # numpy's, on a file without rows
                records = np.loadtxt(file, header.build_dtype(), ndmin=1)
        else:
            records = PointCloud.from_path(path).pc_data
    _check_whole(len(records), header.points)
    fields = by_name(records)
    if (packed := fields.get("rgb", fields.get("rgba"))) is not None:
        fields |= dict(zip("rgb", _unpack_rgb(packed), strict=True))
    return scan_from_fields(fields)


@register_format("LAS", ".las", ".laz", kind="points")
def read_las(path: Path) -> Scan:
    """LAS or LAZ. Points stay float64: in float32, map coordinates are only good to half a metre."""
    import laspy

    with laspy.open(path) as reader:
        header = reader.header
        check_point_count(header.point_count)
        if not header.are_points_compressed:
            size = path.stat().st_size - header.offset_to_point_data
            _check_whole(max(size, 0) // header.point_format.size, header.point_count)
        elif not laspy.LazBackend.detect_available():
            raise InputError("reading LAZ needs an extra; run: pip install 'quatrope[laz]'")
        cloud = reader.read()
    names = {"x", "y", "z", *cloud.point_format.extra_dimension_names}
    names |= {"red", "green", "blue"} & set(cloud.point_format.dimension_names)
    return scan_from_fields({field_name(name): np.asarray(cloud[name]) for name in sorted(names)})


@register_format("NPY", ".npy", kind="points")
def read_npy(path: Path) -> Scan:
    """An array [P, 3 or more], or a structured one."""
    with open(path, "rb") as file:
        start = file.read(1 << 12)
    if not start.startswith(b"\x93NUMPY") or b"'|O'" in start.partition(b"\n")[0]:
        raise InputError("not an array of numbers, and pickles are never loaded; save the points with numpy.save")
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.dtype.names:
        check_point_count(array.size)
        return scan_from_fields(by_name(np.array(array).ravel()))
    if array.ndim != 2 or not 3 <= array.shape[1] <= 32 or array.dtype.kind not in "iuf":
        raise InputError(f"the array is {array.dtype} {list(array.shape)}; save numbers [P, 3], or [P, 6] with colours")
    check_point_count(len(array))
    return scan_from_columns(np.array(array))


@register_format("NPY", ".bin", kind="points")
def refuse_bin(path: Path) -> Scan:
    """Four, five and six floats a point are all in use, and the bytes do not say which. So it has to become an NPY."""
    raise InputError(
        "a .bin file does not say what its columns are; convert it with"
        f" numpy.save('points.npy', numpy.fromfile({path.name!r}, 'float32').reshape(-1, 6)),"
        " where 6 is the number of values for each point"
    )

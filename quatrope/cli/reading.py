"""The flags that say how to read a scene's file."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..scenes import Scene

FRAME_FLAGS = ("up", "scale", "left_handed", "bottom_centers", "level", "mesh_frame")


def add_reading_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--up", type=str.lower, choices=("x", "y", "z", "-x", "-y", "-z"), help="the file's axis that points up"
    )
    parser.add_argument("--scale", type=float, help="metres in one unit of the file, such as 0.001")
    parser.add_argument("--left-handed", action="store_true", help="the file's axes are left-handed, as Unity's are")
    parser.add_argument(
        "--bottom-centers",
        action=BooleanOptionalAction,
        help="whether a box's position is the centre of its bottom face, as in mmdet3d",
    )
    parser.add_argument("--level", action=BooleanOptionalAction, help="whether to level boxes that stand on a slope")
    parser.add_argument(
        "--mesh-frame", action="store_true", help="answer in a ScanNet mesh's own frame, not the aligned one"
    )
    naming = parser.add_mutually_exclusive_group()
    naming.add_argument("--labels", metavar="A,B,...", help="the names that a scan's objects may get")
    naming.add_argument(
        "--no-names", dest="names", action="store_false", help="leave a scan's objects unnamed, and download nothing"
    )


def reading_options(options: Namespace) -> dict[str, Any]:
    """The flags, as arguments of `read_scenes`."""
    return {name: getattr(options, name) for name in (*FRAME_FLAGS, "names", "labels")}


def report_frame(scene: "Scene", options: Namespace) -> None:
    """Say on stderr that a printed scene was converted from the frame that its file states, unless that is said."""
    from ..scenes.frames import FrameOptions, report_inferred  # numpy is not needed for --help

    report_inferred(scene.scene_id, scene.frame, FrameOptions(options.up, options.scale))

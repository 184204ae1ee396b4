"""The flags that say how to read a scene's file."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..scenes import Scene


def add_reading_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--up", type=str.lower, choices=("x", "y", "z", "-x", "-y", "-z"), help="the file's axis that points up"
    )
    parser.add_argument("--scale", type=float, help="metres in one unit of the file, such as 0.001")
    naming = parser.add_mutually_exclusive_group()
    naming.add_argument("--labels", metavar="A,B,...", help="the names that a scan's objects may get")
    naming.add_argument(
        "--no-names", dest="names", action="store_false", help="leave a scan's objects unnamed, and download nothing"
    )


def reading_options(options: Namespace) -> dict[str, Any]:
    """The flags, as arguments of `read_scenes`."""
    return {name: getattr(options, name) for name in ("up", "scale", "names", "labels")}


def report_frame(scene: "Scene", options: Namespace) -> None:
    """Say on stderr what was worked out of a file's frame."""
    frame = scene.frame
    if (frame.up, frame.scale, frame.tilt_degrees) != (options.up or "z", options.scale or 1, 0):
        tilt = f", levelled by {frame.tilt_degrees:.1f} degrees" if frame.tilt_degrees else ""
        print(f"quatrope: read {scene.scene_id} with --up {frame.up} --scale {frame.scale:g}{tilt}", file=sys.stderr)

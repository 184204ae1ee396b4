"""The command line's arguments."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from .. import __version__
from .reading import add_reading_arguments


class _Parser(ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # So that `--viewpoint -1,2,0` and `--up -y` are values, not options.
        self._negative_number_matcher = re.compile(r"-[\d.]|-[xyz]$")


def _viewpoint(text: str) -> dict[str, Any]:
    try:
        x, y, z, *facing = map(float, text.split(","))
        if len(facing) > 1:
            raise ValueError
    except ValueError:
        raise ArgumentTypeError("expected X,Y,Z or X,Y,Z,FACING, with FACING in radians") from None
    return {"position": [x, y, z], "facing": facing[0] if facing else None}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("expected a positive whole number")
    return int(text)


def _one_scene(parser: ArgumentParser, **options: Any) -> None:
    parser.add_argument(
        "scene",
        help="a cloud, mesh, splat or folder of RGB-D frames; scene JSON or a CSV of boxes; RoomPlan, ARKitScenes,"
        " SpatialLM or ScanNet files",
        **options,
    )
    parser.add_argument("--scene-id", help="which scene, where the file has several")
    add_reading_arguments(parser)


def _scenes(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scenes", nargs="+", action="extend", required=True, metavar="FILE", help="the rooms, in any supported format"
    )
    add_reading_arguments(parser)


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="a folder or a Hub id (default: the bundled weights)")
    parser.add_argument("--device", help="such as cpu or cuda (default: the best there is)")


def _answering(parser: ArgumentParser) -> None:
    _model(parser)
    parser.add_argument("--no-verify", dest="verify", action="store_false", help="use the selector alone")


def _queries(parser: ArgumentParser) -> None:
    _scenes(parser)
    parser.add_argument(
        "--queries", required=True, help="JSON Lines, a published dataset's file, a built dataset or a Hub id"
    )
    parser.add_argument("--split", help="of a built dataset (default: test, else validation)")
    parser.add_argument(
        "--skip-missing", action="store_true", help="count, and leave out, rows whose room or object is missing"
    )
    _answering(parser)


def _datasets(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    span = kinds.add_parser("span", help="3D-SpAn: relations with their anchors, from sentences with known targets")
    span.add_argument(
        "--source", "--queries", nargs="+", action="extend", required=True, metavar="FILE", help="the sentences"
    )
    _scenes(span)
    span.add_argument("--min-confidence", type=float, default=0.5, help="from 0 to 1 (default: %(default)s)")
    span.add_argument(
        "--llm-url", help="parse through this OpenAI-compatible endpoint, such as http://localhost:8000/v1"
    )
    span.add_argument("--llm-model", help="the endpoint's model")
    span.add_argument("--llm-cache", metavar="FILE", help="keeps the replies (default: beside --out)")
    asr = kinds.add_parser("asr", help="ASR, from its official file or anew from ScanQA's")
    asr.add_argument("--source", required=True, metavar="FILE")
    _scenes(asr)
    rooms = kinds.add_parser("rooms", help="generated rooms and sentences, free to publish")
    rooms.add_argument("--rooms", type=_positive, default=1000, help="(default: %(default)s)")
    rooms.add_argument("--sentences", type=_positive, default=8, help="for each room (default: %(default)s)")
    rooms.add_argument("--seed", type=int, default=0)
    for each in (span, asr, rooms):
        each.add_argument("--out", required=True, metavar="DIR")
        each.add_argument("--overwrite", action="store_true", help="replace a dataset that was built in DIR")
        each.add_argument("--push-to-hub", metavar="ID", help="also upload it; privately, unless it is generated rooms")
        visibility = each.add_mutually_exclusive_group()
        visibility.add_argument(
            "--public", dest="private", action="store_false", default=None, help="only if the sources' terms allow it"
        )
        visibility.add_argument("--private", action="store_true", default=None)


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="quatrope", description="Find the object that a sentence means in a 3D room.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    ground = commands.add_parser("ground", help="find the object that a sentence means")
    ask = commands.add_parser("ask", help="reply to a question about a room")
    for each in (ground, ask):
        _one_scene(each)
        each.add_argument("text")
        each.add_argument(
            "--viewpoint",
            type=_viewpoint,
            metavar="X,Y,Z[,FACING]",
            help="where the speaker stands, in the file's frame",
        )
    _answering(ground)
    ground.add_argument("--json", action="store_true", help="print the whole answer")
    ground.add_argument("--previous", metavar="FILE", help="the last answer, as --json printed it, for a follow-up")
    ground.add_argument("--html", metavar="FILE", help="write a picture of the answer")
    _answering(ask)

    serve = commands.add_parser("serve", help="serve a page, and POST /ground and POST /ask as JSON")
    _one_scene(serve, nargs="?")
    serve.add_argument("--port", type=int, default=7860, help="0 picks a free one (default: %(default)s)")
    serve.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets in anyone who can reach this machine")
    _model(serve)

    predict = commands.add_parser("predict", help="answer a file of queries, one answer a line")
    _queries(predict)
    predict.add_argument("--out", required=True, metavar="FILE")
    predict.add_argument("--top-k", type=_positive, help="list only this many candidates")

    evaluate = commands.add_parser("evaluate", help="score a model on queries with known answers")
    _queries(evaluate)
    evaluate.add_argument(
        "--true-scenes", nargs="+", metavar="FILE", help="the true boxes, where --scenes are a detector's"
    )
    evaluate.add_argument("--json", action="store_true")

    scene = commands.add_parser("scene", help="print any supported input as scene JSON")
    _one_scene(scene)
    scene.add_argument("--html", metavar="FILE", help="write a picture of the room")

    _datasets(commands.add_parser("dataset", help="build a dataset for datasets.load_dataset"))

    convert = commands.add_parser("convert", help="turn the official QuatRoPE .pth into a model folder")
    convert.add_argument("checkpoint")
    convert.add_argument("--backbone", required=True, help="the base model's folder or Hub id")
    convert.add_argument(
        "--prompts", required=True, metavar="DIR", help="the official folder: system.txt, instruction.txt, prompts.py"
    )
    convert.add_argument(
        "--request", metavar="TEXT", help="the request for an id, with <description> (default: that of prompts.py)"
    )
    convert.add_argument("--layout", choices=("chat_scene", "3dgraphllm"), help="(default: the checkpoint's)")
    convert.add_argument("--neighbors", type=_positive, help="of the 3dgraphllm layout (default: the checkpoint's)")
    convert.add_argument("--out", required=True, metavar="DIR")
    return parser

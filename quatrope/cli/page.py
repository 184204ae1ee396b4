"""The page of `quatrope serve`. All that a visitor has opened or said is in their own `Visit`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from html import escape
from pathlib import Path
from random import Random
from typing import Any

import gradio as gr
import numpy as np

from ..answers import explain, with_id
from ..hub_datasets.synthetic.rooms import Room, generate_room
from ..hub_datasets.synthetic.scanner import scan_room
from ..propose.scans import scene_from_points
from ..reading import read_scene
from ..scenes import Scene, Viewpoint
from ..scenes.formats.registry import FOLDER, format_of
from ..scenes.formats.scans import reading
from ..scenes.frames import UP_AXES, Frame
from ..scenes.picture import SUMMARY_STYLE, figure, short_id, summary
from ..utils.errors import InputError

MAX_UPLOAD_MB = 200
KEPT_SECONDS = 600  # an upload is deleted within twice this
EYE_HEIGHT = 1.6  # metres
UNKNOWN = "work it out"
UNITS = {UNKNOWN: None, "m": 1.0, "cm": 0.01, "mm": 0.001, "feet": 0.3048, "inches": 0.0254}
# By name: the seed of a generated room, and whether it is scanned.
EXAMPLES = {"A bedroom": (18, False), "An office": (24, False), "A raw scan of a living room": (8, True)}
# What Enter takes for a question. "Where is the mug?" and "can you get the mug?" ask for an object.
QUESTION = re.compile(
    r"(?i)(^|[.!?]\s+)(how (many|far|tall|high|wide|long|big)|(is|are|am|does|can i) |what (colou?r|shape|room)"
    r"|which (way|is))"
)
PROGRESS = gr.Progress(track_tqdm=True)  # as a default, it asks Gradio for the call's own
PLOT_HEIGHT = 540  # pixels
STYLE = f"""{SUMMARY_STYLE}
#said .reply {{ font-size: 1.4em; font-weight: 600 }} #said .fault {{ color: #e03131 }}
#said table, #said tr, #said th, #said td {{ border: 0 }}
#upload .download {{ display: none }}
"""


@dataclass
class Visit:
    """The scene is in metres with z up, as it is drawn. `answer` is the last, for a follow-up."""

    scene: Scene | None = None
    answer: dict[str, Any] | None = None


@cache
def example(name: str) -> Scene:
    seed, is_scanned = EXAMPLES[name]
    if not is_scanned:
        return generate_room(Random(seed), name)[0]
    room = Room(Random(seed))
    room.furnish()
    room.enclose()
    scan = scan_room(room, seed, clean=False)
    return scene_from_points(scan.points, colors=scan.colors, scene_id=name, up="z", scale=1)


def read_upload(path: Path, **options: Any) -> Scene:
    """The scene of one file. A mesh may name any file as its texture, and none of the server's is its to read."""
    try:
        if (found := format_of(path)) and found.linked_files:
            with reading(path, found):
                if FOLDER in found.suffixes or list(found.linked_files(path)):
                    raise InputError("it needs other files; upload a GLB, a PLY, or what `quatrope scene` prints of it")
        return read_scene(path, **options)
    except InputError as error:
        raise InputError(str(error).replace(str(path), path.name)) from None


def _fault(error: InputError) -> str:
    return f'<p class="fault" role="alert">{escape(str(error))}</p>'


def _speaker(scene: Scene, is_placed: bool, x: float, y: float, degrees: float) -> Viewpoint | None:
    floor = min(item.center[2] - item.size[2] / 2 for item in scene.objects)
    return Viewpoint((x, y, floor + EYE_HEIGHT), math.radians(degrees)) if is_placed else None


def _drawn(scene: Scene, answer: dict[str, Any] | None = None, speaker: Viewpoint | None = None) -> Any:
    return figure(scene, answer, speaker).update_layout(height=PLOT_HEIGHT)


def _opened(visit: Visit, read: Callable[[], Scene]) -> tuple[Any, ...]:
    """What is said and drawn of a new scene, and the ranges of the speaker's x and y."""
    try:
        scene = replace(read(), frame=Frame())
    except InputError as error:
        return _fault(error), gr.skip(), gr.skip(), gr.skip(), gr.skip()
    visit.scene, visit.answer = scene, None
    centers = np.array([item.center[:2] for item in scene.objects])
    sliders = [
        gr.Slider(minimum=math.floor(low - 1), maximum=math.ceil(high + 1), value=round((low + high) / 2, 1))
        for low, high in zip(centers.min(axis=0).tolist(), centers.max(axis=0).tolist(), strict=True)
    ]
    said = summary(None, f"{scene.scene_id}: {len(scene.objects):,} objects. Describe one, or ask a question.")
    return said, _drawn(scene), False, *sliders


def _responded(pipe: Callable[..., Any], visit: Visit, text: str, is_question: bool, *place: Any) -> tuple[Any, ...]:
    """What is said and drawn in response to `text`, and what is left in its box."""
    try:
        if (scene := visit.scene) is None:
            raise InputError("drop in a scan, or pick an example, first")
        inputs = {"scene": scene, "text": text, "viewpoint": (speaker := _speaker(scene, *place))}
        if is_question:
            reply = pipe(**inputs, reply=True, show_ids=False)
            ids = reply.object_ids
            answer = {"object_ids": ids, "candidates": [], "relations": []}
            rests_on = ", ".join(with_id(scene, each, short_id) for each in ids)
            said = f'<p class="reply">{escape(reply)}</p>' + summary(None, f"From: {rests_on}." * bool(ids))
        else:
            answer = pipe(**inputs, previous=visit.answer)
            said = summary(answer, explain(scene, answer, short_id))
    except InputError as error:
        return _fault(error), gr.skip(), gr.skip()
    # A sentence that found nothing can be said again, about the same last answer.
    visit.answer = answer if answer["object_ids"] else visit.answer
    return f'<p class="summary"><b>{escape(text)}</b></p>{said}', _drawn(scene, answer, speaker), ""


def build_page(pipe: Callable[..., Any], own_scene: Scene | None) -> gr.Blocks:
    """Each visitor starts with `own_scene`."""
    with gr.Blocks(
        title="quatrope", analytics_enabled=False, fill_width=True, delete_cache=(KEPT_SECONDS,) * 2
    ) as page:
        visit = gr.State(Visit())
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                gr.Markdown("## quatrope\nFind the object that a sentence means in a 3D scan.")
                text = gr.Textbox(
                    label="Describe an object, follow up, or ask",
                    placeholder="the chair by the window",
                    max_lines=1,
                    elem_id="text",
                )
                with gr.Row():
                    find = gr.Button("Find", variant="primary", min_width=80)
                    ask = gr.Button("Ask", min_width=80)
                said = gr.HTML(elem_id="said", min_height=60)
            with gr.Column(scale=5, min_width=300):
                room = gr.Plot(show_label=False, elem_id="room")
        with gr.Row():
            with gr.Column(min_width=300):
                upload = gr.File(
                    label=f"A scan or a file of boxes, up to {MAX_UPLOAD_MB} MB", height=130, elem_id="upload"
                )
                with gr.Row():
                    up = gr.Dropdown([UNKNOWN, *UP_AXES], label="Its axis that points up", min_width=120)
                    units = gr.Dropdown(list(UNITS), label="Its units", min_width=120)
            with gr.Column(min_width=300):
                examples = gr.Radio(list(EXAMPLES), label="Or a generated example")
            with gr.Column(min_width=300):
                is_placed = gr.Checkbox(label="Place the speaker")
                x, y = (gr.Slider(-5, 5, 0, step=0.1, label=f"{axis} (m)") for axis in "xy")
                degrees = gr.Slider(-180, 180, 90, step=5, label="Facing (degrees from x)")
        place = [is_placed, x, y, degrees]

        def open_upload(visit: Visit, path: str | None, up: str, units: str, progress: Any = PROGRESS) -> Any:
            if path is None:
                return gr.skip()
            progress(0, "Reading the file, and finding its objects")
            options = {"up": None if up == UNKNOWN else up, "scale": UNITS[units]}
            return _opened(visit, lambda: read_upload(Path(path), **options))

        def open_example(visit: Visit, name: str, progress: Any = PROGRESS) -> Any:
            progress(0, "Generating the room, and finding its objects")
            return _opened(visit, lambda: example(name))

        def open_first(visit: Visit) -> Any:
            return _opened(visit, lambda: own_scene or example(next(iter(EXAMPLES))))

        def draw_speaker(visit: Visit, *place: Any) -> Any:
            return visit.scene and _drawn(visit.scene, speaker=_speaker(visit.scene, *place)), place[0]

        def move_speaker(visit: Visit, *pose: float) -> Any:
            return draw_speaker(visit, True, *pose)

        def responder(is_question: Callable[[str], Any]) -> Callable[..., Any]:
            async def respond(visit: Visit, text: str, *place: Any) -> Any:  # to run on the event loop's thread
                return _responded(pipe, visit, text, bool(is_question(text)), *place)

            return respond

        # Scans are read one at a time, as each takes every core and a gigabyte or more.
        opening: dict[str, Any] = {"outputs": [said, room, is_placed, x, y], "show_progress_on": room}
        scanning: dict[str, Any] = opening | {"concurrency_id": "scans"}
        gr.on([upload.upload, up.input, units.input], open_upload, [visit, upload, up, units], **scanning)
        examples.input(open_example, [visit, examples], **scanning)
        page.load(open_first, visit, **opening)
        moving: dict[str, Any] = {
            "outputs": [room, is_placed],
            "show_progress": "hidden",
            "trigger_mode": "always_last",
        }
        is_placed.input(draw_speaker, [visit, *place], **moving)
        gr.on([x.input, y.input, degrees.input], move_speaker, [visit, x, y, degrees], **moving)
        for event, is_question in ((text.submit, QUESTION.search), (find.click, lambda _: False), (ask.click, bool)):
            event(responder(is_question), [visit, text, *place], [said, room, text], show_progress="minimal")
    return page

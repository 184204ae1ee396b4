"""A room and an answer as a plotly figure, and as one web page that needs no network."""

from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.io import templates

from .boxes import corners, heading
from .camera import Camera, label_shifts
from .canonical import unit
from .catalog import STRUCTURE
from .queries import Viewpoint
from .scene import Cloud, Scene, SceneObject

Trace = dict[str, Any]
SHOWN_CANDIDATES = 5
MOST_LABELS = 40
LONGEST_ID = 14  # characters
DOUBTFUL = 0.25  # a scan's box with a lower score is drawn only on request
# By role, in order of precedence: the colour, and the width of the lines.
INKS = {
    "answer": ("#d6336c", 8),
    "speaker": ("#0b7285", 8),
    "destination": ("#2b8a3e", 6),
    "alternatives": ("#9c36b5", 6),
    "anchors": ("#1971c2", 4),
    "candidates": ("#c77700", 4),
    "objects": ("#374151", 2),
    "doubtful": ("#9ca3af", 2),
    "structure": ("#c9ced6", 2),
}
IN_VIEW = ("answer", "destination", "alternatives", "anchors")
USUAL_DIRECTION = unit(np.array([-0.9, 1.5]))
_EDGES = np.array([(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit])
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
SUMMARY_STYLE = """
.summary { overflow-wrap: anywhere } .summary p { white-space: pre-line }
.summary table { width: 100%; border-collapse: collapse } .summary td:last-child { white-space: nowrap }
.summary th, .summary td { text-align: left; padding: .2em .4em }
.summary .chosen td { color: #d6336c; font-weight: 600 }
"""
_STYLE = """
body { margin: 0; font: 15px/1.4 system-ui, sans-serif; color: #1f2937; background: white }
body { display: flex; height: 100vh }
aside { width: 19em; padding: 0 1.2em; overflow: auto; overflow-wrap: anywhere; border-right: 1px solid #e5e7eb }
main { flex: 1; min-width: 0 } h1 { font-size: 1.2em }
@media (max-width: 40em) { body { flex-direction: column } aside { width: auto; max-height: 45vh; border: 0 } }
"""


def short_id(object_id: Any) -> str:
    """Long ids differ at one end or the other."""
    text = str(object_id)
    return text if len(text) <= LONGEST_ID else f"{text[:5]}…{text[-5:]}"


def _trace(points: np.ndarray, name: str, **settings: Any) -> Trace:
    columns = dict(zip("xyz", points.T.astype(np.float32), strict=True))
    return {"type": "scatter3d", "name": name, "hoverinfo": "skip"} | columns | settings


def _lines(segments: np.ndarray, name: str, ink: str, width: float, **line: Any) -> Trace:
    """`segments` are [S, 2, 3]."""
    points = np.concatenate([segments, np.full((len(segments), 1, 3), np.nan)], axis=1).reshape(-1, 3)
    line |= {"color": ink, "width": width}
    return _trace(points, name, mode="lines", line=line)


def _arrow(start: np.ndarray, tip: np.ndarray) -> np.ndarray:
    """[3, 2, 3] the segments of an arrow whose head lies level."""
    x, y = 0.2 * unit((start - tip)[:2])
    return np.array([(start, tip), *((tip, tip + np.array([x - y * side, y + x * side, 0])) for side in (0.5, -0.5))])


def _outline(item: SceneObject) -> np.ndarray:
    """[S, 2, 3] a box's edges, and a tick towards its front."""
    edges = corners(item.center, item.size, item.yaw or 0.0)[_EDGES]
    if item.facing is None:
        return edges
    return np.vstack([edges, [(item.center, item.center + np.append(heading(item.facing), 0) * 0.4)]])


def _speaker(speaker: Viewpoint, floor: float) -> np.ndarray:
    """[S, 2, 3] a post, with a ring at its top and an arrow along the line of sight."""
    head = np.array(speaker.position)
    ring = head + np.column_stack([0.12 * heading(np.linspace(0, 2 * np.pi, 13)), np.zeros(13)])
    parts = [np.stack([ring[:-1], ring[1:]], axis=1), np.array([(head, (*head[:2], floor))])]
    if speaker.facing is not None:
        parts.append(_arrow(head, head + np.append(0.7 * heading(speaker.facing), 0)))
    return np.vstack(parts)


def _points(scene: Scene, cloud: Cloud, origin: np.ndarray) -> Trace:
    """The scan without its top ceiling, which would hide the room."""
    ceilings = [item.center[2] - item.size[2] / 2 for item in scene.objects if item.label == "ceiling"]
    shown = cloud.points[:, 2] < max(ceilings, default=np.inf) - 0.05
    points = cloud.points[shown] - origin
    colors = points[:, 2] if cloud.colors is None else [f"#{bytes(color).hex()}" for color in cloud.colors[shown]]
    return _trace(points, "points", mode="markers", marker={"size": 1.5, "color": colors, "colorscale": "Viridis"})


def _roles(scene: Scene, answer: dict[str, Any]) -> dict[str, list[int]]:
    """The rows that have each role. An object has only the first that fits it."""
    objects, likely = scene.objects, answer["candidates"][:SHOWN_CANDIDATES]
    ids = {
        "answer": answer["object_ids"],
        "destination": (answer.get("destination") or {}).get("object_ids", ()),
        "alternatives": answer.get("alternatives", ()),
        "anchors": [each for relation in answer["relations"] for each in relation["anchor_ids"]],
        "candidates": [each["id"] for each in likely if each["score"] >= 0.05],
        "doubtful": [item.id for item in objects if scene.cloud is not None and 0 <= (item.score or 1) < DOUBTFUL],
        "structure": [item.id for item in objects if item.label in STRUCTURE],
        "objects": [item.id for item in objects],
    }
    role_of = {scene.row(each): role for role in reversed(ids) for each in ids[role]}
    return {role: [row for row in role_of if role_of[row] == role] for role in INKS}


def _camera(centers: np.ndarray, roles: dict[str, list[int]], bounds: np.ndarray, speaker: Viewpoint | None) -> Camera:
    """On the answer, as the speaker sees it or from inside the room. Without an answer, on the whole room."""
    if not roles["answer"]:
        return Camera.on(bounds.mean(axis=0), bounds, USUAL_DIRECTION)
    center = centers[roles["answer"]].mean(axis=0)
    # Of a building's hundred alternatives, a view cannot hold all.
    rows = [row for role in IN_VIEW for row in roles[role][: None if role == "answer" else SHOWN_CANDIDATES]]
    seen = np.array([*centers[rows], *([speaker.position] if speaker else [])])
    direction = unit((center - (speaker.position if speaker else bounds.mean(axis=0)))[:2], USUAL_DIRECTION)
    if speaker and speaker.facing is not None:
        direction = heading(speaker.facing)
    # From a little to one side, so that a thing does not hide what is behind it.
    return Camera.on(center, center + 1.5 * (seen - center), unit(direction + 0.25 * direction[::-1] * (-1, 1)))


def _annotations(camera: Camera, labels: list[tuple[str, np.ndarray, str]], origin: np.ndarray) -> list[dict[str, Any]]:
    """Each role, point and text as a card over the plot, where points never hide it. The first is drawn on top."""
    sizes = [11 if role == "objects" else 14 for role, _, _ in labels]
    shifts = label_shifts(camera, [(point, text, size) for (_, point, text), size in zip(labels, sizes, strict=True)])
    cards = []
    for (role, point, text), size, shift in zip(labels, sizes, shifts, strict=True):
        if shift:
            ink, is_answer = INKS[role][0], role == "answer"
            card = {"ax": shift[0], "ay": shift[1], "arrowcolor": ink, "arrowwidth": 1, "arrowhead": 0}
            card |= {"font": {"color": "white" if is_answer else ink, "size": size}, "borderpad": 1}
            card["bgcolor"] = ink if is_answer else "rgba(255,255,255,0.8)"
            # plotly reads tags in its texts, so users' words are escaped here too.
            cards.append(dict(zip("xyz", point - origin, strict=True), text=escape(text, quote=False), **card))
    return cards[::-1]


def figure(scene: Scene, answer: dict[str, Any] | None = None, speaker: Viewpoint | None = None) -> go.Figure:
    """The room in metres with z up; one that lies far off is brought near the origin.

    Args:
        speaker: in those same axes. By default, where the answer has them.
    """
    speaker = speaker or getattr(answer, "speaker", None)
    answer = answer or {"object_ids": [], "candidates": [], "relations": []}
    objects, roles = scene.objects, _roles(scene, answer)
    scores = {scene.row(each["id"]): each["score"] for each in answer["candidates"]}
    centers, outlines = np.array([item.center for item in objects]), [_outline(item) for item in objects]
    tops = centers + [(0, 0, item.size[2] / 2) for item in objects]
    segments = {role: np.vstack([outlines[row] for row in rows]) for role, rows in roles.items() if rows}
    if speaker:
        segments["speaker"] = _speaker(speaker, float((2 * centers - tops)[:, 2].min()))
    drawn = np.vstack(list(segments.values())).reshape(-1, 3)
    drawn = drawn if scene.cloud is None else np.vstack([drawn, scene.cloud.points])
    bounds = np.array([drawn.min(axis=0) - 0.1, drawn.max(axis=0) + 0.1])
    # WebGL works in single precision, which a far-away origin would use up.
    origin, camera = np.append(centers[:, :2].mean(axis=0).round(-3), 0), _camera(centers, roles, bounds, speaker)

    traces = [] if scene.cloud is None else [_points(scene, scene.cloud, origin)]
    labels = []
    for role in (each for each in INKS if each in segments):
        (ink, width), rows = INKS[role], roles[role]
        group: Trace = {"legendgroup": role, "visible": "legendonly" if role == "doubtful" else True}
        traces.append(_lines(segments[role] - origin, role, ink, width) | group)
        if speaker and role == "speaker":
            labels.append((role, np.array(speaker.position), "you"))
            continue
        is_scored = role in ("answer", "alternatives", "candidates")
        names = {row: objects[row].label or f"id {short_id(objects[row].id)}" for row in rows}
        texts = {row: names[row] + (f" {scores[row]:.2f}" if is_scored and row in scores else "") for row in rows}
        hints = [escape(f"{texts[row]} (id {objects[row].id})", quote=False) for row in rows]
        marks: Trace = {"mode": "markers", "marker": {"size": 2, "color": ink}, "hovertext": hints, "hoverinfo": "text"}
        marks |= {"text": [escape(text, quote=False) for text in texts.values()], "showlegend": False}
        traces.append(_trace(tops[rows] - origin, f"{role} labels", **marks, **group))
        if role not in ("structure", "doubtful"):
            nearest = np.array(rows)[np.linalg.norm(centers[rows] - camera.center, axis=1).argsort()[:MOST_LABELS]]
            labels += [(role, tops[row], texts[row]) for row in nearest]

    links = [
        (scene.row(relation["subject_id"]), scene.row(anchor))
        for relation in answer["relations"]
        for anchor in relation["anchor_ids"]
    ]
    if roles["answer"] and links:
        traces.append(_lines(centers[np.array(links)] - origin, "relations", INKS["anchors"][0], 6, dash="dash"))
    if moves := [_arrow(tops[row], tops[goal]) for row in roles["answer"] for goal in roles["destination"]]:
        traces.append(_lines(np.vstack(moves) - origin, "move", *INKS["destination"]) | {"showlegend": False})
    view = replace(camera, center=camera.center - origin).layout(*bounds - origin)
    layout = {"scene": view | {"annotations": _annotations(camera, labels, origin)}, "margin": dict.fromkeys("lrtb", 0)}
    layout |= {"legend": {"x": 0, "y": 0, "yanchor": "top", "orientation": "h"}, "template": templates["plotly_white"]}
    return go.Figure(traces, layout, _validate=False)  # checking a scan's colours would take a second


def summary(answer: dict[str, Any] | None, explanation: str) -> str:
    """The explanation and the first candidates, as HTML for `SUMMARY_STYLE`. A long id is whole in a tooltip."""
    candidates = answer["candidates"] if answer else []
    rows = "".join(
        f"<tr class={'chosen' if answer and each['id'] in answer['object_ids'] else 'other'}>"
        f'<td title="{escape(str(each["id"]))}">{escape(short_id(each["id"]))}'
        f"<td>{escape(each['label'] or '')}<td>{each['score']:.2f}"
        for each in candidates[:SHOWN_CANDIDATES]
    )
    table = f"<table><tr><th>id<th>label<th>score{rows}</table>" if rows else ""
    return f'<div class="summary"><p>{escape(explanation)}</p>{table}</div>'


def page(scene: Scene, answer: dict[str, Any] | None = None, title: str = "", explanation: str = "") -> str:
    """A whole HTML document, with the plotting library inside it."""
    plot = figure(scene, answer).to_html(
        full_html=False, include_plotlyjs=True, div_id="room", config={"displaylogo": False}
    )
    title = escape(title or scene.scene_id)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}{SUMMARY_STYLE}</style>'
        f"<aside><h1>{title}</h1>{summary(answer, explanation)}</aside><main>{plot}</main></html>"
    )


def notebook_html(scene: Scene, answer: dict[str, Any], title: str, explanation: str) -> str:
    content = escape(page(scene, answer, title, explanation))
    return f'<iframe sandbox="allow-scripts" srcdoc="{content}" style="width:100%;height:520px;border:0"></iframe>'

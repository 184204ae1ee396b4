"""A room and an answer as one web page that needs no network."""

from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from .boxes import corners, heading
from .catalog import STRUCTURE
from .scene import Cloud, Scene, SceneObject

SHOWN_CANDIDATES = 5
MOST_LABELS = 40
DOUBTFUL = 0.25  # a scan's box with a lower score is drawn only on request
INKS = {
    "answer": "#d6336c",
    "alternatives": "#9c36b5",
    "destination": "#2b8a3e",
    "candidates": "#e8930c",
    "anchors": "#1971c2",
    "objects": "#374151",
    "doubtful": "#9ca3af",
    "structure": "#c9ced6",
}
_EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
_STYLE = """
body { margin: 0; font: 15px/1.4 system-ui, sans-serif; color: #1f2937; background: white }
body { display: flex; height: 100vh }
aside { width: 19em; padding: 0 1.2em; overflow: auto; overflow-wrap: anywhere; border-right: 1px solid #e5e7eb }
main { flex: 1; min-width: 0 } h1 { font-size: 1.2em } p { white-space: pre-line }
table { width: 100%; border-collapse: collapse } th, td { text-align: left; padding: .2em .4em .2em 0 }
td:last-child { white-space: nowrap } tr.chosen { color: #d6336c; font-weight: 600 }
"""


def _lines(segments: list[np.ndarray], name: str, ink: str, width: float, dash: str = "solid") -> go.Scatter3d:
    points = np.concatenate([np.vstack([segment, np.full(3, np.nan)]) for segment in segments]).round(3)
    x, y, z = points.T
    return go.Scatter3d(
        x=x, y=y, z=z, mode="lines", name=name, hoverinfo="skip", line={"color": ink, "width": width, "dash": dash}
    )


def _outline(item: SceneObject, origin: np.ndarray) -> list[np.ndarray]:
    """A box's edges, and a tick towards its front."""
    center = np.subtract(item.center, origin)
    box = corners(center, item.size, item.yaw or 0.0)
    front = [] if item.facing is None else [np.array([center, center + np.append(heading(item.facing), 0) * 0.4])]
    return [box[list(edge)] for edge in _EDGES] + front


def _points(scene: Scene, cloud: Cloud, origin: np.ndarray) -> go.Scatter3d:
    """The scan without its top ceiling, which would hide the room."""
    ceilings = [item.center[2] - item.size[2] / 2 for item in scene.objects if item.label == "ceiling"]
    shown = cloud.points[:, 2] < max(ceilings, default=np.inf) - 0.05
    x, y, z = (cloud.points[shown] - origin).astype(np.float32).T
    colors = z if cloud.colors is None else [f"#{bytes(color).hex()}" for color in cloud.colors[shown]]
    marker = {"size": 1.5, "color": colors, "colorscale": "Viridis"}
    return go.Scatter3d(x=x, y=y, z=z, mode="markers", name="points", hoverinfo="skip", marker=marker)


def figure(scene: Scene, answer: dict[str, Any] | None = None) -> go.Figure:
    """The room in metres with z up; one that lies far off is brought near the origin."""
    answer = answer or {"object_ids": [], "candidates": [], "relations": []}
    scores = {scene.row(each["id"]): each["score"] for each in answer["candidates"]}
    chosen = [scene.row(each) for each in answer["object_ids"]]
    links = [
        (scene.row(relation["subject_id"]), scene.row(anchor))
        for relation in answer["relations"]
        for anchor in relation["anchor_ids"]
    ]
    roles = {row: "structure" if item.label in STRUCTURE else "objects" for row, item in enumerate(scene.objects)}
    if scene.cloud is not None:
        roles |= {row: "doubtful" for row, item in enumerate(scene.objects) if 0 <= (item.score or 1) < DOUBTFUL}
    roles |= {row: "candidates" for row in list(scores)[:SHOWN_CANDIDATES] if scores[row] >= 0.01}
    roles |= {anchor: "anchors" for _, anchor in links}
    roles |= {scene.row(each): "alternatives" for each in answer.get("alternatives", ())}
    roles |= {scene.row(each): "destination" for each in (answer.get("destination") or {}).get("object_ids", ())}
    roles |= dict.fromkeys(chosen, "answer")
    # WebGL works in single precision, which a far-away origin would use up.
    origin = np.append(np.mean([item.center[:2] for item in scene.objects], axis=0).round(-3), 0)

    traces = [] if scene.cloud is None else [_points(scene, scene.cloud, origin)]
    labels: list[dict[str, Any]] = []
    for role, ink in reversed(INKS.items()):
        rows = [row for row in roles if roles[row] == role]
        if not rows:
            continue
        items = [scene.objects[row] for row in rows]
        width = {"answer": 8, "alternatives": 6, "destination": 6, "candidates": 4, "anchors": 4}.get(role, 2)
        group = {"legendgroup": role, "visible": "legendonly" if role == "doubtful" else True}
        traces.append(
            _lines([edge for item in items for edge in _outline(item, origin)], role, ink, width).update(group)
        )
        # plotly reads tags in its texts, so users' words are escaped here too.
        names = [escape(item.label or f"id {item.id}", quote=False) for item in items]
        texts = [
            name + (f" {scores[row]:.2f}" if role in ("answer", "alternatives", "candidates") else "")
            for name, row in zip(names, rows, strict=True)
        ]
        tops = np.array([np.add(item.center, (0, 0, item.size[2] / 2)) - origin for item in items])
        hints = [f"{text} (id {escape(str(item.id), quote=False)})" for text, item in zip(texts, items, strict=True)]
        marks = {
            "mode": "markers",
            "marker": {"size": 2, "color": ink},
            "text": texts,
            "hovertext": hints,
            "hoverinfo": "text",
        }
        traces.append(
            go.Scatter3d(dict(zip("xyz", tops.T, strict=True)) | marks | group, name=f"{role} labels", showlegend=False)
        )
        if role in ("structure", "doubtful") or (len(rows) > MOST_LABELS and all(item.score is None for item in items)):
            continue
        # Annotations lie over the plot on a card of their own, so that points never hide them.
        card = {"showarrow": False, "yshift": 8, "bgcolor": "rgba(255,255,255,0.8)", "borderpad": 0}
        card["font"] = {"color": ink, "size": 11 if role == "objects" else 14}
        surest = sorted(range(len(rows)), key=lambda number: -(items[number].score or 0))[:MOST_LABELS]
        labels += [dict(zip("xyz", tops[number], strict=True), text=texts[number], **card) for number in surest]
    if chosen and links:
        ties = [np.array([scene.objects[row].center for row in link]) - origin for link in links]
        traces.append(_lines(ties, "relations", INKS["anchors"], 6, "dash"))
    view: dict[str, Any] = {
        "aspectmode": "data",
        "annotations": labels,
        "camera": {"eye": {"x": 0.9, "y": -1.5, "z": 1.5}},
    }
    view |= {f"{axis}axis": {"showbackground": False} for axis in "xyz"}  # it would hide labels
    layout = {"scene": view, "margin": dict.fromkeys("lrtb", 0), "legend": {"x": 0.01, "y": 0.99}}
    return go.Figure(traces, layout | {"template": "plotly_white"})


def page(scene: Scene, answer: dict[str, Any] | None = None, title: str = "", explanation: str = "") -> str:
    """A whole HTML document, with the plotting library inside it."""
    plot = figure(scene, answer).to_html(
        full_html=False, include_plotlyjs=True, div_id="room", config={"displaylogo": False}
    )
    rows = (
        "".join(
            f"<tr class={'chosen' if each['id'] in answer['object_ids'] else 'other'}><td>{escape(str(each['id']))}"
            f"<td>{escape(each['label'] or '')}<td>{each['score']:.2f}"
            for each in answer["candidates"][:SHOWN_CANDIDATES]
        )
        if answer
        else ""
    )
    table = f"<table><tr><th>id<th>label<th>score{rows}</table>" if rows else ""
    title = escape(title or scene.scene_id)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style>'
        f"<aside><h1>{title}</h1><p>{escape(explanation)}</p>{table}</aside><main>{plot}</main></html>"
    )


def notebook_html(scene: Scene, answer: dict[str, Any], title: str, explanation: str) -> str:
    content = escape(page(scene, answer, title, explanation))
    return f'<iframe sandbox="allow-scripts" srcdoc="{content}" style="width:100%;height:520px;border:0"></iframe>'

"""A room and an answer as one web page that needs no network."""

from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from .boxes import corners, heading
from .layout import STRUCTURE
from .scene import Scene, SceneObject

SHOWN_CANDIDATES = 5
INKS = {
    "answer": "#d6336c",
    "candidates": "#e8930c",
    "anchors": "#1971c2",
    "objects": "#6b7280",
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
    roles |= {row: "candidates" for row in list(scores)[:SHOWN_CANDIDATES] if scores[row] >= 0.01}
    roles |= {anchor: "anchors" for _, anchor in links} | dict.fromkeys(chosen, "answer")
    # WebGL works in single precision, which a far-away origin would use up.
    origin = np.append(np.mean([item.center[:2] for item in scene.objects], axis=0).round(-3), 0)

    traces = []
    if scene.cloud is not None:
        x, y, z = (scene.cloud.points - origin).astype(np.float32).T
        colors = scene.cloud.colors
        marker = {
            "size": 1.5,
            "color": z if colors is None else [f"#{bytes(color).hex()}" for color in colors],
            "colorscale": "Viridis",
        }
        traces.append(go.Scatter3d(x=x, y=y, z=z, mode="markers", name="points", hoverinfo="skip", marker=marker))
    for role, ink in reversed(INKS.items()):
        rows = [row for row in roles if roles[row] == role]
        if not rows:
            continue
        items = [scene.objects[row] for row in rows]
        width = {"answer": 8, "objects": 2, "structure": 2}.get(role, 4)
        traces.append(
            _lines([edge for item in items for edge in _outline(item, origin)], role, ink, width).update(
                legendgroup=role
            )
        )
        # plotly reads tags in its texts, so users' words are escaped here too.
        names = [escape(item.label or f"id {item.id}", quote=False) for item in items]
        texts = [
            name + (f" {scores[row]:.2f}" if role in ("answer", "candidates") else "")
            for name, row in zip(names, rows, strict=True)
        ]
        x, y, z = np.array([np.add(item.center, (0, 0, item.size[2] / 2)) - origin for item in items]).T
        crowded = role == "structure" or (role == "objects" and len(rows) > 40)
        traces.append(
            go.Scatter3d(
                x=x,
                y=y,
                z=z,
                mode="markers" if crowded else "markers+text",
                text=texts,
                name=f"{role} labels",
                legendgroup=role,
                hovertext=[
                    f"{text} (id {escape(str(item.id), quote=False)})" for text, item in zip(texts, items, strict=True)
                ],
                hoverinfo="text",
                showlegend=False,
                marker={"size": 2, "color": ink},
                textfont={"color": ink, "size": 11 if role == "objects" else 15},
            )
        )
    if chosen and links:
        ties = [np.array([scene.objects[row].center for row in link]) - origin for link in links]
        traces.append(_lines(ties, "relations", INKS["anchors"], 6, "dash"))
    view: dict[str, Any] = {"aspectmode": "data", "camera": {"eye": {"x": 0.9, "y": -1.5, "z": 1.5}}}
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

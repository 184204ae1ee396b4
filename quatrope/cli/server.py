"""`quatrope serve`: `POST /ground` and `POST /ask` as JSON, and the page, in one process."""

import hashlib
import ipaddress
import json
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import gradio as gr
import uvicorn
from cachetools import LRUCache, cached
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from gradio_client.utils import is_file_obj, is_http_url_like, traverse
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError
from pydantic_core import to_json
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ..reading import to_scene
from ..scenes import Scene
from ..scenes.canonical import MOST_KEPT
from ..utils.errors import InputError
from .page import MAX_UPLOAD_MB, STYLE, build_page

MAX_JSON_MB = 20
LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"]
# Gradio's other routes serve uploaded files to whoever has their path, and fetch addresses.
PAGE_ROUTES = ("upload", "upload_progress", "queue", "heartbeat", "cancel", "app_id", "info", "startup-events")


class Asked(BaseModel):
    """A request's body. The pipeline checks what is inside each field."""

    model_config = ConfigDict(extra="forbid", strict=True)

    text: str
    scene: Any = None
    viewpoint: dict[str, Any] | None = None
    verify: bool = True


class Described(Asked):
    previous: dict[str, Any] | None = None
    top_k: PositiveInt | None = None


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")


class SizeLimit:
    """Refuses a body by its stated length, before any of it is read. The server reads no more than is stated."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, headers = self.app, dict(scope.get("headers", ()))
        limit = MAX_UPLOAD_MB if scope.get("path") == "/gradio_api/upload" else MAX_JSON_MB
        if b"transfer-encoding" in headers:
            app = _json({"error": "the request must have a Content-Length"}, 411)
        elif int(headers.get(b"content-length", 0)) > limit * 10**6:
            app = _json({"error": f"the request is larger than the limit of {limit} MB"}, 413)
        await app(scope, receive, send)


async def _only_the_page(request: Request) -> None:
    """Gradio would download any file that a request gives by its address."""

    def refuse_address(file: dict[str, Any]) -> None:
        if is_http_url_like(file["path"]):
            raise HTTPException(400, "a file must be uploaded, not named by its address")

    _, api, route, *_ = (request.scope["path"] + "//").split("/")
    if api == "gradio_api" and route not in PAGE_ROUTES:
        raise HTTPException(404)
    if route == "queue" and request.method == "POST":
        traverse(await request.json(), refuse_address, is_file_obj)


@cached(
    LRUCache(MOST_KEPT, lambda scene: len(scene.objects)), key=lambda value: hashlib.sha256(to_json(value)).digest()
)
def _scene_of(value: Any) -> Scene:
    """A robot sends the same room again and again, and reading it takes a third of the time of an answer."""
    return to_scene(value)


def _answer(pipe: Any, own_scene: Scene | None, form: type[Asked], body: bytes) -> Response:
    try:
        options = dict(form.model_validate_json(body))
        scene = options.pop("scene")
        if scene is None and own_scene is None:
            raise InputError("the request has no scene, and the server was started without one")
        if not isinstance(scene, dict | list | None):
            raise InputError("scene must be the scene's content as JSON; the server opens no paths")
        asked = {"scene": own_scene if scene is None else _scene_of(scene), "text": options.pop("text")}
        if form is Described:
            return _json(pipe(asked, **options))
        reply = pipe(asked, reply=True, **options)
        return _json({"reply": reply, "object_ids": reply.object_ids})
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, each['loc'])) or 'the body'}: {each['msg']}" for each in error.errors()[:3])
        return _json({"error": "; ".join(causes)}, 400)
    except InputError as error:
        return _json({"error": str(error)}, 400)


def build_app(pipe: Any, scene: Scene | None, hosts: list[str] | None) -> FastAPI:
    """`scene` serves the requests that have none. `hosts` are the names that the server may be called by; else any."""
    # The event loop's thread answers, in turn. Tokenizers are not thread-safe, and torch, which already spreads a query
    # over the cores, is a third slower on any thread but the one that loaded the model.
    app = FastAPI(openapi_url=None)

    def route(form: type[Asked]) -> Callable[[Request], Any]:
        async def respond(request: Request) -> Response:
            if request.method != "POST":
                return _json({"error": "send a POST, with a JSON body"}, 405, {"Allow": "POST"})
            return _answer(pipe, scene, form, await request.body())

        return respond

    for path, form in (("/ground", Described), ("/ask", Asked)):
        app.add_route(path, route(form), ["POST", "GET", "PUT", "PATCH", "DELETE"])
    app.add_middleware(SizeLimit)
    app.add_middleware(
        TrustedHostMiddleware, allowed_hosts=hosts
    )  # or any web page could reach it by a name of its own
    return gr.mount_gradio_app(
        app,
        build_page(pipe, scene),
        "/",
        app_kwargs={"dependencies": [Depends(_only_the_page)]},
        max_file_size=MAX_UPLOAD_MB * 10**6,
        css=STYLE,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )


def listen(host: str, port: int) -> socket.socket:
    """A port that is taken fails here, before the model loads."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port} ({error}); pass another --port or --host") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms for an ACK
    return listener


def serve(pipe: Any, scene: Scene | None, listener: socket.socket) -> None:
    """Until interrupted. Uploads lie in a private folder, which is then deleted."""
    address, port = listener.getsockname()[:2]
    name = f"[{address}]" if ":" in address else address
    with tempfile.TemporaryDirectory(prefix="quatrope-") as uploads:
        os.environ["GRADIO_TEMP_DIR"] = uploads
        app = build_app(pipe, scene, [name, *LOOPBACK_NAMES] if ipaddress.ip_address(address).is_loopback else None)
        print(f"Serving on http://{name}:{port}", flush=True)
        # uvicorn passes a signal on once it has stopped, and this one would end the process before the clean-up.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])

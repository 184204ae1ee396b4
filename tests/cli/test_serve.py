"""A real server in its own process, a real client and a real browser."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import quatrope
from quatrope.cli.page import read_upload

HOSTILE = '<img src="x" onerror="document.title=1">${document.title=2}{{value}}&amp;'
TEXTS = ["the chair by the window", "the red chair", "the lamp", "put the plant on the desk", "the elephant"]
PLOT = "document.querySelector('#room .js-plotly-plot')"


@pytest.fixture(scope="module")
def address(examples):
    command = [Path(sys.executable).with_name("quatrope"), "serve", examples / "room.json", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}) as run:
        yield run.stdout.readline().split()[-1]
        run.terminate()


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture
def visit(browser, address):
    """Opens the page as a new person. Afterwards, no console error and no request to another host may have occurred."""
    faults, pages = [], []

    def open_page():
        pages.append(page := browser.new_context().new_page())
        page.set_default_timeout(200_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda each: each.url.startswith((address, "blob:", "data:")) or faults.append(each.url))
        page.goto(address)
        page.wait_for_selector("#said :text('study: 19 objects')")
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert faults == []


def say(page, text):
    page.get_by_label("Describe an object").fill(text)
    page.keyboard.press("Enter")
    page.wait_for_function("text => document.querySelector('#said b')?.textContent == text", arg=text)
    return page.inner_text("#said")


def drawn_answer(page, box):
    """Waits until the answer's outline surrounds the place `box`."""
    page.wait_for_function(
        f"""([x, y]) => {{
            const trace = {PLOT}?._fullData?.find(each => each.name == "answer");
            const holds = (all, at) => all.some(each => each < at) && all.some(each => each > at);
            return trace && holds(trace.x, x) && holds(trace.y, y);
        }}""",
        arg=box["center"][:2],
    )


def test_it_listens_on_loopback_and_answers_as_the_pipeline_does(address, client, pipe, room):
    assert address.startswith("http://127.0.0.1:")
    viewpoint = {"position": [2.5, 3.9, 1.6], "facing": -1.57}
    first = client.post("/ground", json={"text": "the chair left of the desk", "viewpoint": viewpoint}).json()
    assert first["object_ids"] == pipe(room, "the chair left of the desk", viewpoint=viewpoint)["object_ids"]
    other = client.post("/ground", json={"text": "the other one", "previous": first, "top_k": 2}).json()
    assert (
        other["object_ids"] != first["object_ids"] and [each["label"] for each in other["candidates"]] == ["chair"] * 2
    )
    assert client.post("/ask", json={"text": "how many chairs are there?"}).json()["reply"] == "3"


def test_clients_at_once_get_the_answers_to_their_own_scenes(client, room):
    scenes = [{"objects": [each | {"id": f"{own} {each['id']}"} for each in room["objects"]]} for own in range(8)]
    bodies = [{"scene": scene, "text": text} for text in TEXTS for scene in scenes]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda body: client.post("/ground", json=body).json(), bodies))
    assert together == [client.post("/ground", json=body).json() for body in bodies]
    assert [each["object_ids"] for each in together[:8]] == [[f"{own} chair-2"] for own in range(8)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b"\xff\xfe", "Invalid JSON"),
        (b"[" * 10_000, "Invalid JSON"),
        (b"[]", "object"),
        ({}, "text: Field required"),
        ({"text": 3}, "text"),
        ({"text": " ?"}, "empty"),
        ({"text": "chair " * 200}, "limit is 1,000"),
        ({"text": "the sofa", "viewpiont": {}}, "viewpiont"),
        ({"text": "the sofa", "viewpoint": {"position": [1]}}, "position"),
        ({"text": "the sofa", "previous": {"object_ids": 3}}, "previous"),
        ({"text": "the sofa", "previous": {"object_ids": ["sofa"], "alternatives": 3}}, "previous"),
        ({"text": "the sofa", "top_k": 0}, "top_k"),
        ({"text": "the sofa", "scene": "examples/room.json"}, "opens no paths"),
        ({"text": "the sofa", "scene": ["examples/room.json"]}, "object"),
        ({"text": "the sofa", "scene": {"objects": []}}, "no objects"),
        ({"text": "the sofa", "scene": {"objects": [{"id": 1, "center": [0, 0], "size": [1, 1, 1]}]}}, "center"),
    ],
)
def test_a_bad_request_gets_its_cause(client, body, cause):
    response = client.post("/ground", content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == 400 and cause in response.json()["error"]


@pytest.mark.parametrize(("path", "limit"), [("/ground", 20), ("/gradio_api/upload", 200)])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(client, path, limit):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {limit}000001\r\n\r\n".encode())
        assert connection.makefile().readline().split()[1] == "413"
    assert client.post(path, content=iter([b"{}"])).status_code == 411


def test_the_server_gives_out_no_file_and_fetches_none(client, address):
    (path,) = client.post("/gradio_api/upload", files={"files": ("home.json", b"{}")}).json()
    assert client.get(f"/gradio_api/file={path}").status_code == 404
    named = {"path": f"{address}/config", "meta": {"_type": "gradio.FileData"}}
    assert client.post("/gradio_api/queue/join", json={"data": [None, named], "fn_index": 0}).status_code == 400
    assert client.post("/ground", json={"text": "the sofa"}, headers={"Host": "rebound.invalid"}).status_code == 400


def test_an_upload_cannot_name_a_file_of_the_server(tmp_path):
    (tmp_path / "own.mtl").write_text("newmtl own")
    (tmp_path / "room.obj").write_text(f"mtllib {tmp_path / 'own.mtl'}\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3")
    with pytest.raises(quatrope.InputError, match=r"^room\.obj: it needs other files"):
        read_upload(tmp_path / "room.obj")


def test_a_port_that_is_taken_is_refused_before_the_model_loads(client, cli):
    status, _, errors = cli("serve", "--port", client.base_url.port, "--model", "missing")
    assert status == 1 and "cannot listen" in errors


def test_a_person_uploads_a_scan_asks_and_follows_up(visit, examples, pipe):
    page = visit()
    page.set_input_files("input[type=file]", examples / "scan.ply")
    page.wait_for_selector("#said :text('scan: ')")
    scene = quatrope.read_scene(examples / "scan.ply")
    first = pipe(scene, "the chair by the window")
    assert f"(id {first['object_ids'][0]})" in say(page, "the chair by the window")
    drawn_answer(page, first["candidates"][0])
    other = pipe(scene, "no, the other one", previous=first)
    assert other["object_ids"] != first["object_ids"] and f"(id {other['object_ids'][0]})" in say(
        page, "no, the other one"
    )
    drawn_answer(page, other["candidates"][0])
    page.get_by_label("Place the speaker").check()
    page.wait_for_function(f"{PLOT}.data.some(each => each.name == 'speaker')")


def test_two_people_keep_their_own_scenes_and_text_stays_text(visit, room, tmp_path):
    room["objects"][17]["label"], room["scene_id"] = HOSTILE, "mine"
    (tmp_path / "room.json").write_text(json.dumps(room | {"objects": room["objects"][:11] + room["objects"][17:]}))
    (tmp_path / "bad.csv").write_text(f"label,x,y,z,dx,dy,dz\ndesk,{HOSTILE},0,0,1,1,1")
    mine, theirs = visit(), visit()
    mine.set_input_files("input[type=file]", tmp_path / "room.json")
    mine.wait_for_selector("#said :text('mine: 13 objects')")
    assert "(id chair-1)" in say(mine, f"the chair. {HOSTILE}")
    assert "earlier answer" in say(theirs, "the other one")
    say(mine, "How many chairs are there?"), say(theirs, "How many chairs are there?")
    assert (mine.inner_text(".reply"), theirs.inner_text(".reply")) == ("1", "3")
    theirs.set_input_files("input[type=file]", tmp_path / "bad.csv")
    assert theirs.inner_text(".fault").startswith("bad.csv")
    assert mine.title() == theirs.title() == "quatrope"

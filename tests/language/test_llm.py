"""The LLM parser, against a scripted server on loopback."""

import json
import time
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler

import pytest

from quatrope import InputError, LLMParser
from quatrope.language.tree import Entity, Relation

PLAIN = '{"target": {"name": "Chairs", "relations": [{"type": "on", "anchors": [{"name": "rug"}]}]}}'
GOOD = f"```json\n{PLAIN}\n```"
DRAFT = '{"target": {"name": "rug"}}'
CHAIR = Entity("chair", relations=[Relation("on", [Entity("rug")])])


@pytest.fixture
def endpoint(serve, monkeypatch):
    """An address, the script of replies, and the requests that came.

    A reply is a message's content, a status, a status with a body and headers, or None to hang up.
    """
    monkeypatch.delenv("QUATROPE_LLM_API_KEY", raising=False)
    script, requests = [], []

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(
                (self.headers.get("Authorization"), json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            reply = script.pop(0)
            if reply is None:
                return
            if isinstance(reply, str | list):
                reply = 200, {"choices": [{"message": {"content": reply}}]}, {}
            status, body, headers = (reply, "", {}) if isinstance(reply, int) else reply
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    return serve(Chat), script, requests


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each sleep, which is skipped."""
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


def test_the_llm_parser_retries_validates_and_remembers(endpoint, tmp_path, monkeypatch):
    url, script, requests = endpoint
    monkeypatch.setenv("OPENAI_API_KEY", "not for this endpoint")
    script += [503, GOOD.replace('"on"', '"atop"'), GOOD]
    for _ in range(2):
        assert LLMParser(url, "tiny", tmp_path / "cache", pause=0)("the chair on the rug").target == CHAIR
    assert [key for key, _ in requests] == [None] * 3 and "'atop'" in requests[2][1]["messages"][-1]["content"]


def test_the_llm_parser_keeps_a_denial_with_its_words(endpoint):
    url, script, _ = endpoint
    script.append('{"target": {"name": "chair", "attributes": ["Tall soft", "Not dark red"]}}')
    assert LLMParser(url, "tiny")("the chair").target.attributes == ["tall", "soft", "not dark", "not red"]


def test_its_retries_are_bounded(endpoint, monkeypatch):
    url, script, requests = endpoint
    monkeypatch.setenv("QUATROPE_LLM_API_KEY", "secret")
    parser = LLMParser(url, "tiny", pause=0)
    script += ["no", "{}", "[", 500, 500, 500, 401]
    assert parser("the chair").target is None
    for status in (500, 401):
        with pytest.raises(InputError, match=f"answered {status}"):
            parser("the chair")
    assert [key for key, _ in requests] == ["Bearer secret"] * 7


def test_a_stopped_build_leaves_no_folder_and_resumes_from_the_cache(endpoint, cli, examples, tmp_path):
    url, script, requests = endpoint
    reply = GOOD.replace('"on"', '"closest"').replace("rug", "window")
    build = (
        "dataset",
        "span",
        "--source",
        examples / "queries.jsonl",
        "--scenes",
        examples / "room.json",
        "--out",
        tmp_path / "span",
    )
    script += [reply] * 4 + [400] + [reply] * 2
    assert cli(*build, "--llm-url", url, "--llm-model", "tiny")[0] == 1 and not (tmp_path / "span").exists()
    assert cli(*build, "--llm-url", url, "--llm-model", "tiny")[0] == 0 and len(requests) == 7


@pytest.mark.parametrize(
    "content",
    [
        f"<think>Perhaps {DRAFT}, or {{ something else.</think>\n{PLAIN}",
        f"<think>```json\n{DRAFT}\n```</think>{GOOD}",
        f"The template opened this thought. {DRAFT}</think>{PLAIN}",
        f"{PLAIN}<think>Or was it {DRAFT}",
        f"In the form {{target}}:\n{GOOD}\nI left out {{view}}.",
        f"```json\n{PLAIN}",
        [{"type": "text", "text": PLAIN[:20]}, {"type": "text", "text": PLAIN[20:]}],
        [{"type": "thinking", "thinking": DRAFT}, {"type": "reasoning", "text": DRAFT}, {"type": "text", "text": GOOD}],
    ],
)
def test_the_answer_is_found_among_reasoning_fences_and_parts(endpoint, tmp_path, content):
    url, script, requests = endpoint
    script.append(content)
    parser = LLMParser(url, "tiny", tmp_path / "cache")
    assert parser("the chair").target == parser("the chair").target == CHAIR and len(requests) == 1


@pytest.mark.parametrize(
    "reply", [f"<think>Perhaps {DRAFT}", (200, {"choices": [{"message": {"reasoning_content": DRAFT}}]}, {})]
)
def test_a_draft_in_unfinished_reasoning_is_not_the_answer(endpoint, reply):
    url, script, requests = endpoint
    script += [reply, GOOD]
    assert LLMParser(url, "tiny")("the chair").target == CHAIR
    assert all(turn["content"] and DRAFT not in turn["content"] for turn in requests[1][1]["messages"])


def test_a_refused_temperature_is_left_out_from_then_on_and_costs_no_attempt(endpoint):
    url, script, requests = endpoint
    script += [(400, {"error": {"message": "Unsupported value.", "param": "temperature"}}, {}), GOOD, GOOD]
    parser = LLMParser(url, "tiny", attempts=1)
    assert parser("the chair").target == parser("that chair").target == CHAIR
    assert [body.get("temperature") for _, body in requests] == [0, None, None]


def test_a_refusal_that_only_quotes_the_temperature_keeps_it(endpoint):
    url, script, requests = endpoint
    script += [(422, {"detail": [{"msg": "too long", "input": {"temperature": 0}}]}, {}), 422, GOOD]
    parser = LLMParser(url, "tiny")
    with pytest.raises(InputError, match="answered 422"):
        parser("the chair")
    assert parser("the chair").target == CHAIR and requests[2][1]["temperature"] == 0


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("0", 0),
        ("86400", 120),
        (timedelta(seconds=60), pytest.approx(60, abs=10)),
        (timedelta(seconds=-60), 0),
        ("Fri Jan  1 00:00:00 2100", 120),
        ("soon", 3),
        ("nan", 3),
        ("-5", 3),
    ],
)
def test_retry_after_is_obeyed_up_to_a_cap(endpoint, waits, header, seconds):
    url, script, _ = endpoint
    if isinstance(header, timedelta):
        header = format_datetime(datetime.now(UTC) + header, usegmt=True)
    script += [(429, "", {"Retry-After": header}), GOOD]
    assert LLMParser(url, "tiny", pause=3)("the chair").target == CHAIR and waits == [seconds]


def test_without_retry_after_the_pause_doubles(endpoint, waits):
    url, script, _ = endpoint
    script += [503, None, None]
    with pytest.raises(InputError, match="could not be reached"):
        LLMParser(url, "tiny", pause=3)("the chair")
    assert waits == [3, 6]


@pytest.mark.parametrize(
    ("status", "body", "ending"),
    [
        (404, {"error": {"message": "No model is called tiny."}}, "answered 404: No model is called tiny."),
        (404, {"error": "pull it first"}, "answered 404: pull it first"),
        (400, {"object": "error", "message": "context too long"}, "answered 400: context too long"),
        (502, "Bad\n\x1bgateway", "answered 502: Bad gateway"),
        (200, {"error": {"message": "out of credit"}}, "endpoint does: out of credit"),
        (401, {"error": {"message": "sk-hush is wrong"}}, "401: [API key] is wrong; set QUATROPE_LLM_API_KEY"),
        (400, {"detail": [{"header": "Bearer sk-hush"}]}, '[{"header": "Bearer [API key]"}]'),
        (400, "x" * 495 + "sk-hush" + "x" * 5000, "x[API "),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_has_the_servers_words_and_never_the_key(endpoint, monkeypatch, status, body, ending):
    url, script, _ = endpoint
    monkeypatch.setenv("QUATROPE_LLM_API_KEY", "sk-hush\n")
    script.append((status, body, {}))
    with pytest.raises(InputError) as caught:
        LLMParser(url, "tiny", attempts=1)("the chair")
    assert str(caught.value).endswith(ending) and "sk-h" not in "".join(traceback.format_exception(caught.value))


def test_a_key_that_cannot_be_a_header_is_not_sent(endpoint, monkeypatch):
    url, _, requests = endpoint
    monkeypatch.setenv("QUATROPE_LLM_API_KEY", "sk-hush\u2026")
    with pytest.raises(InputError, match="QUATROPE_LLM_API_KEY holds a character"):
        LLMParser(url, "tiny")("the chair")
    assert not requests

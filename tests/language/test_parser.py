import json
from http.server import BaseHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quatrope import InputError, LLMParser, parse
from quatrope.relations import RELATIONS


def outline(entity):
    relations = [
        f"[{'not ' * each.negated}{each.type}{each.rank if each.rank > 1 else ''}"
        f"{''.join(' ' + outline(anchor) for anchor in each.anchors)}]"
        for each in entity.relations
    ]
    return " ".join([*entity.attributes, entity.name + "*" * entity.plural, *relations])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The red office chair left of the desk.", "red office chair [left_of desk]"),
        ("the lamp on the table by the door", "lamp [on table [proximity door]]"),
        ("the plant between the sofa and the window", "plant [between sofa window]"),
        ("the second stool from the right", "stool [rightmost2]"),
        ("the largest box that is not on the shelf", "box [largest] [not on shelf]"),
        ("the black chair, not the red one", "black not red chair"),
        ("the chair that isn't red or blue", "not red not blue chair"),
        ("the non-red chair", "not red chair"),
        ("the chair that is not near the red sofa", "chair [not proximity red sofa]"),
        ("something blue", "blue something"),
        ("the desk with a printer on it", "desk [supporting printer]"),
        ("Find the piano. Pick the vase above it.", "vase [above piano]"),
        ("all the chairs by the window", "chair* [proximity window]"),
        ("the gizmo under the bed", "gizmo [under bed]"),
        ("THE OBJECT IS BEHIND THE COUCH", "object [behind couch]"),
    ],
)
def test_sentences(text, expected):
    assert outline(parse(text).target) == expected


def test_a_stated_viewpoint():
    parsed = parse("With your back to the door, the bed on the left")
    assert (parsed.view.type, outline(parsed.view.anchors[0]), outline(parsed.target)) == (
        "view_back_to",
        "door",
        "bed [leftmost]",
    )


WORDS = "the chair chairs desk it one not left of on with between and facing second , . near big 2 \u6905\u5b50".split()


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=5), max_size=40))
def test_any_words_give_a_finite_tree(words):
    parsed = parse(" ".join(["x", *words]))
    json.dumps(parsed.to_dict())
    relations = [each for entity in (parsed.target.walk() if parsed.target else ()) for each in entity.relations]
    assert all(each.anchors or not RELATIONS[each.type].needs_anchor for each in relations)


GOOD = '```json\n{"target": {"name": "Chairs", "relations": [{"type": "on", "anchors": [{"name": "rug"}]}]}}\n```'


@pytest.fixture
def endpoint(serve):
    """An address, the script of replies (a status, or a message's text), and the requests that came."""
    script, requests = [], []

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(
                (self.headers.get("Authorization"), json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            reply = script.pop(0)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    return serve(Chat), script, requests


def test_the_llm_parser_retries_validates_and_remembers(endpoint, tmp_path, monkeypatch):
    url, script, requests = endpoint
    monkeypatch.setenv("OPENAI_API_KEY", "not for this endpoint")
    script += [503, GOOD.replace('"on"', '"atop"'), GOOD]
    for _ in range(2):
        assert (
            outline(LLMParser(url, "tiny", tmp_path / "cache", pause=0)("the chair on the rug").target)
            == "chair [on rug]"
        )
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

"""Pushing and loading, against a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from huggingface_hub import hf_hub_download

from quatrope.language.encoder import TextEncoderConfig
from quatrope.language.parser import default_parser


@pytest.fixture
def hub(serve, tmp_path):
    """The repositories by name, the requests made, and the environment that points a process at them."""
    repos, requests = {}, []

    def commit_of(repo):
        return repo.get("commit") or hashlib.sha1(b"".join(repo["files"].values())).hexdigest()

    def entry(path, content):
        return {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}

    class Hub(BaseHTTPRequestHandler):
        def reply(self, body, status=200, **headers):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content_Length": len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def do_GET(self):
            path = unquote(urlparse(self.path).path)
            requests.append(path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if path == "/api/validate-yaml":
                return self.reply({})
            if path == "/api/repos/create":
                asked = json.loads(body)
                name = f"{asked['organization']}/{asked['name']}"
                repos.setdefault(
                    name, {"files": {}, "private": asked.get("private", asked.get("visibility") == "private")}
                )
                return self.reply({"url": f"{url}/{'datasets/' * (asked.get('type') == 'dataset')}{name}"})
            found = re.fullmatch(
                r"(?:/api)?(?:/models|/datasets)?/((?:lab|sentence-transformers)/[^/]+)(?:/([^/]+)/[^/]+/?(.*))?", path
            )
            if not found or found[1] not in repos:
                return self.reply({}, 404, X_Error_Code="RepoNotFound")
            repo, action, rest = repos[found[1]], found[2], found[3]
            files, commit = repo["files"], commit_of(repo)
            if action == "preupload":
                return self.reply(
                    {
                        "files": [
                            {"path": each["path"], "uploadMode": "regular", "shouldIgnore": False}
                            for each in json.loads(body)["files"]
                        ]
                    }
                )
            if action == "commit":
                lines = list(map(json.loads, body.splitlines()))
                for line in lines:
                    if line["key"] == "deletedFile":
                        del files[line["value"]["path"]]
                added = [line["value"] for line in lines if line["key"] == "file"]
                files |= {each["path"]: base64.b64decode(each["content"]) for each in added}
                return self.reply(
                    {"commitUrl": f"{url}/{found[1]}/commit/{commit_of(repo)}", "commitOid": commit_of(repo)}
                )
            if action == "resolve" and rest in files:
                return self.reply(files[rest], ETag=entry(rest, files[rest])["oid"], X_Repo_Commit=commit)
            if action in ("tree", "paths-info") and any(name.startswith(rest) for name in files):
                return self.reply([entry(name, content) for name, content in files.items() if name.startswith(rest)])
            if action in (None, "revision"):
                return self.reply(
                    {
                        "id": found[1],
                        "sha": commit,
                        "private": repo["private"],
                        "siblings": [{"rfilename": name} for name in files],
                    }
                )
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

        do_HEAD = do_POST = do_GET

    url = serve(Hub)
    encoder = TextEncoderConfig()
    default_parser()("the chair")
    cached = Path(hf_hub_download(encoder.encoder_name, "config.json", revision=encoder.encoder_revision)).parent
    files = {path.name: path.read_bytes() for path in cached.iterdir() if path.is_file()}
    repos[encoder.encoder_name] = {"files": files, "private": False, "commit": encoder.encoder_revision}
    environment = {
        "HF_ENDPOINT": url,
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_CACHE": str(tmp_path / "home" / "hub"),
    }
    return repos, requests, environment | {"HF_TOKEN": "hf_stand_in", "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}


PUSH_THEN_LOAD = """
import json, torch, transformers, quatrope
model = quatrope.QuatRoPEForGrounding.from_backbone("lab/backbone").add_lora(r=2)
model.push_to_hub("lab/selector", max_shard_size="100KB")
for parameter in model.parameters():
    parameter.data += 0.05 * torch.randn_like(parameter) * parameter.requires_grad
model.push_to_hub("lab/selector")
verifier = quatrope.GVerifierModel.from_pretrained(quatrope.BUNDLED / "verifier", alpha=0.25)
quatrope.pipeline(model, verifier=verifier).push_to_hub("lab/both", private=True)
assert quatrope.pipeline("lab/both").verifier.config.alpha == 0.25
inputs = {"scene": "examples/room.json", "text": "the chair closest to the window"}
answer = quatrope.pipeline(model)(**inputs)
assert transformers.pipeline("3d-visual-grounding", model="lab/selector")(**inputs) == answer
assert quatrope.pipeline("lab/selector")(**inputs) == answer
print(json.dumps(answer))
"""


def test_a_pushed_model_loads_by_its_id_and_then_offline(hub, backbone, program):
    repos, requests, environment = hub
    repos["lab/backbone"] = {"files": {path.name: path.read_bytes() for path in backbone.iterdir()}, "private": False}
    online = json.loads(program("python", "-c", PUSH_THEN_LOAD, **environment))
    files = repos["lab/selector"]["files"]
    assert [name for name in files if name.startswith("model")] == ["model.safetensors"]
    assert b"base_model: lab/backbone" in files["README.md"] and b"embed_tokens" not in files["model.safetensors"]
    assert re.fullmatch("[0-9a-f]{40}", json.loads(files["config.json"])["backbone_revision"])
    assert repos["lab/both"]["private"] and not repos["lab/selector"]["private"]

    requests.clear()
    arguments = ("ground", "examples/room.json", "the chair closest to the window", "--model", "lab/selector", "--json")
    assert json.loads(program("quatrope", *arguments, **environment | {"HF_HUB_OFFLINE": "1"})) == online
    assert not requests


PUSH_DATASETS = """
import sys, quatrope
from quatrope.cli import main
out = sys.argv[1]
span = ["dataset", "span", "--source", "examples/queries.jsonl", "--scenes", "examples/room.json"]
span += ["--overwrite", "--out", out + "/span"]
assert main(["dataset", "rooms", "--rooms", "3", "--out", out + "/rooms", "--push-to-hub", "lab/rooms"]) == 0
assert main([*span, "--push-to-hub", "lab/span"]) == 0
assert main([*span, "--push-to-hub", "lab/rooms"]) == 1
assert list(quatrope.read_queries("lab/rooms")) == list(quatrope.read_queries(out + "/rooms"))
"""


def test_derived_data_is_pushed_privately_and_never_into_a_public_repository(hub, program, tmp_path):
    repos, _, environment = hub
    program("python", "-c", PUSH_DATASETS, tmp_path, **environment)
    assert repos["lab/span"]["private"] and not repos["lab/rooms"]["private"]
    assert b"3D-SpAn" not in repos["lab/rooms"]["files"]["README.md"]

"""What each subcommand does."""

import gc
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..answers import explain, with_id
from ..hub_datasets.sources import Joiner, placed_queries
from ..reading import read_scene, read_scenes
from ..scenes import Query, Scene, Viewpoint
from ..scenes.queries import check_text
from ..utils.errors import InputError
from ..utils.files import json_records
from ..utils.writing import atomic_file
from .reading import reading_options, report_frame


def _pipeline(options: Namespace) -> Any:
    """Collecting garbage among torch's million lasting objects would slow the start, and later hold up an answer."""
    gc.disable()
    try:
        from ..pipelines import pipeline

        return pipeline(options.model, device=options.device)
    finally:
        gc.freeze()
        gc.enable()


def _keep_inputs(out: str | None, *inputs: str) -> None:
    if out and Path(out).exists() and any(Path(each).exists() and Path(out).samefile(each) for each in inputs):
        raise InputError(f"{out} is also an input; name another file to write")


def _write_page(path: str, scene: Scene, answer: Any = None) -> None:
    from ..scenes.picture import page, short_id

    with atomic_file(path) as file:
        file.write(page(scene, answer, answer.text, explain(scene, answer, short_id)) if answer else page(scene))


def _one_input(options: Namespace) -> dict[str, Any]:
    text, viewpoint = check_text(options.text), Viewpoint.of(options.viewpoint)
    return {
        "scene": read_scene(options.scene, options.scene_id, **reading_options(options)),
        "text": text,
        "viewpoint": viewpoint,
    }


def ground(options: Namespace) -> None:
    _keep_inputs(options.html, options.scene, *filter(None, [options.previous]))
    inputs = _one_input(options)
    previous = options.previous and next(json_records(options.previous))[1]
    answer = _pipeline(options)(**inputs, previous=previous, verify=options.verify)
    if options.html:
        _write_page(options.html, inputs["scene"], answer)
    print(json.dumps(answer) if options.json else explain(inputs["scene"], answer))


def ask(options: Namespace) -> None:
    inputs = _one_input(options)
    reply = _pipeline(options).ask(**inputs, verify=options.verify)
    print(reply)
    if reply.object_ids:  # apart from the reply, which a script may read
        print(f"From: {', '.join(with_id(inputs['scene'], each) for each in reply.object_ids)}.", file=sys.stderr)


def serve(options: Namespace) -> None:
    own_scene = options.scene and read_scene(options.scene, options.scene_id, **reading_options(options))
    if not find_spec("gradio"):
        raise InputError('serving needs Gradio: in a clone, run pip install ".[serve]"')
    from . import server

    with server.listen(options.host, options.port) as listener:
        server.serve(_pipeline(options), own_scene, listener)


def scene(options: Namespace) -> None:
    _keep_inputs(options.html, options.scene)
    scenes = (
        [read_scene(options.scene, options.scene_id, **reading_options(options))]
        if options.scene_id or options.html
        else read_scenes(options.scene, **reading_options(options)).values()
    )
    for each in scenes:
        if options.html:
            _write_page(options.html, each)
        report_frame(each, options)
        print(json.dumps(each.to_dict()))


def _checked_rows(
    options: Namespace, scenes: Mapping[str, Scene], check: Callable[[str, Query], None], check_objects: bool
) -> tuple[Callable[[], Iterator[tuple[Scene, Query]]], int, Mapping[str, int]]:
    """Read the queries through once, so that a bad last row fails before the model loads. They are not kept."""
    source = Path(options.queries)
    # A pipe can be read only once.
    held = list(placed_queries(source)) if source.exists() and not source.is_file() and not source.is_dir() else None

    def rows(join: Joiner | None = None) -> Iterator[tuple[Scene, Query]]:
        for place, query in held or placed_queries(options.queries, options.split):
            check(place, query)
            yield from (join or Joiner(scenes, True, check_objects))([(place, query)])

    join = Joiner(scenes, options.skip_missing, check_objects)
    count = sum(1 for _ in rows(join))
    if join.skipped:
        print(f"quatrope: {join.report()}", file=sys.stderr)
    if not count:
        raise InputError(f"{options.queries}: no row is left")
    return rows, count, join.skipped


def predict(options: Namespace) -> None:
    _keep_inputs(options.out, options.queries, *options.scenes)
    scenes = read_scenes(options.scenes, **reading_options(options))
    rows, count, _ = _checked_rows(options, scenes, lambda place, query: None, check_objects=False)
    from ..metrics.evaluation import as_input, progress
    from .workers import in_parts

    def lines(part: list[tuple[Scene, Query]]) -> list[str]:
        answers = pipe([as_input(*row) for row in part], verify=options.verify, top_k=options.top_k)
        return [
            json.dumps({"scene_id": query.scene_id, "text": query.text} | answer) + "\n"
            for (_, query), answer in zip(part, answers, strict=True)
        ]

    with atomic_file(options.out) as file:
        pipe = _pipeline(options)
        file.writelines(progress(in_parts(rows, count, lines, pipe.device), count))


def evaluate(options: Namespace) -> None:
    scenes = read_scenes(options.scenes, **reading_options(options))
    truth = options.true_scenes and {
        name: each for name, each in read_scenes(options.true_scenes).items() if name in scenes
    }
    lacking: dict[str, str] = {}

    def check(place: str, query: Query) -> None:
        if query.target_ids is None:
            lacking.setdefault("target_ids", place)
        if not query.extra.get("answers") or ("prompt" in query.extra and query.target_ids):
            lacking.setdefault("answers", place)
        if len(lacking) == 2:
            raise InputError(f"{lacking['target_ids']}: the row has no target_ids, so it cannot be scored")

    rows, count, skipped = _checked_rows(options, truth if options.true_scenes else scenes, check, check_objects=True)
    from ..metrics import evaluation

    pipe = _pipeline(options)
    replies = "answers" not in lacking and (pipe.model.generative or "target_ids" in lacking)
    seen = ((scenes[query.scene_id], query) for _, query in rows())
    report = evaluation.evaluate(pipe, seen, count, truth, replies, verify=options.verify)
    report |= {"left_out": dict(skipped)} if skipped else {}
    print(json.dumps(report, indent=2) if options.json else evaluation.as_table(report))


def _default_parser(text: str) -> Any:
    from ..language.parser import parse

    return parse(text)


def _span_parser(options: Namespace) -> Any:
    if not options.llm_url and not options.llm_model:
        return _default_parser
    if not (options.llm_url and options.llm_model):
        raise InputError("--llm-url and --llm-model go together")
    from ..language.llm import LLMParser

    return LLMParser(
        options.llm_url, options.llm_model, options.llm_cache or f"{Path(options.out).resolve()}.parses.sqlite"
    )


def dataset(options: Namespace) -> None:
    from ..hub_datasets import asr, rooms, span, writing

    writing.check_destination(options.out, options.overwrite)
    if options.kind == "rooms":
        build = rooms.build_rooms(options.rooms, options.sentences, options.seed)
    else:
        scenes = read_scenes(options.scenes, **reading_options(options))
        if options.kind == "asr":
            build = asr.build_asr(options.source, scenes, _default_parser)
        else:
            for source in options.source:
                sum(
                    1 for _ in placed_queries(source, prefer="train")
                )  # a bad last file fails now, not after the others
            build = span.build_span(options.source, scenes, _span_parser(options), options.min_confidence)
    writing.write_build(build, options.out, options.overwrite)
    for title, table in build.tables().items():
        print(title, *(f"  {count:>8,}  {name}" for name, count in table.items()), sep="\n")
    print(f"wrote {options.out}")
    if options.push_to_hub:
        from ..utils.hub import push_folder

        private = build.restricted if options.private is None else options.private
        files = [name.as_posix() for name in writing.built_files(Path(options.out))]
        print(push_folder(options.out, options.push_to_hub, private=private, repo_type="dataset", allow_patterns=files))


def convert(options: Namespace) -> None:
    from ..select.official.checkpoint import convert_checkpoint

    convert_checkpoint(
        options.checkpoint,
        options.backbone,
        options.prompts,
        options.out,
        options.layout,
        options.neighbors,
        options.request,
    )
    print(f"wrote {options.out}")

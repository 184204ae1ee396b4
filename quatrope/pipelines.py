"""Select, then verify: a `transformers.Pipeline` from a scene and a sentence to an answer."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import Pipeline

from .answers import ID_TOKEN, in_words, make_answer, softmax
from .errors import InputError
from .hardware import best_device
from .modeling_causal_lm import QuatRoPEForCausalLM
from .modeling_gverifier import GVerifierModel
from .modeling_quatrope import QuatRoPEForGrounding
from .parsing.parser import Parser, default_parser
from .parsing.tree import Parse
from .processing import QuatRoPEProcessor, spread
from .saving import BUNDLED, Source, find_file, push_folder, split_hub_arguments
from .scenes import Viewpoint, to_scene
from .scenes.layout import Layout
from .scenes.scene import to_record

TASK = "3d-visual-grounding"
WINDOW = 256  # queries that are sorted by length together, and so the most that are held at once
BATCH_TOKENS = 2048


@cache
def default_verifier() -> GVerifierModel:
    return GVerifierModel.from_pretrained(BUNDLED / "verifier")


def rerank(scene: Any, text: str, scores: Any, anchor_scores: Any = None, **options: Any) -> dict[str, Any]:
    """`GVerifierModel.rerank` with the bundled verifier and parser. Only `appearance` can need a download."""
    return default_verifier().rerank(scene, text, scores, anchor_scores, **options)


def own_part(load: Callable[..., Any], source: Source | None, name: str, **hub: Any) -> Any:
    """A model's own verifier or parser, where it has one."""
    hub["subfolder"] = f"{hub['subfolder']}/{name}" if hub.get("subfolder") else name
    if not source or (Path(source).is_dir() and not Path(source, hub["subfolder"]).exists()):
        return None
    return load(source, **hub) if Path(source).is_dir() or find_file(source, "config.json", **hub) else None


class GroundingPipeline(Pipeline):
    """`pipe(scene=..., text=...)` gives an answer. Lists give a list, and an iterable of dicts gives a stream.

    Call options: `verify` (default True), `top_k` (how many candidates to list; default all), and `batch_size`.
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __init__(
        self,
        model: Any,
        processor: QuatRoPEProcessor | None = None,
        verifier: GVerifierModel | None = None,
        parser: Callable[[str], Parse] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs["device"] = model.device if kwargs.get("device") is None else kwargs["device"]
        super().__init__(model, processor=processor or model.processor, **kwargs)
        if self.processor is None:
            raise InputError("the model has no processor; pass one, as from QuatRoPEProcessor.for_config")
        source = model.name_or_path
        self.verifier = (
            verifier or own_part(GVerifierModel.from_pretrained, source, "verifier", **model.hub) or default_verifier()
        )
        self.parser = parser or own_part(Parser.from_pretrained, source, "parser", **model.hub) or default_parser()

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        if unknown := set(kwargs) - {"verify", "top_k", "reply", "show_ids"}:
            raise InputError(f"the pipeline has no option {', '.join(sorted(unknown))}")
        if kwargs.get("top_k") is not None and kwargs["top_k"] < 1:
            raise InputError("top_k must be at least 1")
        return {}, {}, kwargs

    def __call__(
        self, inputs: Any = None, text: Any = None, *, scene: Any = None, viewpoint: Any = None, **kwargs: Any
    ) -> Any:
        if text is not None:
            scene = inputs if scene is None else scene
            if not isinstance(text, list | tuple):
                inputs = {"scene": scene, "text": text, "viewpoint": viewpoint}
            else:
                scene = scene if isinstance(scene, list | tuple) else to_scene(scene)
                inputs = [
                    dict(zip(("text", "scene", "viewpoint"), row, strict=True))
                    for row in spread(text, scene, viewpoint)
                ]
        if not isinstance(inputs, Iterable) or isinstance(inputs, str):
            raise InputError("call the pipeline as pipe(scene=..., text=...)")
        batch_size = kwargs.pop("batch_size", None) or self._batch_size or 32
        options = self._postprocess_params | self._sanitize_parameters(**kwargs)[2]
        answers = self._stream([inputs] if isinstance(inputs, Mapping) else inputs, batch_size, options)
        return (
            next(answers)
            if isinstance(inputs, Mapping)
            else list(answers)
            if isinstance(inputs, list | tuple)
            else answers
        )

    def ask(self, scene: Any, text: Any, **kwargs: Any) -> Any:
        """A generative model's reply, with each id token as the object's label and, unless `show_ids=False`, id."""
        return self(scene=scene, text=text, reply=True, **kwargs)

    def _stream(self, inputs: Iterable[Any], batch_size: int, options: dict[str, Any]) -> Iterator[Any]:
        """Batch by length within a window, and give the answers back in order."""
        if options.get("reply") and not self.model.generative:
            raise InputError("this model is a selector and cannot reply in text; ask needs a generative model")
        remaining = iter(inputs)
        while window := list(itertools.islice(remaining, WINDOW)):
            layouts: dict[Any, Layout] = {}
            examples = [self.preprocess(each, layouts) for each in window]
            order = sorted(range(len(examples)), key=lambda row: -len(examples[row]["encoded"]["input_ids"]))
            outputs: dict[int, Any] = {}
            while order:
                size = max(1, min(batch_size, BATCH_TOKENS // len(examples[order[0]]["encoded"]["input_ids"])))
                rows, order = order[:size], order[size:]
                outputs |= zip(
                    rows, self.forward(self.processor.pad([examples[row]["encoded"] for row in rows])), strict=True
                )
            if isinstance(self.parser, Parser) and options.get("verify", True) and not options.get("reply"):
                for row, parse in enumerate(self.parser.parse_all([example["text"] for example in examples])):
                    outputs[row]["parse"] = parse
            for row, example in enumerate(examples):
                yield self.postprocess(example | outputs[row], **options)

    def preprocess(self, inputs: Any, layouts: dict[Any, Layout] | None = None) -> dict[str, Any]:
        """`layouts` lets the queries about one room share its geometry."""
        record, layouts = to_record(inputs, "an input", ("scene", "text")), {} if layouts is None else layouts
        key = (id(record["scene"]), Viewpoint.of(record.get("viewpoint")))
        if key not in layouts:
            layouts[key] = Layout(to_scene(record["scene"]), key[1])
        return {
            "layout": layouts[key],
            "text": record["text"],
            "encoded": self.processor.encode(layouts[key], record["text"]),
        }

    def _forward(self, model_inputs: Any) -> list[dict[str, Any]]:
        if not self.model.generative:
            return [{"logits": logits} for logits in self.model(**model_inputs).logits]
        output = self.model.generate(**model_inputs, do_sample=False, output_logits=True, return_dict_in_generate=True)
        replies = output.sequences[:, model_inputs["input_ids"].shape[1] :]
        first = self.processor.settings["first_id_token"]
        # The candidates' scores are those of the step that wrote the first id.
        steps = (replies >= first).int().argmax(dim=1)
        return [{"logits": output.logits[step][row, first:], "tokens": replies[row]} for row, step in enumerate(steps)]

    def postprocess(
        self,
        model_outputs: dict[str, Any],
        verify: bool = True,
        top_k: int | None = None,
        reply: bool = False,
        show_ids: bool = True,
    ) -> Any:
        layout, text = model_outputs["layout"], model_outputs["text"]
        logits = model_outputs["logits"][: len(layout)].double().numpy() / self.model.config.score_temperature
        chosen: list[int] = []
        if "tokens" in model_outputs:
            said = self.processor.decode(model_outputs["tokens"]).strip()
            if reply:
                return in_words(said, layout.scene, show_ids)
            chosen = [row for row in dict.fromkeys(map(int, ID_TOKEN.findall(said))) if row < len(layout)]
            if not chosen:
                answer = make_answer(
                    layout.scene, np.zeros(len(layout)), [], reason=f"the model's reply names no object: {said!r}"
                )
                answer["candidates"] = []
                return answer
        if verify:
            parse = model_outputs.get("parse") or self.parser(text)
            # All below zero, so that they cannot be taken for probabilities.
            answer = self.verifier.check(layout, text, parse, logits - logits.max() - 1, always=True)
            named = [layout.scene.objects[row].id for row in chosen]
            if len(answer["object_ids"]) == 1 and answer["object_ids"][0] in named:
                answer["object_ids"] = named  # a reply may name several where the parser saw no plural
        else:
            answer = make_answer(layout.scene, softmax(logits), chosen or None, tie_break=logits)
        answer.text = text
        if top_k is not None:
            del answer["candidates"][max(top_k, len(answer["object_ids"])) :]
        return answer

    def save_pretrained(self, save_directory: Source, **kwargs: Any) -> None:
        """One folder with the selector, and with the verifier and the parser where they are not the bundled ones."""
        self.model.processor = self.processor
        self.model.save_pretrained(save_directory, **kwargs)
        if self.verifier is not default_verifier():
            self.verifier.save_pretrained(Path(save_directory, "verifier"))
        if isinstance(self.parser, Parser) and self.parser is not default_parser():
            self.parser.model.save_pretrained(Path(save_directory, "parser"))

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return push_folder(folder, repo_id, **kwargs)


def pipeline(
    model: Any = None,
    *,
    verifier: GVerifierModel | Source | None = None,
    parser: Callable[[str], Parse] | Source | None = None,
    device: torch.device | str | int | None = None,
    dtype: Any = None,
    **kwargs: Any,
) -> GroundingPipeline:
    """The whole system, by default on the bundled weights and on the best device.

    Args:
        model: a selector or a generative model, or its folder or Hub id. A saved verifier serves the bundled selector.
        kwargs: the Hub's arguments, such as `revision`, and defaults for the call options.
    """
    hub = split_hub_arguments(kwargs)
    if model is None or isinstance(model, str | Path):
        source = BUNDLED if model is None else model
        if GVerifierModel.is_saved_in(source, **hub):
            source, verifier, hub = BUNDLED, GVerifierModel.from_pretrained(source, **hub), {}
        generative = "QuatRoPEForCausalLM" in (QuatRoPEForGrounding.read_config(source, **hub).architectures or ())
        model = (QuatRoPEForCausalLM if generative else QuatRoPEForGrounding).from_pretrained(
            source, dtype=dtype, **hub
        )
        device = best_device() if device is None else device
    if isinstance(verifier, str | Path):
        verifier = GVerifierModel.from_pretrained(verifier)
    if isinstance(parser, str | Path):
        parser = Parser.from_pretrained(parser)
    return GroundingPipeline(model.eval(), verifier=verifier, parser=parser, task=TASK, device=device, **kwargs)  # type: ignore[arg-type]

"""Select, then verify: a `transformers.Pipeline` from a scene and a sentence to an answer."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from scipy.special import softmax
from transformers.pipelines import PIPELINE_REGISTRY, Pipeline

from . import shortlist
from .answers import ID_TOKEN, Answer, make_answer, make_reply
from .language.name_encoder import default_name_encoder
from .language.names import name_of
from .language.parser import Parser, default_parser
from .language.tree import Parse
from .modeling_gverifier import GVerifierModel
from .modeling_quatrope import QuatRoPEForCausalLM, QuatRoPEForGrounding
from .processing import QuatRoPEProcessor, spread
from .reading import to_scene
from .replying import Replier
from .scenes import Viewpoint
from .scenes.queries import check_text
from .scenes.scene import to_record
from .select.adapters import find_base
from .utils.batching import batched
from .utils.errors import InputError
from .utils.hardware import best_device
from .utils.hub import BUNDLED, Source, find_file, in_subfolder, split_hub_arguments
from .utils.model_files import ADAPTER_BASE, PARTS, UNRECORDED, save_and_push
from .verify import verification
from .verify.replies import Verdict
from .verify.scores import SelectorScores

TASK = "3d-visual-grounding"
WINDOW = 256  # queries that are sorted by length together, and so the most that are held at once
BATCH_SIZE = 32


@cache
def _bundled_verifier(device: str) -> GVerifierModel:
    return GVerifierModel.from_pretrained(BUNDLED / "verifier").to(device)


def default_verifier(device: torch.device | str = "cpu") -> GVerifierModel:
    """The bundled verifier, of which there is one on each device."""
    return _bundled_verifier(str(device))


def rerank(scene: Any, text: str, scores: Any, anchor_scores: Any = None, **options: Any) -> dict[str, Any]:
    """Re-rank any model's candidates with the bundled verifier and parser. The first call downloads a text encoder.

    Args:
        scene, text, scores, anchor_scores, options: as for `GVerifierModel.rerank`.

    Returns:
        An answer, as the pipeline gives.

    Example:
        >>> scores = {"chair-1": 0.5, "chair-2": 0.4}
        >>> quatrope.rerank("examples/room.json", "the chair by the window", scores)["object_ids"]
        ['chair-2']
    """
    return default_verifier().rerank(scene, text, scores, anchor_scores, **options)


def own_part(load: Callable[..., Any], source: Source | None, name: str, **hub: Any) -> Any:
    """A model's own verifier or parser, where it has one."""
    hub = in_subfolder(hub, name)
    return load(source, **hub) if source and find_file(source, "config.json", **hub) else None


def _read_scenes_once(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The inputs, with a file or a dict that several of them name read only once."""
    keys = [each["scene"] if isinstance(each["scene"], str | Path) else id(each["scene"]) for each in records]
    scenes = {key: to_scene(each["scene"]) for key, each in dict(zip(keys, records, strict=True)).items()}
    return [each | {"scene": scenes[key]} for key, each in zip(keys, records, strict=True)]


def _labelled(answer: Answer, example: dict[str, Any]) -> Answer:
    """With what its picture shows besides."""
    answer.text, answer.speaker = example["text"], answer.speaker or example["room"].speaker
    return answer


def _shortened(answer: Answer, top_k: int | None) -> Answer:
    if top_k is not None:
        del answer["candidates"][max(top_k, len(answer["object_ids"])) :]
    return answer


class GroundingPipeline(Pipeline):
    """`pipe(scene=..., text=...)` gives an answer. Lists give a list, and an iterable of dicts gives a stream.

    Call options: `verify` (default True), `top_k` (how many candidates to list; default all), and `batch_size`. A
    generator gets each answer before it is asked for the next input, unless a `batch_size` allows reading ahead.

    Args:
        model: a selector or a generative model.
        processor, verifier, parser: by default the model's own, or else the bundled ones.
        kwargs: those of `transformers.Pipeline`, and defaults for the call options.

    Example:
        >>> pipe = quatrope.GroundingPipeline(quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED))
        >>> pipe(scene="examples/room.json", text="the sofa")["status"]
        'found'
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
        if kwargs.get("device") is None and getattr(model, "hf_device_map", None) is None:
            kwargs["device"] = model.device
        super().__init__(model, processor=processor or model.processor, **kwargs)
        if self.processor is None:
            raise InputError("the model has no processor; pass one, as from QuatRoPEProcessor.for_config")
        source = model.name_or_path
        self.verifier = (
            verifier
            or own_part(GVerifierModel.from_pretrained, source, "verifier", **model.hub)
            or default_verifier(self.device)
        )
        self.parser = (
            parser or own_part(Parser.from_pretrained, source, "parser", **model.hub) or default_parser(self.device)
        )
        self.verifier.to(self.device)
        if isinstance(self.parser, Parser):
            self.parser.model.to(self.device)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        if unknown := set(kwargs) - {"verify", "top_k", "reply", "show_ids"}:
            raise InputError(f"the pipeline has no option {', '.join(sorted(unknown))}")
        if kwargs.get("top_k") is not None and kwargs["top_k"] < 1:
            raise InputError("top_k must be at least 1")
        return {}, {}, kwargs

    def __call__(
        self,
        inputs: Any = None,
        text: Any = None,
        *,
        scene: Any = None,
        viewpoint: Any = None,
        previous: Any = None,
        **kwargs: Any,
    ) -> Any:
        if text is not None:
            scene = inputs if scene is None else scene
            inputs = [{"text": each} for each in text] if isinstance(text, list | tuple) else {"text": text}
        if not isinstance(inputs, Iterable) or isinstance(inputs, str):
            raise InputError("call the pipeline as pipe(scene=..., text=...)")
        batch_size = (
            kwargs.pop("batch_size", None) or self._batch_size or (BATCH_SIZE if isinstance(inputs, Sized) else 1)
        )
        options = self._postprocess_params | self._sanitize_parameters(**kwargs)[2]

        def completed(given: Any, scene: Any, viewpoint: Any, previous: Any) -> dict[str, Any]:
            """An input's own scene, viewpoint and previous answer come before the call's."""
            own = to_record(given, "an input", ("text",))
            return to_record(
                {"scene": scene, "viewpoint": viewpoint, "previous": previous} | own, "an input", ("scene", "text")
            )

        if isinstance(inputs, Mapping):
            return next(self._stream([completed(inputs, scene, viewpoint, previous)], 1, options))
        if isinstance(inputs, list | tuple):
            records = [completed(*row) for row in spread(inputs, scene, viewpoint, previous)]
            return list(self._stream(_read_scenes_once(records), batch_size, options))
        return self._stream((completed(each, scene, viewpoint, previous) for each in inputs), batch_size, options)

    def ask(self, scene: Any, text: Any, **kwargs: Any) -> Any:
        """A short reply to a question about a room.

        The model replies, and where the question comes down to grounding, the verifier checks that against the boxes.
        What they cannot show gets "I cannot tell".

        Args:
            scene: a `Scene`, a dict or a file.
            text: a question, or a list of them. It may first say where the speaker is.
            kwargs: `viewpoint`; `show_ids=False` to name objects by their labels alone; `verify=False` for the model's
                reply unchecked.

        Returns:
            A string, whose `object_ids` are the objects that it rests on; or a list of them.

        Example:
            >>> quatrope.pipeline().ask("examples/room.json", "how many chairs are there?")
            '3'
        """
        return self(scene=scene, text=text, reply=True, **kwargs)

    def _stream(self, inputs: Iterable[Any], batch_size: int, options: dict[str, Any]) -> Iterator[Any]:
        """Batch by length within a window, and give the answers back in order."""
        verify, is_asked = options.get("verify", True), options.get("reply", False)
        for examples in self._windows(inputs, batch_size, is_asked):
            if is_asked:
                for example, verdict in zip(examples, self._replies(examples, batch_size, verify), strict=True):
                    yield make_reply(example["room"].scene, *verdict, options.get("show_ids", True))
            else:
                answers = self._verified(examples, batch_size) if verify else self._unverified(examples, batch_size)
                yield from (_shortened(answer, options.get("top_k")) for answer in answers)

    def _windows(self, inputs: Iterable[Any], batch_size: int, reply: bool) -> Iterator[list[dict[str, Any]]]:
        # Each input is read as it comes, since the caller may change it to make the next.
        remaining = (self.preprocess(each, reply) for each in inputs)
        while examples := list(itertools.islice(remaining, WINDOW if batch_size > 1 else 1)):
            yield examples

    def _parses(self, examples: list[dict[str, Any]]) -> list[Parse]:
        texts = [example["text"] for example in examples]
        return self.parser.parse_all(texts) if isinstance(self.parser, Parser) else list(map(self.parser, texts))

    def _parsed(self, examples: list[dict[str, Any]]) -> list[dict[str, Any]]:
        parses = self._parses(examples)
        if len(examples) >= BATCH_SIZE:  # the verifier would embed the new names one by one
            said = {each.said for parse in parses if parse.target for each in parse.target.walk()}
            labels = {label for each in examples for label in each["room"].groups if label}
            default_name_encoder().embeddings(sorted(map(name_of, said | labels)))
        return [each | {"parse": parse} for each, parse in zip(examples, parses, strict=True)]

    def _selected(self, examples: list[dict[str, Any]], batch_size: int) -> list[dict[str, Any]]:
        """Each example with the model's outputs. One that has `shown` shows it only those rows."""
        encoded = [self.processor.encode(each["room"], each["question"], keep=each.get("shown")) for each in examples]

        def run(rows: list[int]) -> list[dict[str, Any]]:
            return self.forward(self.processor.pad([encoded[row] for row in rows]))

        outputs = batched([len(each["input_ids"]) for each in encoded], batch_size, run)
        for example, output in zip(examples, outputs, strict=True):
            count, shown, anchors = len(example["room"]), example.get("shown"), output.get("anchors")
            output |= example | {
                "logits": shortlist.by_row(output["logits"], shown, count, -np.inf)
                / self.model.config.score_temperature,
                "anchors": None if anchors is None else shortlist.by_row(anchors, shown, count, 0),
            }
        return outputs

    def _checked(self, example: dict[str, Any], logits: np.ndarray) -> verification.Outcome:
        room, text, parse, previous = (example[name] for name in ("room", "text", "parse", "previous"))
        scores, anchors = SelectorScores.from_logits(logits), example.get("anchors")
        return verification.verify(
            self.verifier, room, text, parse, scores, anchors, own_selector=True, previous=previous
        )

    def _unverified(self, examples: list[dict[str, Any]], batch_size: int) -> Iterator[Answer]:
        return map(self.postprocess, self._selected(examples, batch_size))

    def _verified(self, examples: list[dict[str, Any]], batch_size: int) -> Iterator[Answer]:
        """The verifier goes first, and the selector is asked only about the candidates that it leaves in doubt."""
        examples, config, answers = self._parsed(examples), self.model.config, {}
        # A model with features knows things that the verifier cannot, and one without cues needs the whole room.
        may_skip = config.relation_cues and not config.feature_size and not self.model.generative
        for row, example in enumerate(examples if may_skip else ()):
            room = example["room"]
            self.processor.check(room)
            answer, contenders = self._checked(example, np.zeros(len(room)))
            if not shortlist.is_in_doubt(room, contenders):
                answers[row] = _labelled(answer(), example)
            elif contenders is not None:
                example["shown"] = shortlist.for_description(room, example["question"], contenders)
        selected = iter(self._selected([each for row, each in enumerate(examples) if row not in answers], batch_size))
        return (
            answers.pop(row) if row in answers else self.postprocess(next(selected)) for row in range(len(examples))
        )

    def select(self, inputs: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """All that comes before verifying, for those who verify a sentence many times.

        Args:
            inputs: each with `scene` and `text`.

        Returns:
            For each, its `room`, its `parse`, the `logits` [N], and the probabilities of `anchors` [N] or None.

        Example:
            >>> next(quatrope.pipeline().select([{"scene": "examples/room.json", "text": "the sofa"}]))["logits"].shape
            (19,)
        """
        for examples in self._windows(inputs, BATCH_SIZE, reply=False):
            yield from self._selected(self._parsed(examples), BATCH_SIZE)

    @property
    def _replies_itself(self) -> bool:
        return self.model.generative and not self.model.config.reply_head

    @cached_property
    def replier(self) -> Replier:
        """What reads a question: the model or, where it has no `reply_head` that can be trusted, the bundled one.

        Training outside a recipe is of the selector's head alone, and leaves the others behind.
        """
        model = self.model
        is_own = model.config.reply_head and not isinstance(model, PeftModel)
        if is_own and not model.generative:
            model.note_unrecorded_training(model.state_dict())
            is_own = UNRECORDED not in model.config.trained_on
        return Replier(model if is_own else QuatRoPEForGrounding.from_pretrained(BUNDLED).to(self.device))

    def _replies(self, examples: list[dict[str, Any]], batch_size: int, verify: bool) -> list[Verdict]:
        def own_replies(rows: Iterable[int]) -> list[str]:
            outputs = self._selected([examples[row] for row in rows], batch_size)
            return [self.processor.decode(each["tokens"]).strip() for each in outputs]

        if self._replies_itself and not verify:
            return list(map(Verdict, own_replies(range(len(examples)))))
        asked, own = [(each["room"], each["text"]) for each in examples], own_replies if self._replies_itself else None
        return self.replier.reply(self.verifier, asked, self._parses(examples), batch_size, verify, own)

    def preprocess(self, inputs: Any, reply: bool = False) -> dict[str, Any]:
        """An input, read and checked. Its `question` is for the model: a generative one gets an input's `prompt`."""
        record = to_record(inputs, "an input", ("scene", "text"))
        scene, viewpoint = to_scene(record["scene"]), Viewpoint.of(record.get("viewpoint"))
        previous = record.get("previous") and to_record(record["previous"], "previous", ("object_ids",))
        question = self.processor.question(record["text"], record.get("prompt"), is_description=not reply)
        return {
            "room": self.processor.canonical(scene, viewpoint),
            "text": record["text"],
            "previous": previous and {name: copy.copy(previous.get(name)) for name in ("object_ids", "alternatives")},
            "question": check_text(question),
        }

    def get_inference_context(self) -> Any:
        return torch.inference_mode

    def _forward(self, model_inputs: Any) -> list[dict[str, Any]]:
        if not self.model.generative:
            output = self.model(**model_inputs)
            # Without relation cues, a selector has learned only the anchor of a sentence's first relation.
            anchors = output.anchor_logits.sigmoid() if self.model.config.relation_cues else itertools.repeat(None)
            return [{"logits": logits, "anchors": own} for logits, own in zip(output.logits, anchors, strict=False)]
        output = self.model.generate(**model_inputs, do_sample=False, output_logits=True, return_dict_in_generate=True)
        replies = output.sequences[:, model_inputs["input_ids"].shape[1] :]
        first = self.processor.settings["first_id_token"]
        # The candidates' scores are those of the step that wrote the first id.
        steps = (replies >= first).int().argmax(dim=1)
        beams = output.get("beam_indices")
        return [
            {"logits": output.logits[step][row if beams is None else beams[row, step], first:], "tokens": replies[row]}
            for row, step in enumerate(steps)
        ]

    def postprocess(self, model_outputs: dict[str, Any]) -> Answer:
        """The answer: verified where the outputs have a `parse`, and else the model's own."""
        room, logits = model_outputs["room"], model_outputs["logits"]
        chosen: list[int] = []
        said = self.processor.decode(model_outputs["tokens"]).strip() if "tokens" in model_outputs else None
        if said is not None:
            chosen = [row for row in dict.fromkeys(map(int, ID_TOKEN.findall(said))) if row < len(room)]
            if not chosen:
                answer = make_answer(
                    room.scene, np.zeros(len(room)), [], reason=f"the model's reply names no object: {said!r}"
                )
                answer["candidates"] = []
                return answer
            if logits[chosen[0]] < logits.max():  # beam search can prefer an id that was not the likeliest at its step
                logits[chosen[0]] = np.nextafter(logits.max(), np.inf)
        if model_outputs.get("parse"):
            answer = self._checked(model_outputs, logits).answer()
            named = [room.scene.objects[row].id for row in chosen]
            if len(answer["object_ids"]) == 1 and answer["object_ids"][0] in named:
                answer["object_ids"] = named  # a reply may name several where the parser saw no plural
        else:
            answer = make_answer(room.scene, softmax(logits), chosen or None, tie_break=logits)
        return _labelled(answer, model_outputs)

    def _write_files(self, folder: Path, **kwargs: Any) -> None:
        model = self.model.get_base_model() if isinstance(self.model, PeftModel) else self.model
        model.processor = self.processor
        self.model.save_pretrained(str(folder), **kwargs)
        parts = {"verifier": self.verifier} if self.verifier is not default_verifier(self.device) else {}
        if isinstance(self.parser, Parser) and self.parser is not default_parser(self.device):
            parts["parser"] = self.parser.model
        for name, part in parts.items():
            part.save_pretrained(folder / name)
        if model is self.model:
            sources = [source for part in parts.values() for source in part.config.trained_on]
            (folder / "README.md").write_text(model.card(sources), encoding="utf-8")

    def save_pretrained(self, save_directory: Source, **kwargs: Any) -> None:
        """One folder with the selector, and with the verifier and the parser where they are not the bundled ones."""
        save_and_push(self._write_files, save_directory, (*PARTS, ADAPTER_BASE), **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        return save_and_push(
            self._write_files, None, (*PARTS, ADAPTER_BASE), push_to_hub=True, repo_id=repo_id, **kwargs
        )


def pipeline(
    model: Any = None,
    *,
    verifier: GVerifierModel | Source | None = None,
    parser: Callable[[str], Parse] | Source | None = None,
    device: torch.device | str | int | None = None,
    dtype: Any = None,
    model_kwargs: dict[str, Any] | None = None,
    **kwargs: Any,
) -> GroundingPipeline:
    """The whole system, by default on the bundled weights and on the best device.

    Args:
        model: a selector or a generative model, or its folder or Hub id. A saved verifier serves the bundled selector.
        verifier, parser: those to use in place of the model's own, or their folders or Hub ids.
        device: where every part runs.
        dtype: the selector's.
        model_kwargs: further options of the selector's `from_pretrained`.
        kwargs: the Hub's arguments, such as `revision`, and defaults for the call options.

    Returns:
        The pipeline.

    Example:
        >>> pipe = quatrope.pipeline()
        >>> pipe(scene="examples/room.json", text="the chair left of the desk")["object_ids"]
        ['chair-1']
    """
    hub = split_hub_arguments(kwargs)
    if model is None or isinstance(model, str | Path):
        source = BUNDLED if model is None else model
        if GVerifierModel.is_saved_in(source, **hub):
            source, verifier, hub = BUNDLED, GVerifierModel.from_pretrained(source, **hub), {}
        base, base_hub = find_base(source, **hub) or (source, hub)
        generative = "QuatRoPEForCausalLM" in (QuatRoPEForGrounding.read_config(base, **base_hub).architectures or ())
        model = (QuatRoPEForCausalLM if generative else QuatRoPEForGrounding).from_pretrained(
            source, dtype=dtype, **hub, **model_kwargs or {}
        )
        device = best_device() if device is None and "device_map" not in (model_kwargs or {}) else device
    if isinstance(verifier, str | Path):
        verifier = GVerifierModel.from_pretrained(verifier)
    if isinstance(parser, str | Path):
        parser = Parser.from_pretrained(parser)
    return GroundingPipeline(model.eval(), verifier=verifier, parser=parser, task=TASK, device=device, **kwargs)  # type: ignore[arg-type]


PIPELINE_REGISTRY.register_pipeline(
    TASK,
    GroundingPipeline,
    pt_model=(QuatRoPEForGrounding, QuatRoPEForCausalLM),
    default={"model": (str(BUNDLED), "main")},
)

"""The configurations of the two systems."""

from __future__ import annotations

import copy
import importlib
from dataclasses import field, fields
from numbers import Real
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .relations import ROSE_RELATIONS
from .utils.errors import InputError
from .verify.weights import FORMAT_1, FORMAT_2, GUESSED_ROOM, ScoringWeights

FORMAT_VERSION = 4
# Format 2 has other names for the parts of a verifier.
RENAMED_PARTS = {"recognizer": "denoiser", "weigher": "reranker"}
DROPPED_WEIGHTS = ("trust_looks", "trust_unnamed", "trust_negation")  # of format 3
BACKBONES = ("llama", "mistral", "qwen2", "qwen3")
ENCODINGS = ("plane_wave", "slides", "official", "mrope", "trans_additive", "raw", "none")
LAYOUTS = ("question_first", "chat_scene", "3dgraphllm")
# Objects do not see what follows them, so with this prompt they have the states that they have in a selector.
SHARED_PROMPT = "{question}{objects}\n"


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def check_alpha(alpha: Any) -> None:
    if not isinstance(alpha, Real) or not 0 <= float(alpha) <= 1:
        raise InputError(f"alpha must run from 0 to 1, not {alpha!r}")


def upgraded_layout(official_edge_fault: bool, layout: str) -> dict[str, Any]:
    """The settings that replace `official_edge_fault`, which formats 1 and 2 set in converted models alone."""
    return {
        "converted": official_edge_fault,
        "legacy_layout": not official_edge_fault and layout != "question_first",
        "absent_embeddings": False,
        "request_template": None,
    }


class VersionedConfig(PreTrainedConfig):
    """What the configs of all saved models share.

    Args:
        format_version: the format that the model was saved in.
        trained_on: what the weights have learned from, for the model's card.
    """

    format_version: int = FORMAT_VERSION
    trained_on: list[str] = field(default_factory=list)

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise InputError(f"this model has format {self.format_version}, from a newer quatrope; upgrade the package")
        self.format_version = FORMAT_VERSION
        super().__post_init__(**kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """The code stays in the installed package, and is never copied into a model's folder."""


class QuatRoPEConfig(VersionedConfig):
    """A backbone, and how objects enter it.

    Args:
        backbone_config: the backbone's own config, cut to the layers in use.
        backbone_name, backbone_revision: where its weights come from.
        shortened: whether the backbone has lost its last layers. `from_backbone` sets this.
        whole: whether the saved files hold the backbone's weights too. Saving sets this.
        lora: `r`, `lora_alpha` and `lora_dropout` of the LoRA on the backbone, if there is one.
        position_encoding: one of `ENCODINGS`; docs/models.md defines them.
        num_waves, min_frequency, max_frequency: the rotations of each head, in radians a metre.
        igre_layers: the layers that have IGRE, counted from 0; by default, all. Fewer are faster.
        room_cues: let an object read the box that it attends to, and know its place in the room and among its like.
        mention_links: let an object read the words that name its label.
        relation_cues: let an object read how it lies to each thing that is named, and its ranks among its like, as the
            words direct; and take its `label_scores`. It needs the room cues and the mention links.
        reply_head: the weights serve both heads, so that they open as a selector and as a generative model.
        question_kinds: the kinds of question that such a model tells apart. Building it sets this.
        feature_size: the length of the objects' `features`, if the model takes them.
        appearance_encoder: if set, that vector is an object's `appearance`, as this encoder makes it.
        layout: the order of tokens in the generative model, one of `LAYOUTS`.
        image_feature_size, edge_feature_size, num_neighbors: the further inputs of the two published layouts.
        num_object_ids: how many id tokens the generative model has, and so the most objects that it takes.
        prompt_template: a prompt with `{objects}` and `{question}`, to use in place of the chat template.
        request_template: a request for an id, with `{description}`, in which a generative model gets a description.
        absent_embeddings: in a published layout, learn a token for each kind of vector that an object may lack.
        converted: the weights are an official checkpoint's, so prompts are tokenised as by the official code, and
            zeros stand in for absent vectors. `quatrope convert` sets this.
        legacy_layout: a published layout as models of formats 1 and 2 learned it: edge vectors are not normalised,
            duplicate boxes can be neighbours, and an id token in a question is plain text. Loading sets this.
        canonical_turn: whether a room is given the quarter turn that its objects choose. Format 1 keeps the file's.
        score_temperature: divides the selector's logits, to calibrate its scores.

    Example:
        >>> config = quatrope.QuatRoPEConfig(layout="chat_scene", feature_size=8)
        >>> config.room_cues
        False
    """

    model_type = "quatrope"

    backbone_config: Any = None
    backbone_name: str | None = None
    backbone_revision: str | None = None
    shortened: bool = False
    whole: bool = False
    lora: dict[str, Any] | None = None
    position_encoding: str = "plane_wave"
    num_waves: int = 12
    min_frequency: float = 0.2
    max_frequency: float = 3.0
    igre_layers: list[int] | None = None
    room_cues: bool = True
    mention_links: bool = True
    relation_cues: bool = True
    reply_head: bool = False
    question_kinds: list[str] = field(default_factory=list)
    feature_size: int | None = None
    appearance_encoder: str | None = None
    layout: str = "question_first"
    image_feature_size: int = 1024
    edge_feature_size: int = 512
    num_neighbors: int = 2
    num_object_ids: int = 4000
    prompt_template: str | None = None
    request_template: str | None = None
    absent_embeddings: bool = False
    converted: bool = False
    legacy_layout: bool = False
    canonical_turn: bool = True
    score_temperature: float = 1.0

    def __post_init__(self, **kwargs: Any) -> None:
        self.canonical_turn &= self.format_version > 1
        self.relation_cues &= self.format_version > 3
        if "official_edge_fault" in kwargs:
            for name, value in upgraded_layout(kwargs.pop("official_edge_fault"), self.layout).items():
                setattr(self, name, value)
        if self.request_template is not None and self.request_template.count("{description}") != 1:
            raise InputError(f"request_template must hold {{description}} once, but is {self.request_template!r}")
        backbone = self.backbone_config or {"model_type": "llama"}
        model_type = backbone.get("model_type") if isinstance(backbone, dict) else backbone.model_type
        check_choice("the backbone's model type", model_type, BACKBONES)
        self.backbone_config = AutoConfig.for_model(**backbone) if isinstance(backbone, dict) else backbone
        check_choice("position_encoding", self.position_encoding, ENCODINGS)
        check_choice("layout", self.layout, LAYOUTS)
        if self.layout != "question_first" and self.feature_size is None:
            raise InputError(f"the {self.layout} layout needs feature_size, the length of the objects' 3D features")
        self.check_igre_layers(self.igre_layers)
        # The published layouts know nothing of labels or boxes, and "none" must know nothing of places.
        self.room_cues &= self.layout == "question_first" and self.position_encoding != "none"
        self.mention_links &= self.layout == "question_first"
        self.relation_cues &= self.room_cues and self.mention_links
        if self.reply_head:
            if self.layout != "question_first" or not self.backbone_config.tie_word_embeddings:
                raise InputError("reply_head needs the question_first layout, and a backbone with tied embeddings")
            self.prompt_template = SHARED_PROMPT
        # An Auto class reads the config first, and then looks for the model, which its own module registers.
        importlib.import_module(".modeling_quatrope", __package__)
        super().__post_init__(**kwargs | {"tie_word_embeddings": self.backbone_config.tie_word_embeddings})

    def check_igre_layers(self, layers: Any) -> None:
        numbers = range(self.backbone_config.num_hidden_layers)
        if layers is not None and not (isinstance(layers, list) and layers and all(each in numbers for each in layers)):
            raise InputError(f"igre_layers must be a list of layers from 0 to {numbers[-1]}, not {layers!r}")

    def has_igre(self, layer: int) -> bool:
        return self.igre_layers is None or layer in self.igre_layers

    def get_text_config(self, *args: Any, **kwargs: Any) -> PreTrainedConfig:
        """What `generate` sizes its cache and beams by: the backbone, with the id tokens after its vocabulary."""
        config = copy.copy(self.backbone_config)
        config.vocab_size += self.num_object_ids
        return config

    def to_diff_dict(self) -> dict[str, Any]:
        """Every setting is saved, so that a saved model does not change when a default does."""
        backbone = {key: value for key, value in self.backbone_config.to_dict().items() if not key.startswith("_")}
        saved = {key: value for key, value in self.to_dict().items() if not key.startswith("_")}
        return saved | {"backbone_config": backbone}


class GVerifierConfig(VersionedConfig):
    """RoSE, and how its verdict joins a selector's scores.

    Args:
        relations: the relation types that have an embedding.
        hidden_size: the length of RoSE and of its four parts.
        fusion: "mlp" (the paper's Eq. 1 and 11) or "sum" (its appendix A.9.1).
        geometry: "separate" keeps the axes apart and adds gaps and sizes; "printed" is Eq. 6; "none" leaves it out.
        relation_embedding: whether RoSE is told the relation's type.
        language_model: a frozen Hub encoder for the phrase, such as the paper's BERT, whose states are
            `language_size` long. By default the phrase is a learned bag of words, which needs no download.
        feature_size: the length of the objects' `features`, if they are to join the instance embeddings.
        contrast_temperature: τ of Eq. 2.
        alpha: the weight of the geometry in Eq. 4.
        num_candidates: how many of a selector's candidates, and how many anchors, are checked.
        score_temperature: divides the fused score, to calibrate it.
        denoiser, reranker: the arguments of these parts, where the verifier has them. Training sets them.
        scoring: the fields of `ScoringWeights`. `guessed_scoring` has those that differ among guessed names.
    """

    model_type = "gverifier"

    relations: list[str] = field(default_factory=lambda: list(ROSE_RELATIONS))
    hidden_size: int = 128
    fusion: str = "mlp"
    geometry: str = "separate"
    relation_embedding: bool = True
    language_model: str | None = None
    language_size: int = 768
    feature_size: int | None = None
    contrast_temperature: float = 0.1
    alpha: float = 0.6
    num_candidates: int = 10
    score_temperature: float = 0.6
    denoiser: dict[str, Any] | None = None
    reranker: dict[str, Any] | None = None
    scoring: dict[str, Any] = field(default_factory=dict)
    guessed_scoring: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        for old, new in RENAMED_PARTS.items():
            setattr(self, new, kwargs.pop(old, getattr(self, new)))
        check_choice("fusion", self.fusion, ("mlp", "sum"))
        check_choice("geometry", self.geometry, ("separate", "printed", "none"))
        check_alpha(self.alpha)
        self.scoring, self.guessed_scoring = (
            {name: value for name, value in each.items() if self.format_version != 3 or name not in DROPPED_WEIGHTS}
            for each in (self.scoring, self.guessed_scoring)
        )
        if unknown := {*self.scoring, *self.guessed_scoring} - {each.name for each in fields(ScoringWeights)}:
            raise InputError(f"the verifier has no weight named {min(unknown)}")
        self.scoring = {1: FORMAT_1, 2: FORMAT_2}.get(self.format_version, {}) | self.scoring
        # All are saved, so that a saved verifier does not change when a default does.
        self.scoring, self.guessed_scoring = vars(ScoringWeights()) | self.scoring, GUESSED_ROOM | self.guessed_scoring
        importlib.import_module(".modeling_gverifier", __package__)
        super().__post_init__(**kwargs)

    def scoring_weights(self, guessed: bool = False) -> ScoringWeights:
        """The weights for a room whose names are true or, with `guessed`, mostly a model's."""
        return ScoringWeights(**self.scoring | (self.guessed_scoring if guessed else {}))

    def to_diff_dict(self) -> dict[str, Any]:
        return super().to_diff_dict() | {"scoring": self.scoring, "guessed_scoring": self.guessed_scoring}


for _config in (QuatRoPEConfig, GVerifierConfig):
    AutoConfig.register(_config.model_type, _config, exist_ok=True)

"""Register the models, the processor and the pipeline with transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForTokenClassification, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from .configuration import GVerifierConfig, QuatRoPEConfig
from .modeling_causal_lm import QuatRoPEForCausalLM
from .modeling_gverifier import GVerifierModel
from .modeling_quatrope import QuatRoPEForGrounding, QuatRoPEModel
from .pipelines import TASK, GroundingPipeline
from .processing import QuatRoPEProcessor


def register() -> None:
    for config in (QuatRoPEConfig, GVerifierConfig):
        AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(QuatRoPEConfig, QuatRoPEModel, exist_ok=True)
    AutoModel.register(GVerifierConfig, GVerifierModel, exist_ok=True)
    # The selector scores each object token, which is the nearest of the Auto tasks.
    AutoModelForTokenClassification.register(QuatRoPEConfig, QuatRoPEForGrounding, exist_ok=True)
    AutoModelForCausalLM.register(QuatRoPEConfig, QuatRoPEForCausalLM, exist_ok=True)
    AutoProcessor.register(QuatRoPEConfig, QuatRoPEProcessor, exist_ok=True)
    PIPELINE_REGISTRY.register_pipeline(TASK, GroundingPipeline, pt_model=(QuatRoPEForGrounding, QuatRoPEForCausalLM))

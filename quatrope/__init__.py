"""Find the object that a sentence means in a 3D room."""

import lazy_loader
import wrapt

__version__ = "0.1.0"

# `__init__.pyi` lists the public names. Each is imported on first use, so that reading a file never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Each of our modules registers its classes with transformers, as soon as the part that looks them up is imported.
for _theirs, _ours in (
    ("transformers.models.auto.configuration_auto", "configuration"),
    ("transformers.models.auto.processing_auto", "processing"),
    ("transformers.pipelines", "pipelines"),
):
    wrapt.register_post_import_hook(lambda _, name=_ours: __import__(f"{__name__}.{name}"), _theirs)

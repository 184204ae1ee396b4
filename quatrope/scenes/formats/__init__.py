"""One reader for each outside format of scenes. A module here adds its format with `register_format`."""

import importlib
import pkgutil

from .registry import register_format

__all__ = ["register_format"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

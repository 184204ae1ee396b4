"""Seeded rooms and sentences, made from common knowledge of rooms and free of any dataset's terms."""

from .samples import Sample, generate

__all__ = ["Sample", "generate"]

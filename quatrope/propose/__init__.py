"""Propose: from a raw scan to named objects."""

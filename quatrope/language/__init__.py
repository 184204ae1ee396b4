"""Sentences and names: the parser, and how well a phrase fits a label."""

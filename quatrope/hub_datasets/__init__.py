"""Readers for the published datasets, and builders for 3D-SpAn, ASR and generated rooms."""

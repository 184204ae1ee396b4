"""Errors, hardware, files and saving."""

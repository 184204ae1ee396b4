"""One reader for each outside format of scenes."""

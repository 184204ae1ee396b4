"""Check a parsed sentence against a room. Nothing here imports torch: a judge of pair relations is passed in."""

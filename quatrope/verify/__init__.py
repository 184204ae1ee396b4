"""Verify: check a sentence's constraints against the room, decide, and explain. `verification.verify` is the entry."""

"""Files of the official QuatRoPE, Chat-Scene and 3DGraphLLM code."""

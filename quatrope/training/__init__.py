"""Recipes, and the loop that runs them. Start it with `accelerate launch -m quatrope.training RECIPE`."""

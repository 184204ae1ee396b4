"""Train from a recipe: `accelerate launch train_accelerate.py RECIPE [--KEY VALUE ...]`.

The loop is in quatrope/training/loop.py, and docs/training.md lists the recipes and their keys.
"""

from quatrope.training.launch import main

if __name__ == "__main__":
    main()

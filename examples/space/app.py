"""A Hugging Face Space runs this file, and reaches it at port 7860."""

from quatrope.cli import main

raise SystemExit(main(["serve", "--host", "0.0.0.0", "--port", "7860"]))

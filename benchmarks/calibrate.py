"""Choose α and the temperatures on the tuning rooms, and write them into the folder that --model names."""

from pathlib import Path

from common import load, options, report

from quatrope.training.calibration import calibrate

if __name__ == "__main__":
    given = options(__doc__)
    report(
        "chosen",
        **calibrate(Path(given.model), load(given.data, "nr3d_train", "scenes_train", given.rows, tuning=True)),
    )

"""Write the fixtures of the current saved-model format, from synthetic data.

Run it once when the format gets a new version: `python tools/make_saved_models.py`. Files that
exist are left alone, since their purpose is to stay as an earlier release wrote them.
"""

import runpy
from pathlib import Path

from eigenspace._storage.codec import VERSION

TESTS = Path(__file__).parents[1] / "tests" / "_base"

if __name__ == "__main__":
    folder = TESTS / f"saved-v{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, make in runpy.run_path(str(TESTS / "test_saved_models.py"))["MODELS"].items():
        if not (path := folder / f"{name}.npz").exists():
            make().save(path)
            print("wrote", path)

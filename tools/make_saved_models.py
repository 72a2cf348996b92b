"""Write the fixtures of saved models, from synthetic data: `python tools/make_saved_models.py`.

Each goes to the folder of the version that its file carries. Files that exist are left alone,
since their purpose is to stay as an earlier release wrote them.
"""

import json
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parents[1] / "tests" / "_storage"

if __name__ == "__main__":
    for name, make in runpy.run_path(str(TESTS / "test_saved_models.py"))["MODELS"].items():
        with tempfile.TemporaryDirectory() as folder:
            make().save(draft := Path(folder, "model.npz"))
            with np.load(draft) as file:
                version = json.loads(file["manifest"].tobytes())["version"]
            if not (path := TESTS / f"saved-v{version}" / f"{name}.npz").exists():
                path.parent.mkdir(exist_ok=True)
                print("wrote", shutil.copy(draft, path))

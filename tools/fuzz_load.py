"""Fuzz `eigenspace.load` with atheris: `python tools/fuzz_load.py -max_total_time=120`.

A file must either be refused with a `ValueError`, or give a model that answers or refuses in turn.
Random bytes would almost never get past the ZIP checksums, so the input instead describes
edits to one of the test suite's saved models: to its manifest, its arrays or its bytes. Each
file is loaded both ways, read and mapped.
"""

import contextlib
import io
import json
import runpy
import struct
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np
import scipy.sparse

with atheris.instrument_imports(include=["eigenspace"]):
    import eigenspace as es

TESTS = Path(__file__).parents[1] / "tests" / "_storage"
VALUES = [None, True, 0, -1, 1, 2, 7, 2**31, 2**70, 0.5, 1e308, "", "auto", [], [1], {}]
VALUES += [{"float": "nan"}, {"float": "inf"}, {"tuple": [0]}, {"dict": {}}, {"complex": "1j"}]
TYPES = ["?", "u1", "i8", "u8", "f2", "f4", ">f8", "g", "c16", "U3", "S1", "M8[s]"]
TYPES += ["i1", "i2", "i4", [("bfloat16", "u2")]]
ARRAY_EDITS = [
    lambda a: a[:0],
    lambda a: a[:-1],
    lambda a: a[..., :-1],
    lambda a: a[None],
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: a + 1,
    lambda a: a - 1,
    lambda a: a.flat[0],
    lambda a: np.concatenate([a, a]),
    *(lambda a, by=by: a * by for by in (0, -1, 100, 1e300, np.nan, np.inf)),
    *(lambda a, to=to: a.astype(to) for to in TYPES),
]
# Each method that is tried, with its arguments after the rows.
METHODS = dict.fromkeys(["transform", "predict", "predict_proba", "identify", "kneighbors"], ())
METHODS |= dict.fromkeys(["radius_neighbors", "reconstruct", "reconstruction_error"], ())
METHODS |= dict.fromkeys(["hotelling_t2", "score_samples", "partial_fit", "add"], ())
METHODS |= {"search": (2,), "within": (20.0,)}


def seeds():
    """The members of each released file, and of each test model as it is saved today."""
    files = sorted(TESTS.glob("saved-v*/*"))
    suite = runpy.run_path(str(TESTS / "test_saved_models.py"))
    models = [make() for make in suite["MODELS"].values()]
    models += [es.NearestNeighbors(n_neighbors=2).fit(scipy.sparse.csr_array(suite["X"]))]
    for model in models:
        model.save(file := io.BytesIO())
        files.append(io.BytesIO(file.getvalue()))
    return [dict(np.load(file)) for file in files]


def places(node):
    """Every (container, key) in a manifest."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def scramble(content, source):
    content = bytearray(content)
    for _ in range(source.ConsumeIntInRange(1, 4)):
        content[source.ConsumeIntInRange(0, len(content) - 1)] = source.ConsumeUInt(1)
    return bytes(content)


def edited_file(source):
    arrays = dict(source.PickValueInList(SEEDS))
    manifest = json.loads(arrays.pop("manifest").tobytes())
    for _ in range(source.ConsumeIntInRange(0, 3)):
        if arrays and source.ConsumeBool():
            name = source.PickValueInList(list(arrays))
            with contextlib.suppress(Exception):  # NumPy refuses some edits of some types
                arrays[name] = source.PickValueInList(ARRAY_EDITS)(arrays[name])
        else:
            spots = list(places(manifest))
            node, key = source.PickValueInList(spots)
            value = source.PickValueInList(VALUES + [other[at] for other, at in spots])
            node[key] = json.loads(json.dumps(value))
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    raw = source.ConsumeIntInRange(0, 2 * len(arrays) + 8)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for at, (name, array) in enumerate(arrays.items(), start=2):
            np.save(member := io.BytesIO(), array)
            content = member.getvalue()
            # Only a member that starts on 64 bytes is mapped. 34 bytes are the fixed fields.
            info = zipfile.ZipInfo(f"{name}.npy")
            zeros = -(file.tell() + 34 + len(info.filename)) % 64
            info.extra = struct.pack(f"<HH{zeros}x", 0xD935, zeros)
            archive.writestr(info, scramble(content, source) if at == raw else content)
    return scramble(file.getvalue(), source) if raw == 1 else file.getvalue()


def try_one(data):
    PATH.unlink(missing_ok=True)  # the last model may still map it
    PATH.write_bytes(edited_file(atheris.FuzzedDataProvider(data)))
    for mmap in (False, True):
        try:
            model = es.load(PATH, mmap=mmap)
        except ValueError:
            continue
        use(model)


def use(model):
    rows = np.arange(18.0).reshape((3, 2, 3) if isinstance(model, es.FaceRecognizer) else (3, 6))
    for name, arguments in METHODS.items():
        with contextlib.suppress(ValueError, TypeError):
            if hasattr(model, name):
                getattr(model, name)(rows, *arguments)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    SEEDS = seeds()
    with tempfile.TemporaryDirectory() as folder:
        PATH = Path(folder, "model.npz")
        # Inputs are short, and may be long enough for several edits from the start.
        atheris.Setup([sys.argv[0], "-len_control=0", "-max_len=48", *sys.argv[1:]], try_one)
        atheris.Fuzz()

"""The public names can be imported, and the API reference lists them as they are."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eigenspace as es

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## `?(.+?)`?\n((?s:.*?))(?=^## |\Z)", PAGE, re.MULTILINE))
CLASSES = [name for name in es.__all__ if name[0].isupper()]


def squeezed(text):
    return re.sub(r"\s", "", text).replace("'", '"').replace(",)", ")")


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return squeezed(f"{name}{inspect.Signature(bare)}")


def fitted(name):
    if name == "Basis":
        return es.Basis.dct(4)
    if name == "Index":
        return es.Index()
    return getattr(es, name)().fit(np.random.default_rng(0).random((24, 4)), np.arange(24) % 3)


@pytest.mark.parametrize("name", CLASSES)
def test_reference_lists_every_member(name):
    model, text = fitted(name), SECTIONS[name]
    text += "".join(SECTIONS[other] for other in re.findall(r"members of\s\[`(\w+)`", text))
    expected, arguments = [], {}
    if name == "Index":
        expected = [call(name, type(model))]
    elif name != "Basis":
        text += SECTIONS["Every estimator"]
        expected, arguments = [call(name, type(model))], model.get_params()
    for member in dir(model):
        if not member.startswith("_") and member not in arguments:
            if name == "LocalOutlierFactor":
                model.novelty = member != "fit_predict"
            value = getattr(model, member)
            expected.append(f"`{call(member, value) if callable(value) else member}`")
    assert [entry for entry in expected if entry not in squeezed(text)] == []


@pytest.mark.parametrize("name", CLASSES)
def test_reference_lists_no_member_that_is_gone(name):
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", SECTIONS[name], re.MULTILINE))
    assert set(re.findall(r"`(\w+)", first_cells)) <= set(dir(fitted(name)))


@pytest.mark.parametrize(
    ("module", "section"), [(es, "Functions"), (es.plot, "plot"), (es.reference, "reference")]
)
def test_reference_lists_every_function(module, section):
    names = [name for name in module.__all__ if name not in SECTIONS]
    calls = [call(name, getattr(module, name)) for name in names]
    assert [entry for entry in calls if entry not in squeezed(SECTIONS[section])] == []


def test_names_that_are_imported_on_first_use_work_in_a_new_process(tmp_path):
    fitted("KNeighborsClassifier").save(tmp_path / "model.npz")
    script = """
import pickle, sys
import eigenspace as es
assert set(es.__all__) <= set(dir(es)) and not hasattr(es, "nothing")
assert pickle.loads(pickle.dumps(es.load(sys.argv[1]))).classes_.tolist() == [0, 1, 2]
from eigenspace import *
assert Basis is es.basis.Basis and load_images is es.faces.load_images
assert not {"matplotlib", "PIL", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.npz"], check=True)

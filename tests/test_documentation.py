import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import pathlearn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_reference_documents_exactly_the_public_objects():
    paths = re.findall(r"^::: (\S+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    documented = {path.rpartition(".")[2]: pkgutil.resolve_name(path) for path in paths}
    assert documented == {name: getattr(pathlearn, name) for name in pathlearn.__all__}


@pytest.mark.parametrize(
    "name",
    [
        "signatures.signature",
        "signatures.labels",
        "signatures.functional",
        "signatures.online",
        "kernels.signature_kernel",
        "weights.weight",
        "nn.family",
    ],
)
def test_docstring_examples_pass(name):
    failure_count, example_count = doctest.testmod(importlib.import_module(f"pathlearn.{name}"))
    assert example_count > 0
    assert failure_count == 0


def read_code_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page)], ids=lambda page: page.stem
)
def test_code_blocks_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(read_code_blocks(page)), {"__name__": "example"})


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda s: s.stem)
def test_examples_draw_their_pictures(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name, "--small"])
    pyplot.switch_backend("agg")
    assert runpy.run_path(str(script), run_name="__main__")["ax"].has_data()
    pyplot.close("all")
    assert (tmp_path / f"{script.stem}.png").exists()
    assert (ROOT / f"docs/examples/{script.stem}.png").exists()

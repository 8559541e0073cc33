"""The manual's examples run, and its API page is whole. A block marked `py` needs a cluster, and is only compiled."""

import re

import matplotlib.pyplot as plt
import pytest
from samples import ROOT

import gpuevo

PAGES = [
    path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "```py" in path.read_text("utf-8")
]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_the_examples_run(path, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"^```(py|python)\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        compiled = compile(code, path.name, "exec")
        if language == "python":
            exec(compiled, names)
    plt.close("all")


def test_the_api_page_lists_every_public_name():
    modules = [name for name in gpuevo.__all__ if hasattr(getattr(gpuevo, name), "__all__")]
    public = {f"{module}.{name}" for module in modules for name in getattr(gpuevo, module).__all__}
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert set(re.findall(r"^::: gpuevo\.(.*)", page, re.MULTILINE)) == public | set(gpuevo.__all__) - set(modules)

"""Every notebook runs at its tiny size, and is committed with clean outputs.

Cells run in this process, and at the tiny size use the shapes of `test_contract.py`, so little is compiled twice.
"""

import ast
import dataclasses
import json
import re

import matplotlib.pyplot as plt
import pytest
from samples import ROOT

from gpuevo.datasets.entries import ENTRIES

each_notebook = pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]


@pytest.mark.slow
@each_notebook
def test_it_runs_and_draws_without_public_data(path, monkeypatch, tmp_path):
    drawn = []

    def show():
        for number in plt.get_fignums():
            drawn.append(plt.figure(number).draw_without_rendering())
        plt.close("all")

    for name, entry in list(ENTRIES.items()):
        monkeypatch.setitem(ENTRIES, name, dataclasses.replace(entry, url=None))
    monkeypatch.setenv("GPUEVO_NOTEBOOKS", "tiny")
    monkeypatch.setenv("GPUEVO_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", show)
    plt.close("all")

    names = {"__name__": "__main__"}
    for number, cell in enumerate(code_cells(path), 1):
        # As in a notebook, the value of an expression is shown, and so is a figure that is left open.
        statements = ast.Interactive(ast.parse("".join(cell["source"])).body)
        exec(compile(statements, f"{path.name}, cell {number}", "single"), names)
        show()
    assert len(drawn) == path.read_text("utf-8").count('"image/png"') > 0


@each_notebook
def test_it_is_committed_run_from_the_top_without_warnings_or_paths(path):
    cells = code_cells(path)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell["outputs"]):
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        text = "".join(output.get("text") or output["data"]["text/plain"])
        assert not re.search(r"(?<![\w:/.)\]])/\w+/\w|\b[A-Z]:\\", text), text

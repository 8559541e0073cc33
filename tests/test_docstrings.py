"""Every public function, class and method says what it takes and returns, and its examples run."""

import dataclasses
import doctest
import inspect
import re
from typing import Protocol

import matplotlib.pyplot as plt
import pytest
from released_interface import own_members, public_objects

import gpuevo

PUBLIC = {name: value for name, value in public_objects().items() if callable(value)}
METHODS = {
    f"{name}.{member}": getattr(value, member)
    for name, value in PUBLIC.items()
    if inspect.isclass(value)
    for member in own_members(value)
    if inspect.isfunction(getattr(value, member, None)) or inspect.ismethod(getattr(value, member, None))
}


def documented(docstring, *sections):
    """The names that are described under the headings `sections`."""
    bodies = re.findall(rf"^(?:{'|'.join(sections)}):\n((?: +.*\n?)+)", docstring, re.MULTILINE)
    return set(re.findall(r"^    \**(\w+):", "".join(bodies), re.MULTILINE))


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_arguments_and_results_are_described(name):
    value = (PUBLIC | METHODS)[name]
    docstring, signature = inspect.getdoc(value) or "", inspect.signature(value)
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    sections = ("Args", "Attributes") if is_record else ("Args",)
    assert docstring
    if Protocol not in getattr(value, "__bases__", ()):
        assert set(signature.parameters) - {"self"} <= documented(docstring, *sections)
    if not inspect.isclass(value) and signature.return_annotation is not None:
        assert re.search("^(Returns|Yields):", docstring, re.MULTILINE)


@pytest.mark.parametrize("name", [name for name, value in (PUBLIC | METHODS).items() if ">>>" in (value.__doc__ or "")])
def test_the_examples_run(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest((PUBLIC | METHODS)[name].__doc__, {}, name, None, 0)
    report = []
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples, out=report.append)
    plt.close("all")
    assert not outcome.failed, "".join(report)


def test_a_name_that_is_not_public_is_an_attribute_error():
    with pytest.raises(AttributeError):
        _ = gpuevo.no_such_name

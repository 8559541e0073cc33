"""Labels from a file of their own."""

import io

import pandas as pd
import pytest
from table_files import CLEAN, TEXT, read


@pytest.mark.parametrize(
    ("labels", "name", "values"),
    [
        ("0\n1\n0\n", "label", [0, 1, 0]),
        ("kind\n0\n1\n0\n", "kind", [0, 1, 0]),
        ("class 1\nclass 2\nclass 1\n", "label", ["class 1", "class 2", "class 1"]),
        ("label\ncat\ndog\nowl\n", "label", ["cat", "dog", "owl"]),
        (",y\n0,a\n1,b\n2,a\n", "y", ["a", "b", "a"]),
    ],
)
@pytest.mark.parametrize("table", [TEXT, TEXT + ",,\n,,\n"], ids=["clean", "empty rows"])
def test_labels_from_their_own_file(table, labels, name, values):
    pd.testing.assert_frame_equal(read(table, labels=io.StringIO(labels)), CLEAN.assign(**{name: values}))


def test_a_first_label_that_looks_like_a_header_is_warned_of():
    with pytest.warns(UserWarning, match="'cat' is taken for the first label"):
        assert read(TEXT, labels=io.StringIO("cat\ndog\ndog\n")).label.tolist() == ["cat", "dog", "dog"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [("0\n1\n", "2 labels, but the table has 3"), ("n\n0\n1\n0\n", "column 'n' already"), (TEXT, "one column")],
)
def test_labels_that_do_not_fit_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT, labels=io.StringIO(labels))


@pytest.mark.parametrize(
    ("labels", "warning"), [("cat\ndog\nowl\n", "'cat' .* first label"), ("pet\ncat\ndog\nowl\n", "'pet' .* name")]
)
def test_a_header_of_labels_that_only_the_row_count_shows_is_warned_of(labels, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read(TEXT, labels=io.StringIO(labels)).iloc[:, -1].tolist() == ["cat", "dog", "owl"]

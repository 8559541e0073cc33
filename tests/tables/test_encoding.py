import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import encode, mixed_table

from gpuevo.datasets.generated import board
from gpuevo.tables.binning import binner
from gpuevo.tables.columns import CategoricalColumn, NumericColumn
from gpuevo.tables.thresholds import choose_thresholds, short_threshold, sorting_order


def describe(X, y, categorical=None, class_weight=None, schema=None, capacity=10**6, **options):
    return encode(X, y, categorical, class_weight, schema, capacity, **options)[1]


def conditions(schema):
    return [str(schema.condition(test)) for test in range(1, schema.first_tests[-1])]


@settings(max_examples=500)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True))
def test_a_threshold_parts_its_two_values(pair):
    low, high = sorted(pair)
    assert low <= short_threshold(low, high) < high


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(3, 4, 3.5), (0.2971, 0.3018, 0.3), (-1, 1, 0), (1830, 2250, 2000), (5, np.inf, 5)]
)
def test_thresholds_have_few_digits(low, high, expected):
    assert short_threshold(low, high) == expected


def test_boundaries_lie_between_classes():
    values, labels = np.array([1.0, 2, 3, 3, 4, 5, 6]), np.array([0, 0, 0, 1, 1, 1, 0])
    thresholds, boundary, median, _ = choose_thresholds(values, labels, 100)
    assert thresholds.tolist() == [1.5, 2.5, 3.5, 4.5, 5.5]
    assert boundary.tolist() == [False, True, True, False, True]
    assert median == 3


def test_thinned_thresholds_keep_the_places_where_the_classes_change():
    X, y = board(100_000)
    thresholds = choose_thresholds(X[:, 0], y, 32)[0]
    assert len(thresholds) <= 32
    assert np.abs(thresholds[:, None] - [1 / 3, 2 / 3]).min(axis=0).max() < 5e-4


@pytest.mark.parametrize("tied", [False, True])
def test_a_coarse_search_finds_the_class_changes_that_a_full_one_does(tied, monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.random(300_000)
    labels = ((values > 0.2137) ^ (values > 0.7) ^ (values > 0.9999)).astype(np.uint8)
    if tied:  # a frequent value of a class of its own, between two gaps that no stride meets
        values[:40_000], labels[:40_000] = 0.4321, 2
    coarse = choose_thresholds(values, labels, 40)[0]
    monkeypatch.setattr("gpuevo.tables.thresholds.COARSE_GAPS", len(values))
    assert coarse.tolist() == choose_thresholds(values, labels, 40)[0].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize(
    "shape", [lambda z: z, lambda z: np.exp(8 * z), lambda z: 1.7e9 + z, lambda z: z * 1e-42, lambda z: z * 4e307]
)
def test_the_look_up_table_counts_thresholds_as_a_binary_search_does(dtype, count, shape):
    rng = np.random.default_rng(count)
    thresholds = np.unique(shape(rng.normal(size=count)))
    edges = [thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf), [np.inf, -np.inf, 0]]
    with np.errstate(over="ignore"):
        values = np.concatenate([shape(rng.normal(size=20_000)), *edges]).astype(dtype)
    counts = binner(thresholds, len(values))(np.append(values, dtype(np.nan)))
    assert counts[:-1].tolist() == np.searchsorted(thresholds, values).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sorting_order_sorts_any_numbers(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    odd = [0.0, -0.0, np.inf, -np.inf, limits.max, limits.min, limits.smallest_subnormal, -limits.smallest_subnormal]
    close = (1 + limits.eps * rng.integers(50, size=1000)) * rng.choice([-1, 1], 1000)
    values = rng.permutation(np.concatenate([odd * 9, close, rng.normal(size=1000)])).astype(dtype)
    order = sorting_order(values)
    assert sorted(order) == list(range(len(values)))
    assert values[order].tolist() == sorted(values.tolist())


def test_column_kinds():
    X, y = mixed_table()
    X = X.assign(code=pd.Categorical(X.ties), nullable=X.ties.astype("Int64"), boxed=X.real.astype(object))
    kinds = {column.name: type(column) for column in describe(X, y, categorical=["huge"]).columns}
    assert {name for name, kind in kinds.items() if kind is CategoricalColumn} == {
        "colour",
        "town",
        "flag",
        "huge",
        "code",
    }
    assert kinds["ties"] is kinds["nullable"] is kinds["boxed"] is NumericColumn


def test_every_container_gives_the_same_tests():
    X, y = mixed_table()
    expected = conditions(describe(X, y))
    assert conditions(describe(pa.Table.from_pandas(X), list(y))) == expected
    assert conditions(describe(X.convert_dtypes(dtype_backend="pyarrow"), y.astype("category"))) == expected
    numbered = conditions(describe(X.set_axis(range(X.shape[1]), axis=1), y))
    assert conditions(describe(X.to_numpy().tolist(), y.to_numpy())) == numbered


def test_conditions_and_their_opposites_read_as_they_act():
    X = pd.DataFrame({"size": [1, 2, np.nan, 2], "pet": ["cat", "dog", None, "eel, electric"]})
    schema = describe(X, [0, 1, 0, 1])
    texts = {str(c): str(c.negated()) for c in map(schema.condition, range(1, schema.first_tests[-1]))}
    assert texts["size <= 1.5"] == "(size > 1.5 or missing)"
    assert texts["(size <= 1.5 or missing)"] == "size > 1.5"
    assert texts["size is missing"] == "size is not missing"
    assert texts["pet = cat"] == "pet != cat"
    assert texts["pet in {cat, 'eel, electric'}"] == "pet not in {cat, 'eel, electric'}"
    assert texts["pet in {dog, <missing>}"] == "pet not in {dog, <missing>}"
    values, _ = schema.values(X, [0, 1])
    for condition in map(schema.condition, range(1, schema.first_tests[-1])):
        assert (condition.holds(values[condition.column]) != condition.negated().holds(values[condition.column])).all()


@pytest.mark.parametrize("capacity", [25, 60, 300])
def test_the_tests_fit_the_capacity(capacity):
    with pytest.warns(UserWarning, match="to fit memory_budget, . of the 8 columns keep only"):
        assert capacity // 2 < describe(*mixed_table(), capacity=capacity).first_tests[-1] <= capacity


def test_class_weights():
    X, y = [[0], [1], [2], [3]], ["a", "a", "a", "b"]
    assert describe(X, y, class_weight="balanced").class_weight == pytest.approx([2 / 3, 2])
    assert describe(X, y, class_weight={"b": 5}).class_weight.tolist() == [1, 5]


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (np.empty((0, 2)), [], {}, "no rows"),
        ([[1], [2]], [1, 1], {}, "only one class"),
        ([[1], [2]], [0, 1, 0], {}, "each of the 2 rows"),
        ([[1], [2]], [0.5, 1], {"regression": False}, "continuous"),
        ([[1], [2]], [0, np.inf], {}, "continuous"),
        ([[1], [2]], ["a", None], {}, "missing .* position 1"),
        ([1, 2], [0, 1], {}, "rows and columns"),
        ([[1], [2]], [0, 1], {"categorical": ["age"]}, "no column 'age'"),
        ([[1], [2]], [0, 1], {"class_weight": {0: -1}}, "not negative"),
        ([[1], [2]], [0, 1], {"class_weight": {"0": 2}}, "the classes are 0, 1"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), [0, 1], {}, "more than one column is named 'a'"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"] * 2)}), [0, 1], {}, "'day' holds dates"),
        (pd.DataFrame({"tags": [[1], [2]]}), [0, 1], {}, "'tags' holds lists"),
    ],
)
def test_bad_tables_are_explained(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        describe(X, y, **options)


def test_new_rows_must_suit_the_schema():
    X, y = mixed_table()
    schema = describe(X, y)
    with pytest.raises(ValueError, match="lacks columns that training had: 'ties'"):
        describe(X.drop(columns="ties"), y, schema=schema)
    with pytest.raises(ValueError, match="'real' held numbers in training, but now holds 'many'"):
        list(encode(X.assign(real="many"), y, None, None, schema, 4096)[0].pieces())
    with pytest.raises(ValueError, match="classes that training did not have: 'other'"):
        describe(X, y.replace("class 0", "other"), schema=schema)


def test_a_frames_numbers_are_labels_not_positions():
    X = pd.DataFrame({1: [5, 6, 5], 2: [0.5, 0.1, 0.2]})
    schema = describe(X, [0, 1, 0], categorical=[1])
    assert [type(column) for column in schema.columns] == [CategoricalColumn, NumericColumn]
    assert schema.values(X[[2, 1]], [1])[0][1].tolist() == [0.5, 0.1, 0.2]


def test_a_category_is_known_by_its_text_too():
    schema = describe(pd.DataFrame({"zone": ["1", "1", "2"]}), [0, 0, 1])
    assert schema.values(pd.DataFrame({"zone": [2, 1]}), [0])[0][0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, range(39)), "-"], "not numbers, because it holds '-'"),
        ([f"2020-01-{day}" for day in range(40)], "an id or a date"),
        (2**60 + np.arange(40), "beyond 2"),
    ],
)
def test_a_column_that_is_likely_misread_is_warned_of(column, message):
    with pytest.warns(UserWarning, match=message):
        describe(pd.DataFrame({"a": column}), np.arange(40) % 2)

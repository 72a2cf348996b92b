"""What users pass becomes numeric rows, in place where possible, or a clear error."""

import decimal
import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import zarr
from numpy.testing import assert_array_equal

from eigenspace._input.arrays import raise_not_finite, read_rows, read_weights
from eigenspace._input.frames import feature_names

GAP = [[1.0, np.nan], [3.0, 4.0]]
LISTS = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", "i8", "?"])
def test_arrays_are_read_in_place(dtype):
    X = np.ones((6, 4), dtype)[::2, ::-1]
    assert np.shares_memory(read_rows(X), X)


@pytest.mark.parametrize(
    "X",
    [
        [[1, None], [3, 4]],
        [[1, pd.NA], [3, 4]],
        np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]]),
        list(np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])),
        [[1.0, np.nan], np.ma.array([3, 4])],
        pd.DataFrame({"a": [1, 3], "b": pd.array([None, 4], dtype="Int64")}),
        pd.DataFrame({"a": [1, 3], "b": pd.array([None, 4], dtype="float32[pyarrow]")}),
        pd.DataFrame({"a": [decimal.Decimal(1), 3], "b": [pd.NA, 4]}),
        pd.DataFrame({"a": [1, 3], "b": pd.Categorical([None, 4])}),
        pl.DataFrame({"a": [1, 3], "b": [None, 4]}),
        pl.DataFrame({"a": [decimal.Decimal(1), decimal.Decimal(3)], "b": [None, 4]}),
        pl.DataFrame({"a": [[1, None], [3, 4]]}),
        pa.table({"a": [decimal.Decimal(1), decimal.Decimal(3)], "b": [None, 4]}),
        pa.record_batch({"a": [[1, None], [3, 4]]}),
    ],
)
def test_hidden_gaps_become_nan(X):
    assert_array_equal(read_rows(X), GAP)


def test_a_masked_row_after_plain_ones_keeps_its_gap():
    assert_array_equal(read_rows([[3, 4], np.ma.array([1, 2], mask=[0, 1])]), GAP[::-1])


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"e": LISTS}),
        pd.Series(LISTS),
        pd.Series(LISTS).to_numpy(),
        pd.DataFrame({"e": pd.array(LISTS, dtype=pd.ArrowDtype(pa.list_(pa.float32())))}),
        pl.DataFrame({"e": LISTS}),
        pl.DataFrame({"e": LISTS}, schema={"e": pl.Array(pl.Float32, 3)}),
        pl.Series([[0.0], *LISTS])[1:],
        pa.table({"e": LISTS}),
    ],
)
def test_one_column_of_lists_gives_rows_without_names(X):
    assert_array_equal(read_rows(X), LISTS)
    assert feature_names(X, 3) is None


@pytest.mark.parametrize("read", [pd.read_parquet, pl.read_parquet])
def test_parquet_embeddings_keep_their_type(read, tmp_path):
    X = np.arange(12, dtype=np.float32).reshape(4, 3)
    pd.DataFrame({"e": list(X)}).to_parquet(tmp_path / "e.parquet")
    assert_array_equal(read_rows(read(tmp_path / "e.parquet")), X, strict=True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
class TestFrames:
    def test_booleans_and_integers_mix_with_floats(self, frame):
        X = frame({"a": [True, False], "b": [2, 3], "c": [0.5, 1.5]})
        assert_array_equal(read_rows(X), np.array([[1, 2, 0.5], [0, 3, 1.5]]), strict=True)
        assert feature_names(X, 3).tolist() == ["a", "b", "c"]

    @pytest.mark.parametrize(
        ("column", "fault"),
        [
            (["x", "y"], "text|not numbers"),
            (["1", "2"], "text|not numbers"),
            (np.array(["2020-01-01", "2020-01-02"], "datetime64[ms]"), "not numbers"),
            (LISTS, "only column"),
            ([[1.0], [1.0, 2.0]], "1 in row 0 and 2 in row 1"),
            ([[1.0], None], "none in row 1"),
        ],
    )
    def test_a_bad_column_is_named(self, frame, column, fault):
        with pytest.raises(ValueError, match=f"Column 'city'.*({fault})"):
            read_rows(frame({"a": [1.0, 2.0], "city": column}))


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        read_rows(pl.LazyFrame({"a": [1.0]}))


@pytest.mark.parametrize("kind", [enum.StrEnum, lambda *args: enum.Enum(*args, type=str)])
def test_column_names_become_plain_strings(kind):
    members = list(kind("Column", {"AGE": "age", "HEIGHT": "height"}))
    names = feature_names(pd.DataFrame([[1, 2]], columns=pd.Index(members, dtype=object)), 2)
    assert [(type(name), name) for name in names] == [(str, "age"), (str, "height")]


def test_mixed_column_names_are_refused():
    with pytest.raises(TypeError, match="mix strings"):
        feature_names(pd.DataFrame({"a": [1], 0: [2]}), 2)


@pytest.mark.parametrize(
    ("X", "fault"),
    [
        ([1, 2], "Reshape your data"),
        (np.ones((2, 2, 2)), "Reshape your data"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones((2, 0)), "0 feature"),
        ([[1, 2], [3]], "rectangular"),
        ([["a", "b"]], "text"),
        ([[1j]], "Complex"),
        (np.zeros((2, 2), "datetime64[s]"), "not numbers"),
    ],
)
def test_bad_arrays_are_refused(X, fault):
    with pytest.raises(ValueError, match=fault):
        read_rows(X)


def test_sparse_input_becomes_compressed_with_each_cell_once():
    assert read_rows(sp.lil_array(np.eye(3)), sparse=True).format == "csr"
    csc = sp.csc_matrix(np.eye(3))
    assert np.shares_memory(read_rows(csc, sparse=True).data, csc.data)
    repeated = sp.csr_array(([1.0, 2.0], [0, 0], [0, 2]), shape=(1, 2))
    assert read_rows(repeated, sparse=True).data.tolist() == [3]
    assert repeated.data.tolist() == [1, 2]
    frame = pd.DataFrame(np.eye(3)).astype(pd.SparseDtype(float, 0))
    assert read_rows(frame, sparse=True).nnz == 3
    with pytest.raises(TypeError, match="Sparse"):
        read_rows(csc)


def test_on_disk_arrays_stay_unread_only_on_request(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        for stored in (file.create_dataset("x", data=LISTS), zarr.array(np.array(LISTS))):
            assert not isinstance(read_rows(stored, on_disk=True), np.ndarray)
            assert_array_equal(read_rows(stored), np.array(LISTS), strict=True)


@pytest.mark.parametrize(
    "kind", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array, zarr.array]
)
def test_the_first_bad_cell_is_located(kind):
    X = np.zeros((3000, 400), np.float32)
    raise_not_finite(kind(X))
    X[2700, 7], X[2800, 2] = np.nan, -np.inf
    with pytest.raises(ValueError, match="NaN at row 2700, column 7"):
        raise_not_finite(kind(X))
    with pytest.raises(ValueError, match="infinity at row 2800, column 2"):
        raise_not_finite(kind(X), allow_nan=True)


@pytest.mark.parametrize(
    ("weights", "fault"),
    [
        ([1, -1], "-1.0 at row 1"),
        ([np.nan, 1], "nan at row 0"),
        ([1, np.inf], "inf at row 1"),
        ([0, 0], "zero for every row"),
        ([1], "each of the 2 rows"),
        ([1j, 1], "real number"),
    ],
)
def test_bad_weights_are_refused(weights, fault):
    with pytest.raises(ValueError, match=fault):
        read_weights(weights, 2)


@pytest.mark.parametrize("values", [["1", "2"], np.array([1, 2], "M8[ns]")])
def test_an_arrow_column_that_is_not_numbers_is_named(values):
    with pytest.raises(ValueError, match="Column 'odd' holds"):
        read_rows(pa.table({"a": [1.0, 2.0], "odd": values}))

"""Layouts beside the plain long and wide ones, and what a table holds beside its data."""

import logging
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import SignatureRegressor, read_file, read_frame
from pathlearn.errors import InputError


@pytest.fixture
def spectra(rng):
    """A wide frame of smooth curves, indexed by id."""
    positions = np.arange(900, 1100, 10)
    values = rng.uniform(1, 3, (8, 1)) * np.sin(positions / 150)
    return pd.DataFrame(values, [f"S{index}" for index in range(8)], positions)


@pytest.fixture
def visits(rng):
    return pd.DataFrame(
        {"id": np.arange(10).repeat(4), "t": np.tile(np.arange(4), 10), "x": rng.normal(size=40)}
    )


@pytest.mark.parametrize("position_name", ["Wavelength (nm)", "x"])
def test_curves_in_columns_are_samples(read_text, spectra, position_name):
    frame = spectra.T.rename_axis(position_name).reset_index()
    indexed = read_frame(spectra.T, layout="transposed")
    for X, _ in (read_frame(frame), read_text(frame.to_csv(index=False)), indexed):
        assert_allclose(np.asarray(X)[..., 0], spectra)
        assert X.ids.tolist() == spectra.index.tolist()
        assert_array_equal(X.shared_clock(), spectra.columns)
    assert read_frame(frame, time=position_name)[0].shape == (1, 20, 8)


@pytest.mark.parametrize("labels", [list(range(8)), ["hard", "soft"] * 4])
def test_target_may_be_a_row_of_a_transposed_table(read_text, spectra, labels):
    frame = spectra.assign(y=labels)[["y", *spectra.columns]].T.rename_axis("nm")
    X, y = read_text(frame.to_csv(), target="y")
    assert_allclose(np.asarray(X)[..., 0], spectra)
    assert y.tolist() == labels


def test_wide_table_with_a_sorted_first_column_is_not_transposed(spectra):
    frame = spectra.assign(frequency=np.arange(8) + 0.5)[["frequency", *spectra.columns]]
    assert read_frame(frame)[0].shape == (8, 20, 1)


def test_rows_with_one_id_are_replicates(read_text, spectra):
    X, _ = read_text(pd.concat([spectra] * 3).rename_axis("id").to_csv(), id="id")
    assert X.shape == (24, 20, 1)
    assert X.ids.tolist() == spectra.index.tolist() * 3


@pytest.mark.parametrize("names", [("test", "value"), ("what", "x")])
@pytest.mark.parametrize("delay", [0, 0.5])
def test_each_kind_of_a_tidy_table_is_a_channel(visits, names, delay):
    low = visits.assign(kind="low", unit="mg")
    high = visits.assign(kind="high", unit="g", x=visits["x"] + 50, t=visits["t"] + delay)
    frame = pd.concat([low, high]).sort_values(["id", "t"], ignore_index=True)
    frame = frame.rename(columns=dict(zip(("kind", "x"), names, strict=True)))
    with pytest.warns(UserWarning, match="unit"):
        X, _ = read_frame(frame, id="id", time="t")
    assert X.channels == ("high", "low")
    for channel, expected in zip(X.values.T, (high, low), strict=True):
        assert_array_equal(channel[~np.isnan(channel)], expected["x"])


def test_text_that_changes_along_a_path_is_a_category(visits):
    frame = visits.assign(
        ill=["Y", "N", None, "N"] * 10,
        ward=["a", "a", "a", "b"] * 10,
        site=np.repeat(["p", "q"], 20),
    )
    with pytest.warns(UserWarning, match=r"site \(text\)"):
        X, _ = read_frame(frame, id="id", time="t")
    assert X.channels == ("x", "ill=N", "ill=Y", "ward=a", "ward=b")
    assert_array_equal(X[0][:, 2:4].T, [[1, 0, np.nan, 0], [1, 1, 1, 0]])
    X, _ = read_frame(frame, id="id", time="t", channels="x", static="site")
    assert (X.static_names, X.static[0].tolist()) == (("site=p", "site=q"), [1, 0])


def test_model_reads_other_levels_than_it_was_fitted_on(visits):
    def read_sites(sites):
        frame = visits.assign(site=np.repeat(sites, 40 // len(sites)))
        return read_frame(frame, id="id", time="t", static="site")[0]

    model = SignatureRegressor(1, penalty=1e-9).fit(read_sites(["p", "q"]), [1] * 5 + [3] * 5)
    assert_allclose(model.predict(read_sites(["q"])), 3, atol=1e-6)
    with pytest.warns(UserWarning, match="site=r"):
        assert_allclose(model.predict(read_sites(["r"])), 2, atol=1e-6)


@pytest.mark.parametrize("name", ["record", "Unnamed: 0", "index"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_column_that_counts_the_rows_is_left_out(visits, name, is_shuffled):
    frame = visits.assign(**{name: np.arange(40) + 7})
    frame = frame.sample(frac=1, random_state=0) if is_shuffled else frame
    with pytest.warns(UserWarning, match="counts the rows"):
        assert read_frame(frame, id="id", time="t")[0].channels == ("x",)


def test_integer_channels_are_kept(visits, rng):
    frame = visits.assign(visit=visits["t"] + 1, volume=rng.permutation(4000)[:40])
    assert read_frame(frame, id="id", time="t")[0].channels == ("x", "visit", "volume")


@pytest.mark.parametrize(
    "labels", [["Total"], [""], ["Subtotal A"], ["MEAN:"], ["Average", "SD", "Max"]]
)
def test_summary_rows_are_left_out(read_text, spectra, labels):
    summaries = pd.DataFrame([spectra.mean()] * len(labels), labels)
    content = pd.concat([spectra, summaries]).rename_axis("id").to_csv()
    with pytest.warns(UserWarning, match="line 10.*summary row"):
        assert len(read_text(content, id="id")[0]) == 8


def test_sample_or_class_with_the_name_of_a_statistic_is_kept(read_text, spectra):
    assert len(read_text(spectra.rename({"S7": "Max"}).rename_axis("id").to_csv(), id="id")[0]) == 8
    content = spectra.set_axis(["good", "average"] * 4).rename_axis("y").to_csv()
    assert len(read_text(content, target="y")[0]) == 8


def read_classes(read_text, labels):
    content = "y,1,2,3\n" + "".join(f"{label},0.5,0.1,0.3\n" for label in labels)
    return [None if pd.isna(label) else label for label in read_text(content, target="y")[1]]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["None", "Mild", "NA", ""], ["None", "Mild", None, None]),
        (["a", "A", "Aa", "AA"], ["a", "A", "Aa", "AA"]),
        (["EU", "NA", "#N/A"], ["EU", "NA", None]),
        (["+", "-"], ["+", "-"]),
        (["1", "None", "-", "2"], [1, None, None, 2]),
    ],
)
def test_classes_are_told_from_missing_values(read_text, labels, expected):
    assert read_classes(read_text, labels) == expected


def test_case_of_a_word_is_folded_with_a_warning(read_text):
    with pytest.warns(UserWarning, match="'HIGH' as 'high'"):
        labels = read_classes(read_text, ["HIGH", "high", "high", "high.", "No", "No", "no"])
    assert labels == ["high"] * 4 + ["No"] * 3


def test_ids_differ_by_case_and_by_each_column():
    frame = pd.DataFrame(
        {"a": ["p/q", "p", "P", "P"], "b": ["r", "q/r", "s t", "s\u00a0t "], "x": 1.0}
    )
    assert read_frame(frame, id=["a", "b"])[0].lengths.tolist() == [1, 1, 2]


def test_decimal_columns_are_numbers(tmp_path):
    frame = pd.DataFrame({"t": [Decimal(1), Decimal(0)], "x": [Decimal("2.50"), None]})
    frame.to_parquet(tmp_path / "data.parquet")
    for X, _ in (read_frame(frame, time="t"), read_file(tmp_path / "data.parquet", time="t")):
        assert_array_equal(X.values[:, 0], [np.nan, 2.5])


@pytest.mark.parametrize("options", [{}, {"id": "sample", "target": "y"}])
def test_targets_in_a_second_file_are_joined_by_id(read_text, tmp_path, spectra, options):
    targets = pd.DataFrame({"sample": ["S7", "S2", "S0", "other"], "y": [7, 2, 0, 9]})
    targets.to_csv(tmp_path / "y.csv", index=False)
    content = spectra.rename_axis("sample").to_csv()
    _, y = read_text(content, target_file=tmp_path / "y.csv", **options)
    assert_array_equal(y, [0, np.nan, 2, np.nan, np.nan, np.nan, np.nan, 7])
    pd.concat([targets, targets.assign(y=5)]).to_csv(tmp_path / "y.csv", index=False)
    with pytest.raises(InputError, match="different targets for the id 'S7'"):
        read_text(content, id="sample", target="y", target_file=tmp_path / "y.csv")


def test_causal_targets_in_a_second_file_are_joined_by_time(read_text, tmp_path, visits):
    visits.rename(columns={"x": "y"})[:0:-1].to_csv(tmp_path / "y.csv", index=False)
    roles = {"id": "id", "time": "t", "target": "y", "causal": True}
    _, y = read_text(visits.to_csv(index=False), **roles, target_file=tmp_path / "y.csv")
    assert_allclose(y.ravel(), [np.nan, *visits["x"][1:]])


def test_reader_logs_one_line(visits, caplog):
    with caplog.at_level(logging.INFO, "pathlearn"):
        read_frame(visits.assign(z=1.0), id="id", time="t", channels="x")
    assert caplog.messages == [
        "Read frame: layout long; samples 10; channels x; lengths 4; left out z (not named)"
    ]

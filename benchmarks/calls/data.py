"""Cases for the containers, the simulators, and the frame and file readers."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow.csv
from aeon.datasets import load_from_ts_file
from inputs import generate_ragged_paths, generate_random_walks
from skfda import FDataGrid

import pathlearn as pl
from calls import Case, Group

TS_HEADER = """\
@problemName a
@timestamps false
@univariate false
@equalLength true
@classLabel true a b
@data
"""


def generate_container_cases(scale):
    sample_count = 1_001 * scale
    X = generate_random_walks(sample_count, 97, 3)
    grid = np.linspace(0, 1, 97)
    yield Case(
        "`Paths`: 1,001* by 97, with times",
        partial(pl.Paths, X, grid),
        "scikit-fda",
        partial(FDataGrid, X, grid),
    )
    yield Case("Its `from_channels_first`", partial(pl.Paths.from_channels_first, X.mT.copy()))

    ragged_paths = generate_ragged_paths(sample_count, 3, missing_values=True)
    times = [np.arange(len(path)) / 7 for path in ragged_paths]
    yield Case(
        "`Paths`: 1,001* uneven, with gaps and times", partial(pl.Paths, ragged_paths, times)
    )
    paths = pl.Paths(ragged_paths, times)
    yield Case("Its `fill`", paths.fill)
    yield Case("Every other path of it", lambda: paths[::2])
    yield Case(
        "`TimeBlocks.split`: the same",
        lambda: list(pl.TimeBlocks().split(paths)),
        target=pl.TimeBlocks,
    )

    point_clouds = generate_ragged_paths(sample_count, 2)
    yield Case("`Measures`: 1,001* uneven", partial(pl.Measures, point_clouds))
    yield Case("`Inputs`: two of those", partial(pl.Inputs, paths, pl.Measures(point_clouds)))
    yield Case("`Scenarios`: 1,001* by 97", partial(pl.Scenarios, X[..., 0]))
    yield Case("`Fields.on_grid`: 1,001* by 97 by 3", partial(pl.Fields.on_grid, X))
    coordinates = point_clouds[: 31 * scale]
    field_values = [points[:, 0] for points in coordinates]
    yield Case("`Fields`: 31* scattered", partial(pl.Fields, field_values, coordinates))

    for simulator, parameters in (
        (pl.datasets.brownian, {}),
        (pl.datasets.geometric_brownian, {}),
        (pl.datasets.fractional_brownian, {"hurst": 0.3}),
    ):
        yield Case(
            f"`datasets.{simulator.__name__}`: 1,001*",
            partial(simulator, sample_count, **parameters),
        )
    yield Case("`paper_experiment`: the same", partial(pl.datasets.paper_experiment, sample_count))
    for functional in (pl.datasets.running_maximum, pl.datasets.floored_average):
        yield Case(
            f"`{functional.__name__}`: 1,001* uneven",
            partial(functional, generate_ragged_paths(sample_count, 1)),
        )
    lazy_paths = pl.datasets.brownian(sample_count, chunks=250)
    yield Case("`Lazy.compute`: 1,001* simulated in parts", lazy_paths.compute)
    yield Case("`load_tecator`", pl.datasets.load_tecator)


def build_long_frame(row_count):
    indices = np.arange(row_count)
    return pd.DataFrame({"id": indices // 97, "t": indices % 97, "x": np.sin(indices).round(6)})


def build_wide_frame(row_count):
    return pd.DataFrame(generate_random_walks(row_count, 1_001, 1)[..., 0]).add_prefix("a")


def group_with_pandas(frame):
    return [rows.to_numpy() for _, rows in frame.sort_values("t").groupby("id")[["x"]]]


def generate_frame_cases(scale):
    read_long_frame = partial(pl.read_frame, id="id", time="t")
    sorted_frame = build_long_frame(100_003 * scale)
    shuffled_frame = sorted_frame.sample(frac=1, random_state=0).assign(
        id=lambda frame: "n" + frame["id"].astype(str),
        t=lambda frame: pd.to_datetime(frame["t"], unit="D"),
    )
    for label, frame in (
        ("`read_frame`: 100,003* rows", sorted_frame),
        ("Shuffled, with text ids and dates", shuffled_frame),
    ):
        yield Case(
            label,
            partial(read_long_frame, frame),
            "pandas groupby",
            partial(group_with_pandas, frame),
        )
    yield Case("The first, from Polars", partial(read_long_frame, polars.from_pandas(sorted_frame)))
    yield Case("Wide: 101* rows of 1,001", partial(pl.read_frame, build_wide_frame(101 * scale)))


def write_csv(frame, file):
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pyarrow.table(frame), file, options)


def write_ts(paths, file):
    lines = [
        ":".join(",".join(f"{value:.5f}" for value in channel) for channel in path.T) + ":a\n"
        for path in paths
    ]
    file.write_text(TS_HEADER + "".join(lines))


def build_file_case(label, file, pandas_reader, **read_options):
    call = partial(pl.read_file, file, **read_options)
    return Case(label, call, "bare pandas", partial(pandas_reader, file))


def generate_file_cases(scale):
    frame = build_long_frame(1_000_000 * scale)
    build_long_file_case = partial(build_file_case, id="id", time="t")
    with tempfile.TemporaryDirectory() as directory:
        csv_file = Path(directory, "a.csv")
        write_csv(frame, csv_file)
        yield build_long_file_case("`read_file`: CSV of 1,000,000* rows", csv_file, pd.read_csv)

        parquet_file = Path(directory, "a.pq")
        frame.to_parquet(parquet_file)
        yield build_long_file_case("The same as Parquet", parquet_file, pd.read_parquet)

        write_csv(frame[: 101 * scale], csv_file)
        yield build_long_file_case("CSV of 101* rows", csv_file, pd.read_csv)

        frame[: 100_003 * scale].to_csv(csv_file, sep=";", decimal=",", index=False)
        pandas_reader = partial(pd.read_csv, sep=";", decimal=",")
        yield build_long_file_case("100,003* rows with decimal commas", csv_file, pandas_reader)

        write_csv(build_wide_frame(101 * scale), csv_file)
        yield build_file_case("Wide CSV: 101* rows of 1,001", csv_file, pd.read_csv)

        xlsx_file = Path(directory, "a.xlsx")
        frame[: 1_001 * scale].to_excel(xlsx_file, index=False)
        yield build_long_file_case("xlsx of 1,001* rows", xlsx_file, pd.read_excel)

        ts_file = Path(directory, "a.ts")
        for path_count in (3, 301):
            write_ts(generate_random_walks(path_count * scale, 53, 3), ts_file)
            yield Case(
                f"`read_ts`: {path_count}* cases",
                partial(pl.read_ts, ts_file),
                "aeon",
                partial(load_from_ts_file, str(ts_file)),
            )


GROUPS = {
    "containers": Group(
        generate_container_cases,
        {"Fields", "Inputs", "Lazy", "Measures", "Paths", "Scenarios", "TimeBlocks", "datasets"},
    ),
    "frames": Group(generate_frame_cases, {"read_frame"}),
    "files": Group(generate_file_cases, {"read_file", "read_ts"}),
}

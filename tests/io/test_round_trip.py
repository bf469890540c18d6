"""Any paths, written in any layout and format, are read back equal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import Paths, read_file, read_frame

WRITERS = {
    "a.csv": lambda frame, file: frame.to_csv(file, index=False),
    "b.csv": lambda frame, file: frame.to_csv(file, sep=";", decimal=",", encoding="utf-16"),
    "a.txt": lambda frame, file: frame.to_csv(file, sep=" ", na_rep="NA", index=False),
    "a.tsv.gz": lambda frame, file: frame.to_csv(file, sep="\t", index=False),
    "a.csv.xz": lambda frame, file: frame.to_csv(file, index=False, quoting=1),
    "a.zip": lambda frame, file: frame.to_csv(file, index=False, lineterminator="\r\n"),
    "a.xlsx": lambda frame, file: frame.to_excel(file, index=False, startrow=2, startcol=1),
    "a.parquet": lambda frame, file: frame.to_parquet(file, index=False),
    "frame": None,
}


def generate_paths(rng, layout):
    """With gaps, though never in all channels of a point. Only long layouts are ragged or dated."""
    is_long = layout in ("long", "tidy")
    sample_count = rng.integers(3, 8)
    channel_count = {"transposed": 1, "tidy": rng.integers(2, 4)}.get(layout, rng.integers(1, 4))
    lengths = rng.integers(3, 12, sample_count if is_long else 1) * np.ones(sample_count, int)
    values = [rng.normal(size=(n, channel_count)) * 10.0 ** rng.integers(-2, 5) for n in lengths]
    for path in values:
        path[1:, 1:][rng.random(path[1:, 1:].shape) < 0.2] = np.nan
    times = [rng.integers(1, 40, length).cumsum() / 4 for length in lengths]
    if is_long and rng.random() < 0.5:
        times = [np.datetime64("2023-12-30") + (4 * steps).astype("m8[h]") for steps in times]
    return Paths(
        values,
        times if is_long else times[0],
        channels=list("abc")[:channel_count],
        ids=[f"sample {index}" for index in rng.permutation(sample_count)],
    )


def tabulate_paths(paths, y, layout, rng):
    """Return the frame, and the arguments that read it."""
    if layout == "transposed":
        frame = pd.DataFrame(np.asarray(paths)[..., 0].T, columns=paths.ids)
        return frame.assign(nm=paths.shared_clock())[["nm", *paths.ids]], {"layout": layout}
    if layout == "wide":
        names = [f"{name} {t}" for t in paths.shared_clock() for name in paths.channels]
        frame = pd.DataFrame(np.reshape(paths, (len(paths), -1)), columns=names)
        return frame.assign(id=paths.ids, y=y), {"id": "id", "target": "y"}
    keys = {"id": paths.ids.repeat(paths.lengths), "t": paths.times, "y": y.repeat(paths.lengths)}
    frame = pd.DataFrame(paths.values, columns=paths.channels).assign(**keys)
    if layout == "tidy":
        frame = frame.melt(list(keys)).dropna()
    return frame.iloc[rng.permutation(len(frame))], {"id": "id", "time": "t", "target": "y"}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("layout", ["long", "tidy", "wide", "transposed"])
def test_paths_are_read_back_equal(tmp_path, layout, name, seed):
    rng = np.random.default_rng([seed, len(name), len(layout)])
    paths = generate_paths(rng, layout)
    y = rng.normal(size=len(paths)) if seed % 2 else rng.choice(["None", "a", "A"], len(paths))
    y[0] = y[0] if seed % 2 else "a"
    frame, roles = tabulate_paths(paths, y, layout, rng)
    if name == "frame":
        X, actual_y = read_frame(frame, **roles)
    else:
        WRITERS[name](frame.reset_index(drop=True), tmp_path / name)
        X, actual_y = read_file(tmp_path / name, **roles)
    order = pd.Index(X.ids).get_indexer(paths.ids)
    assert len(X) == len(paths)
    assert_array_equal(X[order].offsets, paths.offsets)
    assert_allclose(X[order].values, paths.values, rtol=1e-14)
    assert_array_equal(X[order].times, paths.times)
    if layout != "transposed":
        assert X.channels == paths.channels
        assert actual_y[order].tolist() == (pytest.approx(y.tolist()) if seed % 2 else y.tolist())

"""Time each command and first call as a new process, with an empty and a full compile cache."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import generate_ragged_paths
from tables import format_duration, format_number, print_header, print_row

PRINT_PEAK_MEMORY_AT_EXIT = (
    "import atexit, sys, timing; atexit.register(lambda: print(timing.get_peak_memory_mb()))\n"
)
COLUMN_OPTIONS = "--id id --time t --target y"
COMMANDS = [
    "--help",
    f"features a.csv {COLUMN_OPTIONS} -o out.parquet",
    f"fit a.csv {COLUMN_OPTIONS} --model gp -o a.model",
    f"fit a.csv {COLUMN_OPTIONS} --model signature -o a.model",
    "predict a.model a.csv -o out.csv",
    f"fit a.csv {COLUMN_OPTIONS} -o a.model",
    "predict a.model a.csv -o out.csv --interval 0.9",
    "evaluate a.model a.csv",
    "evaluate a.model a.csv --report out.html",
    "info a.model",
]
PROGRAMS = {
    "`import pathlearn`": "import pathlearn",
    "A first `signature`": "import pathlearn; pathlearn.signature([[0, 0], [1, 2], [2, 1]], 4)",
    "A first `signature_kernel`": "import pathlearn; pathlearn.signature_kernel([0, 1], [0, 2])",
    "A first `holder_norm`": "import pathlearn; pathlearn.holder_norm([0, 1, 3], 0.4)",
}


def measure_process(program, directory):
    """Run ``program`` in a new interpreter, and return its duration in seconds and peak MB."""
    environment = {"NUMBA_CACHE_DIR": "cache", "PYTHONPATH": os.pathsep.join(sys.path)}
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", PRINT_PEAK_MEMORY_AT_EXIT + program],
        cwd=directory,
        env=os.environ | environment,
        stderr=subprocess.DEVNULL,
    )
    return time.perf_counter() - start, float(output.split()[-1])


def build_cli_program(command):
    return f"from pathlearn.cli import app; app({command.split()})"


def write_input_csv(path_count, directory):
    paths = generate_ragged_paths(path_count, 2, missing_values=True)
    frames = [
        pd.DataFrame(path, columns=["a", "b"]).assign(
            id=f"n{index}", t=np.linspace(0, 1, len(path)), y=np.nanmax(path[:, 0])
        )
        for index, path in enumerate(paths)
    ]
    pd.concat(frames).to_csv(Path(directory, "a.csv"), index=False)


def benchmark_program(label, program, small_directory, large_directory):
    shutil.rmtree(Path(small_directory, "cache"), ignore_errors=True)
    cold_seconds, _ = measure_process(program, small_directory)
    warm_seconds, peak_mb = measure_process(program, small_directory)
    growth = ""
    if "a.csv" in program:
        large_seconds, peak_mb = min(measure_process(program, large_directory) for _ in range(2))
        growth = f"{format_number(large_seconds / warm_seconds)}x"
    durations = map(format_duration, (cold_seconds, warm_seconds))
    print_row(label, *durations, growth, f"{peak_mb:,.0f}")


def benchmark_demo(directory):
    cold_seconds, _ = measure_process(build_cli_program("demo --quick"), directory)
    for command, cold_duration in (("demo --quick", format_duration(cold_seconds)), ("demo", "")):
        seconds, peak_mb = measure_process(build_cli_program(command), directory)
        print_row(f"`{command}`", cold_duration, format_duration(seconds), "", f"{peak_mb:,.0f}")


def main():
    programs = dict(PROGRAMS)
    for command in COMMANDS:
        label = command.replace(f" {COLUMN_OPTIONS}", "")
        programs[f"`{label}`"] = build_cli_program(command)
    print_header("Process", "Empty cache", "Full cache", "Growth", "MB")
    with (
        tempfile.TemporaryDirectory() as small_directory,
        tempfile.TemporaryDirectory() as large_directory,
    ):
        write_input_csv(101, small_directory)
        write_input_csv(1_010, large_directory)
        for label, program in programs.items():
            benchmark_program(label, program, small_directory, large_directory)
        benchmark_demo(small_directory)


if __name__ == "__main__":
    main()

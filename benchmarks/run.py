"""Run the benchmarks, and write their results into docs/benchmarks.md.

Each block of results opens with an HTML comment that contains its script and arguments.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
RESULTS_FILE = BENCHMARK_DIRECTORY.parent / "docs" / "benchmarks.md"


def replace_block(command, results):
    start_marker = f"<!-- {command} -->"
    end_marker = "<!-- end -->"
    prefix, remainder = RESULTS_FILE.read_text().split(start_marker)
    _, suffix = remainder.split(end_marker, 1)
    RESULTS_FILE.write_text(f"{prefix}{start_marker}\n\n{results.strip()}\n\n{end_marker}{suffix}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="run only the commands that contain one of these substrings"
    )
    parser.add_argument(
        "--data", type=Path, help="the directory of the data files that docs/benchmarks.md lists"
    )
    options = parser.parse_args()
    for command in re.findall(r"<!-- (\w+\.py.*) -->", RESULTS_FILE.read_text()):
        if options.filters and not any(substring in command for substring in options.filters):
            continue
        if "DATA" in command and options.data is None:
            print(f"{command}: skipped, because it requires --data")
            continue
        print(command, flush=True)
        arguments = [
            options.data.resolve() if argument == "DATA" else argument
            for argument in command.split()
        ]
        results = subprocess.check_output(
            [sys.executable, *arguments], cwd=BENCHMARK_DIRECTORY, text=True
        )
        replace_block(command, results)


if __name__ == "__main__":
    main()

"""Print the hardware and the package versions that the benchmarks run on. Requires Linux."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from joblib import cpu_count

PACKAGES = [
    "NumPy",
    "Numba",
    "torch",
    "pandas",
    "pySigLib",
    "iisignature",
    "aeon",
    "scikit-fda",
    "DeepXDE",
]


def get_vector_bits(cpu_flags):
    if "avx512f" in cpu_flags:
        return 512
    if "avx" in cpu_flags:
        return 256
    return 128


def main():
    cpu_info = Path("/proc/cpuinfo").read_text()
    match = re.search(r"model name\s*: (.*)", cpu_info)
    processor = match[1] if match else platform.machine()
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    print(
        f"Measured on {cpu_count()} cores of {processor} with {get_vector_bits(cpu_info.split())}"
        f"-bit vectors, under Python {platform.python_version()},\n{versions}."
    )


if __name__ == "__main__":
    main()

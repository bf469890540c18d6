import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from pathlearn.runtime.jit import compile_cached

SCRIPT = """
import json

import naive
import numpy as np

from pathlearn import signature
from pathlearn.runtime.lanes import get_registers
from pathlearn.signatures.forward_kernel import build_forward_kernel
from pathlearn.signatures.subtree import choose_kernel_shape

X = np.random.default_rng(0).normal(size=(11, 40, 3)) / 4
np.testing.assert_allclose(signature(X, 4), [naive.compute_signature(x, 4) for x in X], atol=1e-11)
register_bytes = get_registers().n_bytes
kernel = build_forward_kernel(choose_kernel_shape(register_bytes // 8, 3, 4))
cache_hits = sum(kernel.stats.cache_hits.values())
print(json.dumps({"register_bytes": register_bytes, "cache_hits": cache_hits}))
"""


def run_script(**variables):
    """Run ``SCRIPT`` in a new process with the environment ``variables``; return its output."""
    python_path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = {**os.environ, "PYTHONPATH": python_path, **variables}
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))


def test_second_process_loads_kernel_from_cache(tmp_path):
    assert run_script(NUMBA_CACHE_DIR=str(tmp_path))["cache_hits"] == 0
    assert run_script(NUMBA_CACHE_DIR=str(tmp_path))["cache_hits"] == 1


def test_kernel_compiles_without_writable_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    result = run_script(
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
    assert result["cache_hits"] == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="requires x86 CPU features")
@pytest.mark.parametrize(("features", "expected_bytes"), [("+avx", 32), ("", 16)])
def test_kernel_is_correct_with_narrower_registers(tmp_path, features, expected_bytes):
    result = run_script(
        NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=features
    )
    assert result["register_bytes"] == expected_bytes


def add_one(value):
    return value + 1


def corrupt_middle(content):
    middle = len(content) // 4
    return content[:middle] + bytes(200) + content[middle + 200 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda content: content[:40], corrupt_middle])
def test_damaged_cache_is_replaced(tmp_path, monkeypatch, pattern, damage):
    def count_cache_hits():
        kernel = compile_cached(add_one)
        assert kernel(1) == 2
        return sum(kernel.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    count_cache_hits()
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]

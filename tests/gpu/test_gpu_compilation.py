import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(find_spec("triton") is None, reason="requires Triton")
@pytest.mark.parametrize("capability", [80, 90])
def test_common_kernels_compile_once_without_spills_or_shared_memory(capability):
    script = Path(__file__).with_name("compile_kernels.py")
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    output = subprocess.check_output([sys.executable, script, str(capability)], env=environment)
    reports = list(map(json.loads, output.splitlines()))
    assert len(reports) == 42
    for fault in ("spilled_bytes", "shared_bytes", "recompiles"):
        assert [report for report in reports if report[fault]] == []

from importlib.util import find_spec

import pytest
import torch


@pytest.fixture
def device(monkeypatch):
    """CUDA if there is one, and otherwise the CPU in Triton's interpreter."""
    if find_spec("triton") is None:
        pytest.skip("requires Triton")
    monkeypatch.setenv("PATHLEARN_BACKEND", "triton")
    return "cuda" if torch.cuda.is_available() else "cpu"

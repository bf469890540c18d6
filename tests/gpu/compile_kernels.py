"""Compile kernels for the compute capability in ``sys.argv``, and print ptxas's report on each."""

import json
import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from pathlearn.kernels.gpu import kernels as grids
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR, RBF
from pathlearn.runtime.gpu.source import LAUNCH_OPTIONS
from pathlearn.signatures.gpu import kernels as signatures
from pathlearn.signatures.gpu.tile import Tile, choose_tile

DTYPES = (torch.float32, torch.float64)
POINTER_DTYPES = {"*fp32": torch.float32, "*fp64": torch.float64, "*i64": torch.int64}


def generate_signature_kernels():
    shapes = [(2, 6, False), (3, 4, True), (5, 4, False), (10, 3, False), (500, 2, False)]
    for dtype, is_backward in product(DTYPES, (False, True)):
        build = signatures.build_backward_kernel if is_backward else signatures.build_forward_kernel
        for channels, depth, has_prefixes in shapes:
            tile = choose_tile(channels, depth, dtype.itemsize, is_backward)
            yield f"{build.__name__} {tile} {dtype}", build(tile, dtype, has_prefixes)
        yield f"{build.__name__} words {dtype}", build(Tile(1, 5, 0, 0), dtype, False)


def generate_grid_kernels():
    settings = [
        (5, False, LINEAR, 3),
        (6, False, RBF, 8),
        (4, True, RBF, 2),
        (4, False, LINEAR, 100),
    ]
    for dtype, is_backward, setting in product(DTYPES, (False, True), settings):
        shape = grids.choose_grid_shape(*setting, dtype, is_backward)
        build = grids.build_backward_kernel if is_backward else grids.build_forward_kernel
        yield f"{build.__name__} {shape}", build(shape)
    yield (
        "integral",
        grids.build_forward_kernel(grids.GridShape(3, True, INTEGRAL, 3, 4, DTYPES[0])),
    )
    yield (
        "diagonal",
        grids.build_forward_kernel(grids.GridShape(3, False, RBF, 3, 1, DTYPES[1]), True),
    )


class CompileOnlyDriver:
    """Stands in for a GPU, so that kernels are specialized and compiled as for a launch."""

    def __init__(self, capability):
        self.target = GPUTarget("cuda", capability, 32)

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_kernel(kernel, size):
    """For integer arguments equal to ``size``, and pointers that are aligned only if it is even."""
    arguments = [
        size if kind == "i64" else torch.empty(2, dtype=POINTER_DTYPES[kind])[size % 2 :]
        for kind in kernel.parameters.values()
    ]
    return kernel.function.run(*arguments, grid=(1,), warmup=True, **LAUNCH_OPTIONS)


def assemble_kernel(kernel, capability):
    compiled = compile_kernel(kernel, 16)
    ptx = compiled.asm["ptx"]
    architecture = re.search(r"\.target (\w+)", ptx)[1]
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "kernel.ptx").write_text(ptx)
        command = [get_ptxas(capability).path, "-v", f"--gpu-name={architecture}", "kernel.ptx"]
        report = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    return {
        "registers": int(re.search(r"Used (\d+) registers", report.stderr)[1]),
        "spilled_bytes": int(re.search(r"(\d+) bytes spill stores", report.stderr)[1]),
        "shared_bytes": compiled.metadata.shared,
        "recompiles": any(compile_kernel(kernel, size) is not compiled for size in (1, 7, 2**33)),
    }


if __name__ == "__main__":
    triton.runtime.driver.set_active(CompileOnlyDriver(int(sys.argv[1])))
    for generate in (generate_signature_kernels, generate_grid_kernels):
        for name, kernel in generate():
            print(
                json.dumps({"name": name, **assemble_kernel(kernel, int(sys.argv[1]))}), flush=True
            )

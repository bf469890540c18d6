"""Write a Triton kernel in which a program is one warp, and each value a tensor of its 32 lanes."""

import hashlib
import linecache
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
lazy import triton

WARP_SIZE = 32
LAUNCH_OPTIONS = {"num_warps": 1, "enable_fp_fusion": True, "maxnreg": 255}
_TYPE_NAMES = {torch.float32: "float32", torch.float64: "float64"}


class Kernel:
    """Compiled on its first launch, for all sizes and alignments. Triton caches it on disk.

    ``parameters`` are Triton's types by name, such as "*fp32" or "i64".
    """

    def __init__(self, name: str, parameters: dict[str, str], body: str) -> None:
        self.parameters = parameters
        declarations = [
            parameter if kind.startswith("*") else f"{parameter}: tl.int64"
            for parameter, kind in parameters.items()
        ]
        self.source = f"def {name}({', '.join(declarations)}):\n{body}"
        # Triton reads a function's source through linecache, so no file needs to exist.
        filename = f"pathlearn_{name}_{hashlib.sha256(self.source.encode()).hexdigest()[:16]}.py"
        lines = self.source.splitlines(keepends=True)
        linecache.cache[filename] = len(self.source), None, lines, filename
        namespace: dict[str, Any] = {"tl": triton.language, "__name__": __name__}
        exec(compile(self.source, filename, "exec"), namespace)
        self.function = triton.jit(namespace[name], do_not_specialize=list(parameters))

    def launch(self, program_count: int, **arguments: Any) -> None:
        """On the current stream of the tensors' device. Extra ``arguments`` are ignored."""
        values = [arguments[name] for name in self.parameters]
        device = values[0].device
        is_current = device.type != "cuda" or device.index == torch.cuda.current_device()
        with nullcontext() if is_current else torch.cuda.device(device):
            self.function[(program_count,)](*values, **LAUNCH_OPTIONS)


class SourceWriter:
    """An `Emitter` whose values are variable names. ``tid`` holds the lanes' indices.

    Add ``zeros`` to a scalar before comparing it for a mask, or Triton's interpreter fails.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = f"tl.{_TYPE_NAMES[dtype]}"
        self.float_pointer = f"*fp{8 * dtype.itemsize}"
        self._lines: list[str] = []
        self._indentation = 1
        self.write(
            f"tid = tl.arange(0, {WARP_SIZE})", f"zeros = tl.full(({WARP_SIZE},), 0, tl.int32)"
        )

    def write(self, *lines: str) -> None:
        self._lines += ["    " * self._indentation + line + "\n" for line in lines]

    def define(self, expression: str) -> str:
        """The name of a new variable."""
        name = f"v{len(self._lines)}"
        self.write(f"{name} = {expression}")
        return name

    def assign(self, names: Sequence[str], expressions: Iterable[str]) -> None:
        """Set all variables at once, so that an expression may read the old value of any."""
        pairs = [pair for pair in zip(names, expressions, strict=True) if pair[0] != pair[1]]
        values = [self.define(expression) for _, expression in pairs]
        self.write(*(f"{name} = {value}" for (name, _), value in zip(pairs, values, strict=True)))

    def define_zeros(self, count: int) -> list[str]:
        return [self.emit_constant(0) for _ in range(count)]

    @contextmanager
    def open_block(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        self._indentation += 1
        yield
        self._indentation -= 1

    @contextmanager
    def open_loop(self, start: str, condition: str, increment: str) -> Iterator[str]:
        """Yield a scalar int64 counter, which ``condition`` refers to as ``{}``."""
        counter = self.define(f"tl.full((), 0, tl.int64) + {start}")
        with self.open_block(f"while {condition.format(counter)}"):
            yield counter
            self.write(f"{counter} += {increment}")

    def build_kernel(self, name: str, parameters: dict[str, str]) -> Kernel:
        return Kernel(name, parameters, "".join(self._lines))

    def emit_constant(self, value: float) -> str:
        return self.define(f"tl.full(({WARP_SIZE},), {float(value)!r}, {self._dtype})")

    def emit_product(self, left: str, right: str) -> str:
        return self.define(f"{left} * {right}")

    def emit_sum(self, left: str, right: str) -> str:
        return self.define(f"{left} + {right}")

    def emit_fma(self, left: str, right: str, addend: str) -> str:
        return self.define(f"tl.fma({left}, {right}, {addend})")

    def emit_lane_sums(self, values: list[str], group_size: int) -> list[tuple[str, str, str]]:
        """Sum each of ``values`` over groups of consecutive lanes, with about one shuffle for each.

        Returns triples of a variable, the index in ``values`` of the sum that each lane holds in
        it, and a mask of one lane for each sum in each group.
        """
        value_count, spread, bit = len(values), 1, 1
        while bit < group_size:
            partner, is_upper = self.define(f"tid ^ {bit}"), self.define(f"(tid & {bit}) != 0")
            if len(values) == 1:
                values = [self.define(f"{values[0]} + tl.gather({values[0]}, {partner}, 0)")]
            else:  # The lanes of each pair divide two values between them.
                values, spread = values + self.define_zeros(len(values) % 2), 2 * spread
                values = [
                    self.define(
                        f"tl.where({is_upper}, {upper}, {lower}) + "
                        f"tl.gather(tl.where({is_upper}, {lower}, {upper}), {partner}, 0)"
                    )
                    for lower, upper in zip(values[::2], values[1::2], strict=True)
                ]
            bit *= 2
        indices = [f"({index * spread} + tid % {spread})" for index in range(len(values))]
        return [
            (value, index, f"(tid % {group_size} < {spread}) & ({index} < {value_count})")
            for value, index in zip(values, indices, strict=True)
        ]

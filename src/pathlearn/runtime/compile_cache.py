"""Numba's disk cache, in which a damaged or unwritable file only costs a recompilation."""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize


class _ChecksummedResults(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code would crash LLVM, so it must be detected before it is loaded."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return hashlib.sha256(payload).digest(), payload

    def rebuild(self, target_context: Any, entry: tuple[bytes, bytes]) -> Any:
        checksum, payload = entry
        if hashlib.sha256(payload).digest() != checksum:
            raise pickle.UnpicklingError("The checksum does not match.")
        return super().rebuild(target_context, pickle.loads(payload))


class TolerantCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _ChecksummedResults

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling a damaged file can raise any error.
            with suppress(OSError):
                self.flush()  # A damaged index would otherwise prevent saving.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)

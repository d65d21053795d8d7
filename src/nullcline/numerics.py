"""The numerical settings under which every public function computes."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController


@contextmanager
def numerics() -> Iterator[None]:
    """Compute with no warning of overflow, within this call alone.

    A trial that overflows is a rejected step. BLAS gets one thread: its matrices here are small,
    and more would compete with ours. But OpenBLAS has one count for the whole process, so it is
    left alone if the caller has threads.
    """
    blas = _libraries(len(sys.modules)).limit(limits=1) if _is_only_thread() else nullcontext()
    with blas, np.errstate(all="ignore"):
        yield


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Each copy of BLAS. The search is slow, and only an import can add to what it finds."""
    return ThreadpoolController().select(user_api="blas")


def _is_only_thread() -> bool:
    """Daemons do not count: every notebook has some, and so does a progress bar."""
    return [each for each in threading.enumerate() if not each.daemon] == [
        threading.current_thread()
    ]

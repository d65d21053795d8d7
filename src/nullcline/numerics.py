"""The numerical settings under which every public function computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from threadpoolctl import threadpool_limits


@contextmanager
def numerics() -> Iterator[None]:
    """Float64 for this call alone. A trial that overflows is a rejected step, not a warning.

    BLAS gets one thread: its matrices here are small, and more would compete with XLA's.
    """
    with jax.enable_x64(True), np.errstate(all="ignore"), threadpool_limits(1, user_api="blas"):
        yield

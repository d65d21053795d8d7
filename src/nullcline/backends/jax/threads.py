"""Independent pieces of numerical work, on a core each."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import jax
import numpy as np

from nullcline.workers import cores

Task = TypeVar("Task")
Result = TypeVar("Result")


def side_by_side(
    work: Callable[[Task], Result], tasks: Iterable[Task], float64: bool = True
) -> Iterator[Result]:
    """The results in order. A new thread inherits neither the numerical settings nor the deadline,
    so each is given them."""
    context = copy_context()

    def run(task: Task) -> Result:
        with jax.enable_x64(float64), np.errstate(all="ignore"):
            return context.copy().run(work, task)

    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(run, tasks)
    finally:
        pool.shutdown(cancel_futures=True)

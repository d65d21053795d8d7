"""Independent pieces of JAX's work, on a core each."""

from collections.abc import Callable, Iterable, Iterator

import jax

from nullcline import workers
from nullcline.workers import Result, Task


def side_by_side(
    work: Callable[[Task], Result], tasks: Iterable[Task], float64: bool = True
) -> Iterator[Result]:
    """The results in order. JAX keeps its precision for each thread, so each is given it."""

    def run(task: Task) -> Result:
        with jax.enable_x64(float64):
            return work(task)

    return workers.side_by_side(run, tasks)

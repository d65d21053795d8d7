"""Independent pieces of a fit: on a Dask cluster if one was given, and otherwise here, in turn.

A piece depends on its arguments alone, so the results are the same either way.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from importlib import metadata
from typing import Any, TypeVar

from nullcline.errors import NullclineError

Task = TypeVar("Task")
Result = TypeVar("Result")

_PATIENCE = 20
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def working_on(scheduler: Any) -> Iterator[None]:
    """`scheduler` is an address, a `distributed.Client`, or None."""
    with ExitStack() as stack:
        if scheduler is not None:
            stack.callback(_client.reset, _client.set(_connected(scheduler, stack)))
        yield


def later(work: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
    """A cluster begins it now. Here it is done when first asked for, or never."""
    task = partial(work, *arguments)
    if _client.get() is None:
        return cache(task)
    return partial(_result, _submitted(task))


def everywhere(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """The results in order."""
    waiting = [later(work, task) for task in tasks][::-1]
    while waiting:
        yield waiting.pop()()


def as_finished(
    tasks: Mapping[Task, Callable[[], Result]],
) -> Iterator[tuple[Task, Callable[[], Result]]]:
    """Each key, with a call that gives its task's result or raises its failure."""
    if _client.get() is None:
        yield from tasks.items()
        return
    from distributed import as_completed

    keys = {_submitted(task): key for key, task in tasks.items()}
    for future in as_completed(list(keys), loop=_client.get().loop):
        yield keys.pop(future), partial(_result, future)


def _submitted(task: Callable[[], Any]) -> Any:
    return _client.get().submit(_on_worker, task, pure=False)


def _on_worker(task: Callable[[], Result]) -> Result:
    from nullcline.numerics import numerics

    with numerics():
        return task()


def _result(future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise NullclineError(
            "Every worker that took this work died. Give them more memory."
        ) from None
    except CancelledError:
        raise NullclineError("The Dask scheduler was lost, or cancelled the work.") from None


def _connected(scheduler: Any, stack: ExitStack) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise NullclineError(
            'A scheduler needs Dask. In the clone, run: pip install ".[dask]"'
        ) from None
    if not isinstance(scheduler, str | Client):
        raise NullclineError("scheduler must be an address, or a distributed.Client.")
    client: Any = scheduler
    try:
        if isinstance(scheduler, str):
            client = stack.enter_context(Client(scheduler, timeout=_PATIENCE, set_as_default=False))
            client.wait_for_workers(1, timeout=3 * _PATIENCE)
        versions = client.run(partial(metadata.version, "nullcline"), on_error="return")
    except (OSError, RuntimeError, ValueError):
        raise NullclineError(f"No Dask scheduler with workers answers at {scheduler}.") from None
    for worker, version in versions.items():
        if version != (own := metadata.version("nullcline")) and not isinstance(version, OSError):
            raise NullclineError(f"The worker {worker} needs nullcline {own} installed.")
    return client

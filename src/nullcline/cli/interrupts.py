"""Ctrl-C, at any moment of the command."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C unwinds the block, and the process exits with status 130 and no traceback."""
    # A job in the background inherits an ignored Ctrl-C, and must go on ignoring it.
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _raise_again
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        # Nothing is left to unwind, and Python would print an interrupt of its own shutdown.
        sys.setprofile(None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Wait for the end of an import: a compiled module that is interrupted fails, or aborts."""
    importing = None
    while frame:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            importing = frame
        frame = frame.f_back
    if importing is None:
        raise KeyboardInterrupt

    def on_return(frame: FrameType, event: str, _: object) -> None:
        if frame is importing and event == "return":
            raise KeyboardInterrupt

    sys.setprofile(on_return)


def _raise_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception in a finaliser, or in JAX's callback from the garbage collector."""

    def on_call(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            _interrupt(signal.SIGINT, frame)

    if lost.exc_type is KeyboardInterrupt:
        sys.setprofile(on_call)
    else:
        sys.__unraisablehook__(lost)

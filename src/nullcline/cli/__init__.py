"""The `nullcline` command."""

import gc
import sys
import warnings

from nullcline.cli.interrupts import interruptible
from nullcline.errors import NullclineError


def main() -> None:
    """Run the command. Exit status: 0 done, 2 bad input, 3 verdict `poor`, 130 interrupted."""
    with interruptible(), warnings.catch_warnings():
        # These take long enough to import that Ctrl-C must be handled first.
        from nullcline.cli.commands import app
        from nullcline.cli.process import tune
        from nullcline.cli.terminal import tell

        tune()
        # A damaged or full cache costs only time.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        try:
            app(prog_name="nullcline")
        except NullclineError as error:
            tell(f"Error: {error}")
            sys.exit(2)
        finally:
            # Or Python would sweep all that JAX has loaded, on its way out.
            gc.freeze()

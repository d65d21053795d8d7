"""The `nullcline` command."""

import gc
import sys
import warnings

from nullcline.cli.commands import app
from nullcline.cli.process import tune
from nullcline.cli.terminal import tell
from nullcline.errors import NullclineError


def main() -> None:
    """Exit status: 0 done, 2 bad input, 3 verdict `poor`, 130 interrupted."""
    tune()
    with warnings.catch_warnings():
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

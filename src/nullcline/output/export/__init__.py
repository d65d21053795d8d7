"""A model in forms that need no nullcline."""

from nullcline.arguments import EXPORTS, check_choice
from nullcline.models.base import Model
from nullcline.output.export.mathematics import latex, sympy_source
from nullcline.output.export.module import numpy_module


def export(model: Model, to: str) -> str:
    """The model as text, in one of `EXPORTS`."""
    check_choice("to", to, EXPORTS)
    return {"python": numpy_module, "latex": latex, "sympy": sympy_source}[to](model)

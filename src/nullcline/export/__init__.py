"""A model in forms that need no nullcline."""

from nullcline.choices import EXPORTS, check_choice
from nullcline.export.mathematics import latex, sympy_source
from nullcline.export.module import numpy_module
from nullcline.models.base import Model


def export(model: Model, to: str) -> str:
    check_choice("to", to, EXPORTS)
    return {"python": numpy_module, "latex": latex, "sympy": sympy_source}[to](model)

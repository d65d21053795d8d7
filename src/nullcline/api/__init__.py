"""The public functions, and the Fit that they return."""

from nullcline.api.fitted import Fit
from nullcline.api.functions import fit, generate, load

__all__ = ["Fit", "fit", "generate", "load"]

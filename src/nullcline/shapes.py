"""The shapes of arrays, in jaxtyping's notation: `Float[np.ndarray, "rows states"]`."""

# To a type checker jaxtyping's names are just this, and importing it would slow every command.
from typing import Annotated as Bool
from typing import Annotated as Complex  # noqa: F401
from typing import Annotated as Float
from typing import Annotated as Int
from typing import Any, TypeAlias

import numpy as np

States: TypeAlias = Float[np.ndarray, "rows states"]
Columns: TypeAlias = Float[np.ndarray, "rows columns"]
Paths: TypeAlias = Float[np.ndarray, "rows paths states"]
PerRow: TypeAlias = Float[np.ndarray, " rows"]
PerState: TypeAlias = Float[np.ndarray, " states"]
PerColumn: TypeAlias = Float[np.ndarray, " columns"]
PerInput: TypeAlias = Float[np.ndarray, " inputs"]
RowMask: TypeAlias = Bool[np.ndarray, " rows"]
CellMask: TypeAlias = Bool[np.ndarray, "rows columns"]
Theta: TypeAlias = Float[np.ndarray, " theta"]
ThetaMask: TypeAlias = Bool[np.ndarray, " theta"]
# What an optimiser moves: the free entries of theta, and then any of the objective's own.
Unknowns: TypeAlias = Float[np.ndarray, " unknowns"]
Curvature: TypeAlias = Float[np.ndarray, "unknowns unknowns"]
# F, with F·Fᵀ the covariance of theta.
CovarianceFactor: TypeAlias = Float[np.ndarray, "theta directions"]
# Of the chosen terms of a library.
Coefficients: TypeAlias = Float[np.ndarray, " terms"]
# Where a field is evaluated. At a measurement, the measured values follow the coordinates.
Sites: TypeAlias = Float[np.ndarray, "sites coordinates"]
PointStates: TypeAlias = Float[np.ndarray, "points states"]
PerPoint: TypeAlias = Float[np.ndarray, " points"]
Jacobians: TypeAlias = Float[np.ndarray, "points states states"]
StateMatrix: TypeAlias = Float[np.ndarray, "states states"]
InputRows: TypeAlias = Float[np.ndarray, "rows inputs"]
RowIndices: TypeAlias = Int[np.ndarray, " rows"]
ThetaIndices: TypeAlias = Int[np.ndarray, " theta"]
# The states of an ensemble at one time.
Members: TypeAlias = Float[np.ndarray, "paths states"]
Corner: TypeAlias = Float[np.ndarray, " sides"]
BoxPoints: TypeAlias = Float[np.ndarray, "points sides"]
Orbit: TypeAlias = Float[np.ndarray, "samples states"]
Orbits: TypeAlias = Float[np.ndarray, "points samples states"]
Pixels: TypeAlias = Float[np.ndarray, "frames pixels"]

# Of NumPy, or of any library like it. Models and compiled code take these.
Array: TypeAlias = Any
Scalar: TypeAlias = Float[Array, ""]
State: TypeAlias = Float[Array, " states"]
Inputs: TypeAlias = Float[Array, " inputs"]
AnyTheta: TypeAlias = Float[Array, " theta"]
Matrix: TypeAlias = Float[Array, "states states"]

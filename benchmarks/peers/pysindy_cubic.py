"""A cubic library, with a threshold that is told to lie under the smallest true coefficient."""

import sys

import numpy as np
import pysindy

table, output, _ = sys.argv[1:]
runs = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:].reshape(-1, 21, 2)
model = pysindy.SINDy(optimizer=pysindy.STLSQ(0.02), feature_library=pysindy.PolynomialLibrary(3))
model.fit(list(runs), t=1.0)
np.savez(output, model.coefficients(), model.feature_library.powers_)

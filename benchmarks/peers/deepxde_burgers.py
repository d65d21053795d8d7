"""Burgers' coefficients: 5 layers of 20, 10,000 steps of Adam and then L-BFGS, from 0 and 0.1."""

import os
import sys
from importlib import import_module

import numpy as np

os.environ["DDE_BACKEND"] = "pytorch"
dde = import_module("deepxde")
table, output, seed = sys.argv[1:]
dde.config.set_random_seed(int(seed))
points, values = np.hsplit(np.loadtxt(table, delimiter=",", skiprows=1), [2])
a, log_nu = dde.Variable(0.0), dde.Variable(float(np.log(0.1)))


def residual(x, u):
    u_x, u_t = dde.grad.jacobian(u, x, j=0), dde.grad.jacobian(u, x, j=1)
    return u_t + a * u * u_x - log_nu.exp() * dde.grad.hessian(u, x, i=0, j=0)


box = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 0.99))
data = dde.data.TimePDE(box, residual, [dde.icbc.PointSetBC(points, values)], anchors=points)
model = dde.Model(data, dde.nn.FNN([2, *[20] * 5, 1], "tanh", "Glorot normal"))
model.compile("adam", lr=1e-3, external_trainable_variables=[a, log_nu])
model.train(iterations=10_000)
model.compile("L-BFGS", external_trainable_variables=[a, log_nu])
model.train()
np.savez(output, [a.item(), log_nu.exp().item()])

"""Multi-step training of 500 ELU units, 1500 steps of Adam through dopri5."""

import sys

import numpy as np
import torch
from torchdiffeq import odeint

table, output, seed = sys.argv[1:]
torch.manual_seed(int(seed))
runs = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:].reshape(-1, 21, 2).swapaxes(0, 1)
runs = torch.tensor(runs, dtype=torch.float32)
net = torch.nn.Sequential(torch.nn.Linear(2, 500), torch.nn.ELU(), torch.nn.Linear(500, 2))
adam, least = torch.optim.Adam(net.parameters(), 1e-3), np.inf
for _ in range(1500):
    adam.zero_grad()
    paths = odeint(lambda _, x: net(x), runs[0], torch.arange(21.0), rtol=1e-4, atol=1e-4)
    loss = (paths - runs)[1:].norm(dim=2).mean()
    if loss.item() < least:
        least, best = loss.item(), [each.detach().numpy().copy() for each in net.parameters()]
    loss.backward()
    adam.step()
np.savez(output, *best)

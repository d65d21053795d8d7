"""Multi-step training of 500 ELU units for 1500 steps, beside torchdiffeq on the same work.

Install the peers first: pip install ".[peers]". Keep the machine otherwise idle.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import command, parser
from study_protocol import distances, table_for
from torchdiffeq import odeint

import nullcline as nc


def tensor(table):
    """Time, run, state."""
    runs = table[["v", "w"]].to_numpy().reshape(table.run.nunique(), -1, 2)
    return torch.tensor(runs.swapaxes(0, 1), dtype=torch.float32)


def peer(seed, **solver):
    torch.manual_seed(seed)
    runs, test = (tensor(table_for(name, "D", seed)) for name in ("runs", "rollout test"))
    net = torch.nn.Sequential(torch.nn.Linear(2, 500), torch.nn.ELU(), torch.nn.Linear(500, 2))

    def errors(paths):
        found = odeint(lambda _, x: net(x), paths[0], torch.arange(21.0), **solver)
        return (found - paths)[1:].norm(dim=2).mean(dim=0)

    began, least, adam = time.perf_counter(), np.inf, torch.optim.Adam(net.parameters(), 1e-3)
    for _ in range(1500):
        adam.zero_grad()
        loss = errors(runs).mean()
        if loss.item() < least:
            least, best = loss.item(), {k: v.clone() for k, v in net.state_dict().items()}
        loss.backward()
        adam.step()
    seconds = time.perf_counter() - began
    net.load_state_dict(best)
    return seconds, errors(test).median().item()


def ours(seed, method):
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "runs.csv"), Path(folder, "model.ncl")
        table_for("runs", "D", seed).to_csv(table, index=False)
        network = ["--width", 500, "--activation", "elu"]
        _, seconds, _ = command("fit", table, *network, "--method", method, "-o", model)
        return seconds, np.median(distances(nc.load(model).model, "rollout test", "D", seed))


def main():
    seed = parser(__doc__).parse_args().seed
    seconds, error = ours(seed, "multi-step")
    print(f"nullcline multi-step, whole process: {seconds:.1f} s, rollout median {error:.2g}")
    print("nullcline conjugate, whole process: {:.1f} s, {:.2g}".format(*ours(seed, "conjugate")))
    theirs, error = peer(seed, method="dopri5", rtol=1e-4, atol=1e-4)
    print(f"torchdiffeq, training alone: {theirs:.1f} s, {error:.2g}; {theirs / seconds:.1f} times")


if __name__ == "__main__":
    main()

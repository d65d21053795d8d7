"""Networks for coupled systems of many states, beside diffrax with Adam, as whole processes.

The error is that of forecasts from new starts, as a share of each column's spread.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from common import parser, process
from coupled_systems import SYSTEMS, tables

import nullcline as nc

PEER = Path(__file__).with_name("peers") / "diffrax_many_states.py"


def timed(arguments, variables=None):
    """Its output, and what it took."""
    before = os.times()
    printed, seconds, memory = process(arguments, variables)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return printed, f"{seconds:.0f} s ({cpu:.0f} s of CPU), {memory:.2f} GB"


def main():
    options = parser(__doc__)
    options.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["lorenz96"])
    options.add_argument("--states", nargs="+", type=int, default=[12, 40, 100])
    options.add_argument("--noise", type=float, default=0.02, help="as a share of the spread")
    options.add_argument("--steps", type=int, default=25_000, help="of the peer; 0 leaves it out")
    options.add_argument("--release", type=Path, help="the src folder of a release")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        data, new, model = (Path(name, each) for each in ("data.csv", "new.csv", "model.ncl"))
        for system, size in ((system, size) for system in given.systems for size in given.states):
            fitted, fresh = tables(system, size, given.noise, given.seed)
            fitted.to_csv(data, index=False)
            fresh.to_csv(new, index=False)
            versions = {"nullcline": {}}
            if given.release and size <= 24:
                versions["the release"] = {"PYTHONPATH": str(given.release)}
            for title, variables in versions.items():
                words = ["-m", "nullcline", "fit", data, "-m", "neural", "-o", model, "--json"]
                printed, cost = timed(words, variables | {"JAX_ENABLE_COMPILATION_CACHE": "false"})
                errors = nc.load(model).score(fresh).rmse / fitted.iloc[:, 2:].std()
                print(
                    f"{system}, {size} states, {title}: error {np.sqrt(np.mean(errors**2)):.4f}, "
                    f"{cost}, {json.loads(printed)['verdict']}",
                    flush=True,
                )
            if given.steps and size > 24:
                printed, cost = timed([PEER, data, new, given.steps, given.seed])
                print(
                    f"{system}, {size} states, diffrax: error {float(printed):.4f}, {cost}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

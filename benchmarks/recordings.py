"""The default fit as a whole process: the demo's table, and three real recordings."""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import command, parser

import nullcline as nc


def show(title, *arguments):
    summary, seconds, memory = command("fit", *arguments)
    print(f"== {title}: {seconds:.1f} s, {memory:.2f} GB\n{summary}", flush=True)


def main():
    given = parser(__doc__, data=True).parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, seed = Path(name), ("--seed", given.seed)
        subprocess.run(
            [sys.executable, Path(__file__).parents[1] / "examples/generate.py", scratch],
            check=True,
        )
        show("demo", scratch / "neuron.csv", *seed)
        show("lynx and hare", given.data / "hudson-bay-lynx-hare.csv", *seed)
        show("chemostat", given.data / "chemostat_C1.csv", *seed)
        pendulum = (
            nc.read(given.data / "real_pend_h_1.txt")
            .iloc[:, 1:]
            .set_axis(["time", "angle", "velocity"], axis=1)
        )
        pendulum[:444].to_csv(scratch / "pendulum.csv", index=False)
        show("pendulum, 444 rows", scratch / "pendulum.csv", "-o", scratch / "pendulum.ncl", *seed)
        print(
            "The other rows, run from their first:",
            nc.load(scratch / "pendulum.ncl").score(pendulum[444:]),
            sep="\n",
        )


if __name__ == "__main__":
    main()

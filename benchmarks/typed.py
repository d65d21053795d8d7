"""Typed equations on real measurements, with no guesses, against reference fits."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import command, parser

LOTKA_VOLTERRA = "Hare' = (alpha - beta*Lynx)*Hare; Lynx' = (delta*Hare - gamma)*Lynx"
OSCILLATOR = "x'' = -w^2*(x - c) - 2*d*x'; `{}` = x"
PINENE = """
y1' = -(p1 + p2)*y1; y2' = p1*y1; y3' = p2*y1 - (p3 + p4)*y3 + p5*y5
y4' = p3*y3; y5' = p4*y3 - p5*y5
y1(0) = 100; y2(0) = 0; y3(0) = 0; y4(0) = 0; y5(0) = 0
"""
# Name: the file, the equations, the noise model, and the reference.
PROBLEMS = {
    "lynx-hare": (
        "hudson-bay-lynx-hare.csv",
        LOTKA_VOLTERRA,
        "additive",
        {"alpha": 0.4821, "beta": 0.02479, "gamma": 0.9146, "delta": 0.02721},
    ),
    "lynx-hare-log": (
        "hudson-bay-lynx-hare.csv",
        LOTKA_VOLTERRA,
        "log",
        {"alpha": 0.54, "beta": 0.02716, "gamma": 0.7966, "delta": 0.0237},
    ),
    "influenza": (
        "influenza_1978.csv",
        "S' = -beta*S*I/763; I' = beta*S*I/763 - gamma*I; in_bed = I; S(start) = 762; I(start) = 1",
        "additive",
        {"beta": 1.9685, "gamma": 0.4719},
    ),
    "theophylline": (
        "Theoph.csv",
        "gut' = -ka*gut; conc' = ka*gut/V - ke*conc; gut(start) = Dose; conc(start) = 0",
        "additive",
        {"ka": 1.7774, "ke": 0.05395, "V": 0.3693},
    ),
    "pinene": (
        "pinene.csv",
        PINENE,
        "shared",
        {"p1": 5.926e-5, "p2": 2.963e-5, "p3": 2.047e-5, "p4": 2.745e-4, "p5": 3.998e-5},
    ),
    "gas-oil": (
        "gasoil.csv",
        "y1' = -(p1 + p3)*y1^2; y2' = p1*y1^2 - p2*y2; y1(0) = 1; y2(0) = 0",
        "shared",
        {"p1": 11.847, "p2": 8.345, "p3": 1.001},
    ),
    "pohl": (
        "pohl_wheel_200mA.csv",
        OSCILLATOR.format("Weg &b_A1 / rad"),
        "additive",
        {"w": 3.25974, "d": 0.06224},
    ),
    "rlc": ("rlc_pulse.csv", OSCILLATOR.format("V_C"), "additive", {"w": 57054.5, "d": 6759.9}),
}


def run(name, folder, scratch, seeds):
    file, equations, noise, reference = PROBLEMS[name]
    path = folder / file
    if name == "theophylline":
        header, *rows = path.read_text().splitlines()
        path = scratch / "subject1.csv"
        path.write_text("\n".join([header, *(row for row in rows if row.split(",")[1] == "1")]))
    worst, times, codes = 0.0, [], []
    for seed in seeds:
        output, seconds, _ = command(
            "fit", path, "-m", equations, "--noise", noise, "--seed", seed, "--json"
        )
        fit = json.loads(output)
        found = fit["parameters"]
        worst = max(
            worst, *(abs(found[key]["value"] / value - 1) for key, value in reference.items())
        )
        times.append(seconds)
        codes += {finding["code"] for finding in fit["findings"]}
    counts = ", ".join(f"{code} {codes.count(code)}×" for code in sorted(set(codes)))
    print(
        f"{name:14} worst error {worst:.3%}, {np.median(times):.1f} s (most {max(times):.1f}), "
        f"{fit['verdict']}; {counts or 'no findings'}",
        flush=True,
    )
    if name == "pohl":
        half = (found["d"]["high"] - found["d"]["low"]) / 2
        print(f"{'':14} d ± {half:.4f}: {half / (1.96 * 0.0003):.1f} times the naive ± 1.96·0.0003")


def main():
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--only", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            run(name, given.data, Path(scratch), range(given.seed, given.seed + given.seeds))


if __name__ == "__main__":
    main()

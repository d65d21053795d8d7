"""A pendulum as frames of 28 × 28 pixels: `hamiltonian` beside `neural`."""

import time

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import newton

import nullcline as nc

STEP, WARM_UP, AHEAD = 0.05, 10, 100


def drawn(angles):
    """A rod that hangs from the top of the frame, with soft edges."""
    y, x = np.mgrid[:28, :28].astype(np.float32)
    x, y = x - 13.5, y - 2
    across, down = (turn(angles.astype(np.float32))[..., None, None] for turn in (np.sin, np.cos))
    along = np.clip(x * across + y * down, 0, 22)
    return np.clip(3 - np.hypot(x - along * across, y - along * down), 0, 1)


def filmed(runs, frames, seed):
    """Let go from under π/6 with a small push, under the gravity of the published task."""
    box = {"q": (-0.5, 0.5), "p": (-0.25, 0.25)}
    truth = nc.systems.pendulum(k=15)
    table = nc.generate(truth, runs=runs, samples=frames, step=STEP, box=box, seed=seed)
    return drawn(table.q.to_numpy().reshape(runs, frames))


@jax.enable_x64(True)
def latent_energy(judge, positions):
    """The judge's H along latent paths. Each momentum is the one that gives the path's rate."""
    q = positions[:, 2:-2].ravel()
    stencil = np.array([1, -8, 0, 8, -1]) / (12 * STEP)
    rates = (np.lib.stride_tricks.sliding_window_view(positions, 5, axis=1) @ stencil).ravel()
    field = jax.jit(jax.vmap(lambda x: judge.model.rates(0.0, x, np.zeros(0))[0]))
    p = newton(lambda p: np.asarray(field(np.column_stack([q, p]))) - rates, rates, tol=1e-9)
    return judge.energy(pd.DataFrame({"q": q, "p": p})).to_numpy().reshape(len(positions), -1)


def run(seed, path):
    train, test = filmed(200, 100, 2 * seed), filmed(30, WARM_UP + AHEAD, 2 * seed + 1)
    shown = np.where(np.arange(WARM_UP + AHEAD)[:, None, None] < WARM_UP, test, np.nan)
    fits, forecasts, lines = {}, {}, []
    for model in ("hamiltonian", "neural"):
        began = time.perf_counter()
        fit = fits[model] = nc.fit(train, model, step=STEP, seed=seed)
        seconds = time.perf_counter() - began
        forecasts[model] = fit.predict(shown)
        # One seed gives both fits the same autoencoder, so their latents can be compared.
        positions = fit.predict(fit.encode(shown)).q.to_numpy().reshape(len(test), -1)
        energy = latent_energy(fits["hamiltonian"], positions[:, WARM_UP:])
        true = fit.encode(test).q.to_numpy().reshape(len(test), -1)
        lines.append(
            {
                "model": model,
                "energy drift": np.mean((energy - energy[:, :1]) ** 2) / np.var(energy[:, 0]),
                "path error": np.abs(positions - true)[:, WARM_UP:].mean(),
                "frame error at 100": np.mean((forecasts[model] - test)[:, -1] ** 2),
                "autoencoder alone": np.mean(
                    (fit.decode(fit.encode(test[:, -1])) - test[:, -1]) ** 2
                ),
                "good": fit.verdict == "good",
                "seconds": seconds,
            }
        )
    if path:
        picture({"true": test, **forecasts}, path)
    return lines


def picture(videos, path):
    run = np.abs(np.diff(videos["true"], axis=1)).sum(axis=(1, 2, 3)).argmax()
    steps = np.arange(10, AHEAD + 1, 10)
    figure = Figure((10, 3.3), layout="constrained")
    for ax, (name, video) in zip(
        figure.subplots(len(videos), sharex=True), videos.items(), strict=True
    ):
        ax.imshow(np.hstack(video[run, WARM_UP - 1 + steps]), "gray_r", vmin=0, vmax=1)
        ax.set(yticks=[14], yticklabels=[name], xticks=14 + 28 * np.arange(10), xticklabels=steps)
    ax.set_xlabel("frames after the last one shown")
    figure.savefig(path, dpi=100)

from dataclasses import replace

import numpy as np

from nullcline.backends.jax.adversarial import Game
from nullcline.backends.jax.critic import Critic
from nullcline.families.gan.windows import Windows, generator_of, whole_rows, with_weights
from nullcline.families.neural.stochastic import linear_start
from nullcline.families.stochastic import Filter
from nullcline.families.stochastic.candidates import filter_solution
from nullcline.inference.filter_fits import moved_to
from nullcline.inference.filtering import Filtering, Scoring
from nullcline.inference.objective import Posterior
from nullcline.pipeline.solution import Solution
from nullcline.progress import within


def candidate(family, method, study):
    start = linear_start(family, study, Filter())
    network, rng = start.model.drift, study.rng
    training = whole_rows(study.holdout.training)
    spacing = training.spacing
    generator, free = generator_of(start, spacing)
    states = len(network.states)
    game = Game(len(network.size) - states, method.substeps or 2, free, rng)

    def trained(players, data, steps, report):
        windows = Windows(whole_rows(data), network, spacing, method.horizon, rng)
        players, history = game.train(players, windows.draw, steps, report)
        estimate = moved_to(with_weights(start, players.generator.weights), data, 4)
        return players, estimate.but(nodes=Filtering(estimate).run(estimate).means, converged=True, history=tuple(history))

    players, trial = trained(game.begin(generator), study.holdout.training, method.steps, within(study.progress, "Training", 0, 0.8))

    def refit(study):
        _, final = trained(players, study.data, method.steps // 2, within(study.progress, "Training", 0.8, 0.15))
        import os
        if os.environ.get("DBG"):
            from nullcline.inference.filter_fits import most_likely
            print("   gain", round(Filtering(final).cost(final) - most_likely(final.with_parameters(free=free[:-states]), 10)[1], 1), final.sigma.round(3), (final.model.shares * final.model.units).round(3).tolist(), np.round(trial.history[::2], 3))
        return filter_solution(Posterior(Scoring.at(final)))

    return study.tested("a network, trained against a critic", Solution.of(trial), refit)

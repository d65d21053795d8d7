from pipeline.cases import case

from nullcline.families.gan.candidates import shortfall

BEHIND = "Other weights of the same network", "not-converged"


@case(*BEHIND, raised=30.0, spared=29.0)
def gap_within_chance(gap):
    # The 0.1% point of χ² with ten degrees of freedom is 29.6.
    return shortfall(gap, explained=500.0, values=2000, parameters=10)


@case(*BEHIND, raised=260.0, spared=240.0)
def gap_against_the_noise(gap):
    return shortfall(gap, explained=1e5, values=100_000, parameters=10)


@case(*BEHIND, raised=4000.0, spared=5000.0)
def gap_against_what_the_drift_explains(explained):
    return shortfall(100.0, explained, values=100_000, parameters=10)

from types import SimpleNamespace

import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import held_out

from nullcline.families.latent.decoded import Decoded
from nullcline.pipeline.solution import Evidence


def _family(lost=0.0, error=0.0, noise=0.0):
    """Of one column with a spread of 1."""
    codec = SimpleNamespace(error=np.array([error]), noise=np.array([noise]))
    columns = SimpleNamespace(data=series((-1.0) ** np.arange(20)[:, None]))
    return Decoded(None, codec, lost, columns, None)


@case("The latents lose", "lossy-encoding", raised=0.11, spared=0.09)
def lossy(lost):
    return _family(lost).faithfulness(None)


@case("The latents miss", "lossy-encoding", raised=(0.35, 0), spared=(0.32, 0))
@case("The latents miss", "lossy-encoding", raised=(0.5, 0.6), spared=(0.5, 0.8))
def one_column(sizes):
    return _family(0.0, *sizes).each_column(Evidence(None, held_out()))


@case("forecasts miss the columns", raised=(0.075, 0.05, None), spared=(0.075, 0.06, None))
@case("forecasts miss the columns", raised=(0.35, 0, 1.0), spared=(0.32, 0, 1.0))
@case("forecasts miss the columns", raised=(0.62, 0.62, None), spared=(0.58, 0.58, None))
def forecasts(given):
    error, noise, horizon = given
    decoded = held_out(error, noise=noise, horizon=horizon)
    return _family().forecasts(Evidence(None, held_out(0.0, decoded=decoded)))

"""The distribution of some rows given others, for each kind of dynamics."""

_PREDICTORS: dict[str, type[Predictor]] = {
    "deterministic": FreeRunPredictor,
    "stochastic": FilterPredictor,
    "chain": ChainPredictor,
    "field": FieldPredictor,
}


def predictor_for(fitted: Fitted) -> Predictor:
    """The one that suits the model."""
    return _PREDICTORS[fitted.model.dynamics](fitted.model, fitted.uncertainty)

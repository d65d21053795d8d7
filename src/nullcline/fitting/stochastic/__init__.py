"""Systems that noise drives: a filter's likelihood, its tests, and forecasts by many paths."""

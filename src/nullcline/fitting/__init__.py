"""From data and a choice of model to the record of a fit."""

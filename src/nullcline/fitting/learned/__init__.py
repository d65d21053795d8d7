"""Models whose form comes from the data: sparse equations and networks."""

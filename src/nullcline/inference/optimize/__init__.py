"""Optimisation, with no knowledge of differential equations."""

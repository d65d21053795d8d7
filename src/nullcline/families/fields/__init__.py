"""Partial differential equations, by physics-informed networks."""

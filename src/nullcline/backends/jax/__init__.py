"""Integrators: fixed steps with derivatives for fitting, adaptive ones for simulating."""

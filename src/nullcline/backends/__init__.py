"""Kernels: a model evaluated and integrated at many points, with derivatives."""

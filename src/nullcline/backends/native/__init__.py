"""The native back end: a model is traced to a graph, which machine code evaluates and integrates.

The machine code depends on no model, so it is compiled once. A model costs only its tracing.
"""

"""Held-out tests, uncertainty and the verdict."""

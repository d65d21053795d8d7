"""Networks trained by Adam, as published: one-step, multi-step and conjugate."""

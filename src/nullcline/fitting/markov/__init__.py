"""A transition matrix between boxes, from tracked runs or from snapshots."""

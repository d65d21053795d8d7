"""The public functions, and the Fit that they return."""

"""Output-error models of a system with inputs: the best linear one, and terms added to it."""

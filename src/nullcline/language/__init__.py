"""The equation language: text to a tree, a tree to a system, and back to text."""

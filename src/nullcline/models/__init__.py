"""The one Model type, and its kinds."""

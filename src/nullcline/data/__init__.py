"""Tables: reading them, choosing their columns, and arranging them as runs."""

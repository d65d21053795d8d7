"""What was asked for, checked against the data before any fitting starts."""

"""Running a fitted model on from measurements."""

"""Multiple shooting, and the evidence that tunes it."""

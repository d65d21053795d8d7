"""Multiple shooting for many states or many weights, where no Jacobian can be held."""

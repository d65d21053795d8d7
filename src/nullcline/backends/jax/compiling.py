"""`jax.jit` for the small programs in which a fit spends more time compiling than running."""

from functools import partial

import jax

# The older emitters compile them in half the time. The option is internal to XLA, and an unknown
# one is an error, so it is given only to the releases that it was measured on.
_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__[:2] == (0, 10) else {}

# Takes the arguments of `jax.jit`.
compiled = partial(jax.jit, compiler_options=_OPTIONS)

"""Why a shooting fit misses its data: effects that the model lacks, each tested on its own."""

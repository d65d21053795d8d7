"""Mixed effects: typed equations, some of whose parameters each subject draws for itself."""

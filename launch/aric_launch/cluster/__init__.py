"""Training on clusters: sweeps, Slurm jobs, comparisons of runs, and weights for nodes without a network."""

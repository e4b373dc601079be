"""The samplers: NUTS, importance sampling with its annealing, and sequential Monte Carlo."""

"""Arrays in, arrays out: modes, NUTS, convergence, evidence and reweighting."""

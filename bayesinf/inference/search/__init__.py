"""Where the mass of a density lies: its modes, plateaus, ridges and tails."""

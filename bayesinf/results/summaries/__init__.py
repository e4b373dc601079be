"""What a fit says of its parameters: intervals, moments, likelihoods, tables and text."""

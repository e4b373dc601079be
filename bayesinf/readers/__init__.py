"""Published tables and likelihoods, read into specs."""

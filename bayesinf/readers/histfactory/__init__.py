"""HistFactory workspaces in pyhf's JSON."""

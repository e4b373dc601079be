"""Figures in matplotlib, drawn from plain arrays in the user's style."""

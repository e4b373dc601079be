"""What a model says. Importing this floor needs NumPy alone."""

"""Arrays and strings in; text, LaTeX, figures and HTML out."""

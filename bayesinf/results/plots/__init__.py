"""From a fit to the arrays that its figures show. Importing these imports matplotlib."""

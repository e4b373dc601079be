"""What can be asked of a finished fit.

The folders hold functions of a `Solution`, the plain record of a fit. `Fit` and `Marginal`, which
users hold, stand on top of them and only delegate.
"""

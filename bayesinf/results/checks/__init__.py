"""A fit set against its data: predictions, goodness of fit, pulls and error budgets."""

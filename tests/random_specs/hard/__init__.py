"""Random problems with modes, plateaus and ridges among many parameters, and their exact answers.

Each has one or two hard parameters, which are integrated by quadrature. All the others are
integrated in closed form, or one at a time. The answers use nothing of bayesinf.
"""

"""Two experiments measure one mass in two channels each. The numbers are invented.

They share the parton densities in full, because the source has one name. Their energy scales are
separate sources that are partly correlated.
"""

import bayesinf as bi

mass = bi.Parameter("mass", bi.Flat(), unit="MeV")


def experiment(name, values, errors, scale, partons):
    shifts = bi.Offset(f"{name} scale", scale) + bi.Offset("parton densities", partons)
    shifts += bi.Offset(f"{name} recoil", 6)
    labels = ["electrons", "muons"]
    return bi.Model(
        bi.Measurements(name, values, errors=errors, expected=mass + shifts, labels=labels)
    )


north = experiment("north", [80371, 80362], [14, 11], scale=[9, 5], partons=[8, 8])
south = experiment("south", [80349, 80366], [12, 10], scale=[7, 6], partons=[9, 7])

model = (north + south).with_correlations({("north scale", "south scale"): 0.3})

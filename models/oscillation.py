"""Electron neutrinos that appear in a beam of muon neutrinos: the CP phase and the mass ordering.

The probability is the usual expansion in θ13 and in the ratio of the mass splittings, in matter of
constant density. The counts are made here, for the normal ordering and a phase of 2.7.
"""

import numpy as np

import bayesinf as bi

energy, baseline = np.arange(1.25, 3.1, 0.25), 810  # GeV and km
flux = 300 * np.exp(-0.5 * ((energy - 2) / 0.45) ** 2)
solar, atmospheric = 7.5e-5, 2.5e-3  # The splittings, in eV².
sin_2theta12, sin_2theta13 = 0.92, 0.29


def events(delta, ordering, s23, beam):
    """`beam` is 1 for neutrinos and -1 for antineutrinos, and `s23` is sin² θ23."""
    phase, matter = 1.267 * ordering * atmospheric * baseline / energy, beam * baseline / 3500
    fast = np.sqrt(s23) * sin_2theta13 * phase * np.sin(phase - matter) / (phase - matter)
    slow = np.sqrt(1 - s23) * sin_2theta12 * 1.267 * solar * baseline / energy
    amplitude = fast * np.exp(1j * (phase + beam * delta)) + slow * np.sin(matter) / matter
    return flux * (1 if beam > 0 else 0.5) * abs(amplitude) ** 2 + 2


rng = np.random.default_rng(1)
seen = {beam: rng.poisson(events(2.7, 1, 0.55, beam)) for beam in (1, -1)}

delta = bi.Parameter("delta", bi.Angle(), unit="rad", label="δ")
ordering = bi.Parameter("ordering", bi.Discrete([-1, 1]))
s23 = bi.Parameter("s23", bi.Normal(0.55, 0.03, lower=0, upper=1), label="sin² θ₂₃")

model = bi.Model(
    bi.Counts("neutrinos", seen[1], events(delta, ordering, s23, 1), x=energy),
    bi.Counts("antineutrinos", seen[-1], events(delta, ordering, s23, -1), x=energy),
    poi="delta",
)

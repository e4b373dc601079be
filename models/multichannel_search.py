"""A search in three channels that share their systematics. The numbers are invented.

One name is one source: the luminosity moves every simulated sample together, and the jet energy
scale shifts events between bins. The fake-lepton background is measured in a sideband.
"""

import numpy as np

import bayesinf as bi

mu = bi.Parameter("mu", bi.Uniform(0, 10), label="signal strength")
fakes = bi.Parameter("fakes", bi.Sideband(counts=25, scale=0.12), unit="events")
lumi = bi.Normalisation("lumi", 0.025)
theory = bi.Normalisation("diboson theory", up=0.15, down=-0.10)


def channel(name, observed, signal, diboson, jes, fake_share, lepton_id):
    background = (np.array(diboson) + bi.Offset("jet energy scale", jes)) * theory
    simulated = (mu * np.array(signal) + background) * lumi * lepton_id
    return bi.Counts(name, observed, expected=simulated + fakes * np.array(fake_share))


electron = bi.Normalisation("electron id", 0.03)
muon = bi.Normalisation("muon id", 0.02)

model = bi.Model(
    channel("ee", [14, 5], [1.1, 1.9], [10.2, 2.9], [-0.5, 0.3], [0.30, 0.10], electron * electron),
    channel("emu", [24, 11], [2.3, 4.0], [21.5, 6.1], [-1.0, 0.6], [0.35, 0.10], electron * muon),
    channel("mumu", [11, 6], [1.3, 2.2], [11.8, 3.3], [-0.6, 0.3], [0.10, 0.05], muon * muon),
    poi="mu",
)
null = model.fix(mu=0)

"""What a file says of its parameters follows them through every change of the model."""

import pickle

import pytest

import bayesinf as bi
from bayesinf.spec.annotations import Annotations
from bayesinf.spec.model import assemble
from bayesinf.spec.records import model_of, record_of


def annotated(channel, source):
    mu, k = bi.Parameter("mu", bi.Flat(0)), bi.Parameter("k", bi.Flat(0))
    counts = bi.Counts(channel, 3, mu + k * bi.Normalisation(source, 0.1))
    return assemble([counts], {}, "mu", {}, Annotations({"k": 2}, {"mu": 10}, {"theory": [source]}))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.with_data(a=5),
        lambda model: model.with_priors(k=bi.Uniform(0, 5)),
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model_of(record_of(model)),
    ],
)
def test_annotations_are_kept(change):
    found = change(annotated("a", "pdf")).annotations
    assert (found.starts, found.fit_ranges) == ({"k": 2}, {"mu": 10})
    assert found.groups == {"theory": ("pdf",)}


def test_annotations_follow_sums_new_names_and_fixing():
    both = annotated("a", "pdf") + annotated("b", "scale")
    assert both.annotations.groups == {"theory": ("pdf", "scale")}
    found = both.rename(mu="r", pdf="alpha").fix(k=1, scale=0).annotations
    assert (found.starts, found.fit_ranges) == ({}, {"r": 10})
    assert found.groups == {"theory": ("alpha",)}

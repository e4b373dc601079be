import hashlib
import json

import jsonpatch
import numpy as np
import pytest
from kernels import assert_kernel_is_right, structure
from oracles import assert_close
from small_workspaces import modifier, workspace

import bayesinf as bi
from bayesinf.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def random_workspace(seed):
    """Every modifier, shared within and between channels, with settings and empty bins."""
    rng, channels, observations = np.random.default_rng(seed), [], []
    for name, bins in ("z", 3), ("a", 3), ("m", int(rng.integers(1, 5))):
        samples = []
        for i in range(3):
            nominal = rng.uniform(20, 60, bins)
            errors = (rng.uniform(1, 5, bins) * (np.arange(bins) != 1)).tolist()
            sides = {
                key: (nominal + rng.normal(0, 2, bins)).tolist() for key in ("hi_data", "lo_data")
            }
            factors = {"hi": rng.uniform(0.8, 1.4), "lo": rng.uniform(0.7, 1.2)}
            modifiers = [
                modifier("lumi", "lumi"),
                modifier(f"source{rng.integers(4)}", "histosys", sides),
                modifier(f"source{rng.integers(4)}", "normsys", factors),
                modifier("held", "normsys", factors),
                modifier(["mu", "k", "frozen"][i], "normfactor"),
                modifier(f"stat_{name}", "staterror", errors)
                if i
                else modifier(f"shape_{name}", "shapesys", errors),
                *[modifier("free", "shapefactor")] * (i == 2 and name != "m"),
            ]
            samples.append({"name": f"s{i}", "data": nominal.tolist(), "modifiers": modifiers})
        channels.append({"name": name, "samples": samples})
        observations.append({"name": name, "data": rng.poisson(120, bins).tolist()})
    settings = [
        {
            "name": "lumi",
            "auxdata": [1.02],
            "sigmas": [0.03],
            "bounds": [[0.5, 1.5]],
            "inits": [1.0],
        },
        {"name": "k", "bounds": [[0.2, 3]]},
        {"name": "frozen", "fixed": True, "inits": [0.8]},
        {"name": "held", "fixed": True, "inits": [0.4]},
        {"name": "source0", "auxdata": [0.3]},
    ]
    config = {"poi": "mu", "parameters": settings}
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "m", "config": config}],
        "version": "1.0.0",
    }


def assert_agrees_with_pyhf(document, tolerance=1e-8, measurement=None):
    import pyhf

    ours, space = bi.read_histfactory(document, None, measurement), pyhf.Workspace(document)
    theirs = space.model(poi_name=None, measurement_name=measurement)
    config, rng, differences = theirs.config, np.random.default_rng(0), []
    fixed = np.array(config.suggested_fixed())
    assert sum(p.size for p in ours.parameters.values()) == (~fixed).sum()
    for attempt in range(400):
        vector, point = np.array(config.suggested_init(), float), {}
        for name, parameter in ours.parameters.items():
            index = np.arange(config.npars)[config.par_slice(name)]
            if isinstance(parameter.prior, bi.Flat | bi.Uniform):
                point[name] = rng.uniform(0.7, 1.3, parameter.shape)
            else:  # Ever closer to the centre, until the expectations are positive.
                spread = 0.45 * 0.98**attempt
                point[name] = parameter.prior.quantile(
                    rng.uniform(0.5 - spread, 0.5 + spread, parameter.shape)
                )
            vector[index[~fixed[index]]] = point[name]
        if np.isfinite(found := bi.log_density(ours, point)):
            differences.append(found - theirs.logpdf(vector, space.data(theirs))[0])
        if len(differences) == 20:
            break
    assert len(differences) == 20
    assert np.ptp(differences) < tolerance


@pytest.mark.parametrize("seed", range(5))
def test_random_workspaces_agree_with_pyhf(seed):
    assert_agrees_with_pyhf(random_workspace(seed))
    assert_kernel_is_right(bi.read_histfactory(random_workspace(seed)))


@pytest.mark.parametrize(
    "settings",
    [
        [],
        [{"name": "stat", "fixed": True, "inits": [0.8, 0.9, 1.0, 1.1, 1.2, 1.3]}],
        [{"name": "stat", "inits": [0.8, 0.9, 1.0, 1.1, 1.2, 1.3]}],
        [{"name": "stat", "auxdata": [0.8, 0.9, 1.0, 1.1, 1.2, 1.3]}],
        [{"name": "stat", "sigmas": [0.1, 0.2, 0.3, 0.15, 0.25, 0.35]}],
        [{"name": "stat", "sigmas": [0.1, 0.2, 0.3, 0.15, 0.25, 0.35], "fixed": False}],
        [{"name": "stat", "bounds": [[0.9, 1.1 + i / 10] for i in range(6)]}],
        [{"name": "shape_a", "auxdata": [30.5, 2, 70]}],
        [{"name": "shape_a", "auxdata": [30, 20, 70], "factors": [25, 21, 80], "fixed": False}],
        [{"name": "shape_a", "fixed": True}, {"name": "unused", "fixed": True}],
        [{"name": "free", "fixed": True, "inits": [0.5, 1, 2]}],
        [{"name": "source1", "fixed": True, "inits": [-1.7]}, {"name": "mu", "fixed": True}],
    ],
)
def test_settings_of_a_second_measurement_agree_with_pyhf(settings):
    text = json.dumps(random_workspace(1))
    document = json.loads(text.replace("stat_z", "stat").replace("stat_a", "stat"))
    for sample in document["channels"][0]["samples"][1:]:
        sample["data"][2] = 0  # An empty bin that has an error.
    lumi = document["measurements"][0]["config"]["parameters"][0]
    config = {"poi": "k", "parameters": [lumi, *settings]}
    document["measurements"].append({"name": "second", "config": config})
    assert_agrees_with_pyhf(document, measurement="second")
    model = bi.read_histfactory(document, measurement="second")
    assert model.poi == "k"
    for setting in settings:
        if setting.get("fixed") and "inits" in setting:
            assert np.ravel(model.fixed[setting["name"]].value).tolist() == setting["inits"]


def test_a_patch_changes_one_place_of_a_list_that_stands_in_two():
    yields = [10.0, 10.0]
    document = workspace((yields,), (yields,))
    patch = [{"op": "replace", "path": "/channels/0/samples/1/data/0", "value": 3}]
    by_hand = workspace(([3, 10],), ([10, 10],))
    assert bi.read_histfactory(document, patch).digest == bi.read_histfactory(by_hand).digest
    assert yields == [10, 10]


def test_a_patch_may_move_many_times():
    moves = [{"op": "move", "from": "/observations/0/data/0", "path": "/observations/0/data/1"}]
    model = bi.read_histfactory(workspace(), moves * 1001)
    assert model.observations["SR"].observed.tolist() == [9, 12]


def test_arrays_and_tuples_stand_for_lists():
    plain = workspace(([10, 8], modifier("g", "shapesys", [1, 2])))
    mixed = workspace((np.array([10, 8]), modifier("g", "shapesys", (np.float32(1), 2))))
    assert bi.read_histfactory(mixed).digest == bi.read_histfactory(plain).digest


def load(data, name):
    return json.loads((data / "histfactory" / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "patch", "tolerance"),
    [
        ("sbottom_A_BkgOnly", None, 1e-8),
        ("sbottom_A_BkgOnly", "sbottom_A_patch_1300_205_60", 1e-8),
        ("sbottom_A_BkgOnly", "sbottom_A_patch_1400_950_60", 1e-8),
        ("displaced_leptons", None, 1e-8),
        ("ttbar", None, 1e-7),
        # pyhf subtracts terms of 5e12 for the Gamma of shape 2e11, each rounded to 1e-3.
        ("three_lepton_BkgOnly", None, 1e-2),
    ],
)
def test_published_workspaces_agree_with_pyhf(data, name, patch, tolerance):
    document = load(data, name)
    assert_agrees_with_pyhf(
        jsonpatch.apply_patch(document, load(data, patch)) if patch else document, tolerance
    )


def assert_limit(model, median, limit, error):
    """`error` is that of the reference limit. The median of the same run is known as well."""
    fit = bi.fit(model, seed=1)
    assert_close(fit[model.poi].median, median, 3 * error / 2)
    assert_close(fit[model.poi].upper_limit(), limit, 3 * error)
    assert not fit.to_arviz().sample_stats["diverging"].any()
    return fit


@pytest.mark.parametrize(
    ("patch", "numbers"),
    [("1300_205_60", (0.512, 2.02, 0.015)), ("1400_950_60", (0.221, 0.866, 0.006))],
)
def test_sbottom(data, patch, numbers):
    folder = data / "histfactory"
    assert bi.read_histfactory(folder / "sbottom_A_BkgOnly.json").poi is None
    assert_limit(
        bi.read_histfactory(
            folder / "sbottom_A_BkgOnly.json", folder / f"sbottom_A_patch_{patch}.json"
        ),
        *numbers,
    )


@pytest.mark.parametrize(
    ("patch", "limits"),
    [
        ("1300_205_60", [2.0102, 1.2426, 1.7624, 2.6579, 4.1367, 6.297]),
        ("1400_950_60", [0.7939, 0.5063, 0.7173, 1.0801, 1.6778, 2.5517]),
        (None, [6.4729, 2.3863, 3.932, 7.0935, 13.3114, 24.0046]),
    ],
)
def test_cls_limits_are_those_of_pyhf(data, patch, limits):
    """The observed and the five expected limits by pyhf 0.7.6, with the strength free up to 60."""
    files = ["sbottom_A_BkgOnly", f"sbottom_A_patch_{patch}"] if patch else ["displaced_leptons"]
    model = bi.read_histfactory(*(load(data, name) for name in files))
    found = bi.frequentist.cls_limit(model, model.poi)
    assert [found.observed, *found.expected] == pytest.approx(limits, rel=1e-3)


def test_limit_is_not_capped_by_the_fit_range(data):
    model = bi.read_histfactory(load(data, "displaced_leptons"))
    fit = assert_limit(model, 2.23, 9.91, 0.07)
    assert_close(fit[model.poi].probability(above=10), 0.05, 5e-3, scale=(0.05 * 0.95) ** 0.5)
    with pytest.raises(bi.ImproperError, match="with_priors"):
        bi.odds(fit, model.fix({model.poi: 0}))
    assert (
        bi.odds(
            model.with_priors({model.poi: bi.Uniform(0, 30)}), model.fix({model.poi: 0}), seed=1
        ).db
        < 0
    )


def test_three_leptons(data):
    patches = bi.read_patchset(
        load(data, "three_lepton_BkgOnly"), load(data, "three_lepton_patchset")
    )
    assert len(patches) == 64
    assert list(patches.coordinates["ERJR_300p0_100p0"].values()) == [300, 100]
    assert len({structure(patches[name]) for name in list(patches)[::4]}) == 1
    assert_limit(patches["ERJR_300p0_100p0"], 0.350, 0.892, 0.018)
    assert_limit(patches["ERJR_200p0_110p0"], 0.441, 0.971, 0.019)


def test_ttbar(data):
    found = bi.fit(bi.read_histfactory(load(data, "ttbar")), seed=1)["ttbarXsec"]
    assert_close(found.mean, 1.00, 5e-3)
    assert_close(found.std, 0.04, 5e-3)


def test_bins_with_no_error_or_no_content_have_no_factor():
    model = bi.read_histfactory(
        workspace(([10, 10, 0], modifier("g", "shapesys", [1, 0, 0.5])), observed=(1, 1, 1))
    )
    assert model.parameters["g"].shape == (1,)


def test_shared_statistical_error():
    stat = [modifier("stat", "staterror", [error]) for error in (3, 4)]
    model = bi.read_histfactory(
        workspace(([60], stat[0]), ([40], stat[1]), ([50],), observed=[150])
    ).fix(mu=0)
    total = bi.propagate(model.observations["SR"].expected, seed=1)
    assert_close(total.mean, 150)
    assert_close(total.std, 5)


def test_negative_sample_in_a_positive_total_and_a_native_partner():
    model = bi.read_histfactory(
        workspace(([10, 10], modifier("jes", "normsys", {"hi": 1.1, "lo": 0.9})), ([-1, 1],))
    )
    both = model + bi.Measurements("calibration", 1.0, errors=1, expected=bi.Offset("jes", 1))
    assert set(both.parameters) == {"mu", "jes"}
    assert np.isfinite(bi.log_density(both, {"mu": 1, "jes": 0}))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            workspace(([1, 1], modifier("x", "normsys", {"hi": 1.1, "lo": 0}))),
            "'SR', sample 'b0', modifier 'x'.*lo = 0",
        ),
        (workspace(([1, 1], modifier("x", "magic"))), "'SR', sample 'b0', modifier 'x'.*'magic'"),
        (workspace(settings=[{"name": "mu", "colour": 1}]), "modifier 'mu'.*'colour'"),
        (workspace(([1, 1, 1],)), "sample 'b0': data must be a list of 2"),
        (workspace(([1, 1], modifier("mu", "shapefactor"))), "cannot share"),
        (workspace(([1, 1], modifier("lumi", "lumi"))), "must give its 'auxdata'"),
        (workspace(([1, True],)), "sample 'b0': data holds True at index 1"),
        (workspace(([1, "1_0"],)), "sample 'b0': data holds '1_0' at index 1"),
        (workspace(([1, 1], modifier("g", "staterror", [1e200, 1]))), "modifier 'g'.*finite"),
        (workspace(settings=[{"name": "mu"}] * 2), "two parameter settings named 'mu'"),
        (json.loads(json.dumps(workspace()).replace("parameters", "params")), "key 'params'"),
        (workspace() | {"note": {1}}, "holds a set"),
        (workspace(poi=None), "no parameter of interest"),
        (workspace() | {"observations": []}, "no observation"),
        (workspace() | {"version": "2.0.0"}, "schema"),
    ],
)
def test_bad_workspaces(document, message):
    with pytest.raises(bi.SpecError, match=message):
        bi.read_histfactory(document)


def patchset_of(document):
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    patches = [
        {
            "metadata": {"name": f"m{m}", "values": [m]},
            "patch": [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [m, m]}],
        }
        for m in (1, 2)
    ]
    return {"metadata": {"digests": {"sha256": digest}, "labels": ["mass"]}, "patches": patches}


def test_patches_that_do_not_fit():
    with pytest.raises(bi.SpecError, match="another workspace"):
        bi.read_patchset(workspace(observed=(1, 2)), patchset_of(workspace()))
    broken = patchset_of(workspace())
    broken["patches"][1]["patch"][0]["value"] = [1]
    with pytest.raises(bi.SpecError, match="patch 'm2': channel 'SR', sample 'signal'"):
        bi.read_patchset(workspace(), broken)["m2"]
    with pytest.raises(bi.SpecError, match="operation 0"):
        bi.read_histfactory(workspace(), [{"op": "remove", "path": "/channels/5"}])
    with pytest.raises(bi.SpecError, match="copies|nested"):  # noqa: RUF043
        bi.read_histfactory(
            workspace(), [{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 60
        )


def test_command_line_on_files_as_windows_saves_them(tmp_path, capsys):
    document = workspace(([10, 10],))
    for name, content in (
        ("w", document),
        ("set", patchset_of(document)),
        ("patch", patchset_of(document)["patches"][0]["patch"]),
    ):
        (tmp_path / f"{name}.json").write_text(
            json.dumps(content, indent="\t"), "utf-8-sig", newline="\r\n"
        )

    def run(*options):
        assert (
            main(["run", str(tmp_path / "w.json"), "--seed", "1", "--json", *map(str, options)])
            == 0
        )
        return json.loads(capsys.readouterr().out)

    plain = run()["parameters"]["mu"]["upper_limit"]
    assert plain == bi.fit(bi.read_histfactory(document), seed=1)["mu"].upper_limit()
    grid = run("--patchset", tmp_path / "set.json")
    assert (grid["m2"]["mass"], grid["m2"]["upper_limit"]) == (
        2,
        pytest.approx(plain, abs=6 * grid["m2"]["upper_limit_mc_error"]),
    )
    one = run("--patchset", tmp_path / "set.json", "--patch", "m1")
    assert one == run("--patch", tmp_path / "patch.json")
    assert one["parameters"]["mu"]["upper_limit"] == pytest.approx(
        grid["m1"]["upper_limit"], abs=6 * grid["m1"]["upper_limit_mc_error"]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(workspace())[:-20], "cut short"),
        ("[" * 10**6, "nested"),
        ("[" * 50 + "]" * 50, "nested"),
        (None, "larger"),
        ('{"name": "SR", "data": [1], "data": [2]}', "'data' stands twice.*'SR'"),
    ],
    ids=["truncated", "very deep", "deep", "large", "repeated key"],
)
def test_damaged_files(tmp_path, content, message):
    with (tmp_path / "w.json").open("w") as file:
        file.write(content) if content else file.truncate(1 << 30)
    with pytest.raises(bi.SpecError, match=message):
        bi.read_histfactory(tmp_path / "w.json")

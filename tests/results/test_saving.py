import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from oracles import assert_close
from specs import MODELS, counting, shipped, sideband, with_every_rewrite

import bayesinf as bi

FORMAT_1 = Path(__file__).parent / "format_1.nc"
IN_A_NEW_PROCESS = """
import json, sys
import bayesinf as bi

for path in sys.argv[1:]:
    fit = bi.load(path)
    # A file holds no outside function, so a fit that has one can only be read here.
    again = fit if fit.model.functions else bi.fit(fit.model, seed=fit.seed)
    print(json.dumps([[str(f), f.summary().to_csv(), f.log_integral()] for f in (fit, again)]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fit, path = bi.fit(sideband(), seed=1), tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return fit, path


def test_every_shipped_model_loads_and_refits_to_the_same_numbers(tmp_path):
    fits = {
        tmp_path / p.stem: bi.fit(shipped(p.stem)["model"], seed=1) for p in MODELS.glob("*.py")
    }
    for path, fit in fits.items():
        fit.save(path)
    lines = subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, *fits]).splitlines()
    for fit, line in zip(fits.values(), lines, strict=True):
        assert json.loads(line) == [[str(fit), fit.summary().to_csv(), fit.log_integral()]] * 2


def test_a_loaded_fit_does_all_that_a_fresh_one_does(saved, tmp_path):
    def answers(fit):
        other = fit.with_priors(s=bi.Exponential(10))
        odds = bi.odds(fit, fit.model.fix(s=0))
        return [
            (other.method, other["s"].median, other.evidence().log),
            (odds.db, odds.occam_db, fit.laplace().mode, fit.goodness_of_fit().p_value),
            (fit["s"].mode, fit["s"].interval(kind="shortest"), fit["s"].as_prior()),
            (fit[1 / fit.model.parameters["b"]].std, list(fit["s"].likelihood([5, 10]))),
            (fit.error_budget("s").to_csv(), fit.residuals("events").to_csv(), fit.latex()),
            (bi.simulate(fit.model, fit, seed=1).digest, list(fit["s"].draws), fit.versions),
        ]

    fit, path = saved
    bi.load(path).save(tmp_path / "again.nc")
    assert answers(bi.load(tmp_path / "again.nc")) == answers(fit)
    assert answers(pickle.loads(pickle.dumps(fit))) == answers(fit)


def test_a_loaded_curve_predicts_at_new_x_and_knows_what_was_integrated_out(tmp_path):
    fit = bi.fit(with_every_rewrite(), seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    assert loaded.summary().equals(fit.summary())
    assert loaded.predict("line", 9.0).median == fit.predict("line", 9.0).median


def test_resampled_and_exact_fits_are_saved_too(saved, tmp_path):
    resampled = saved[0].with_priors(s=bi.Exponential(10))
    for fit in resampled, bi.fit(counting(3).fix(s=2)):
        fit.save(tmp_path / "fit.nc")
        loaded = bi.load(tmp_path / "fit.nc")
        assert (str(loaded), loaded.method) == (str(fit), fit.method)
        assert loaded.evidence().log == fit.evidence().log
    resampled.save(tmp_path / "fit.nc")
    back = bi.load(tmp_path / "fit.nc").with_priors(s=bi.Uniform(0, 50))
    assert_close(back["s"].median, 13.78, 0.005)


def test_loading_compiles_nothing(saved):
    script = "import sys, bayesinf as bi; print(bi.load(sys.argv[1]), 'pytensor' in sys.modules)"
    empty = os.environ | {"BAYESINF_CACHE": str(saved[1].parent / "cache")}
    output = subprocess.check_output([sys.executable, "-c", script, saved[1]], env=empty, text=True)
    assert output.strip() == f"{saved[0]} False"


def test_arviz_opens_the_file_by_itself(saved, tmp_path):
    import arviz as az

    fit, path = saved
    tree = az.from_netcdf(path)
    assert np.array_equal(tree.posterior["s"].values.ravel(), fit["s"].draws)
    assert az.summary(tree).loc["s", "r_hat"] == pytest.approx(1, abs=0.011)
    assert tree.attrs["model"] == str(fit.model)
    tree.load().to_netcdf(tmp_path / "copy.nc")
    tree.close()
    assert str(bi.load(tmp_path / "copy.nc")) == str(fit)


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_1.with_stem("format_2")], ids=["1", "2"])
def test_a_fit_of_each_format_opens_whole(path):
    fit, known = bi.load(path), json.loads(path.with_suffix(".json").read_text())
    assert str(fit.model) == str(with_every_rewrite())
    assert fit.log_integral() == known["log_integral"]
    with xr.open_datatree(path) as tree:
        written = {name: tree.posterior[name].values for name in fit.model.parameters}
    for name, draws in written.items():
        draws = draws.reshape(-1, *fit[name].shape)
        if name in known["medians"]:
            assert fit[name].draws == pytest.approx(draws, rel=1e-9)
            assert np.asarray(fit[name].median) == pytest.approx(np.array(known["medians"][name]))
        else:  # These are drawn again from their conditionals.
            error = draws.std(0) * np.sqrt(2 / len(draws))
            assert np.all(np.abs(fit[name].draws.mean(0) - draws.mean(0)) < 4 * error)
    assert np.isfinite(fit.with_priors(b=bi.Normal(2, 2))["b"].std)


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_kill_during_a_save_leaves_the_old_file_whole(saved, tmp_path, call):
    path = tmp_path / "fit.nc"
    path.write_bytes(FORMAT_1.read_bytes())
    script = (
        "import os, sys, bayesinf as bi; fit = bi.load(sys.argv[1]);"
        f"os.{call} = lambda *_: os.kill(os.getpid(), 9); fit.save(sys.argv[2])"
    )
    done = subprocess.run([sys.executable, "-c", script, saved[1], path])
    assert done.returncode == -signal.SIGKILL
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_a_failed_save_says_why_and_leaves_nothing_behind(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.nc").write_text("old")
    for target, message in (tmp_path, "a folder"), (tmp_path / "no" / "fit.nc", "no folder"):
        with pytest.raises(bi.SpecError, match=message):
            saved[0].save(target)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bi.SpecError, match="No space"):
        saved[0].save(path)
    assert [(p, p.read_text()) for p in tmp_path.iterdir()] == [(path, "old")]


FULL_DISK = """
import gc, resource, signal, sys
import bayesinf as bi

fit, kept = bi.load(sys.argv[1]), []
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)

def attempt(write):
    try:
        write("old")
    except bi.SpecError as error:
        in_a_cycle = error
        kept.append(str(in_a_cycle))

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
for _ in range(3):
    attempt(fit.save)
    gc.collect()
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
fit.save("new")
print(*kept, bi.load("new").seed, sep="\\n")
"""


def test_after_a_full_disk_the_process_lives_and_saves_elsewhere(saved, tmp_path):
    (tmp_path / "old").write_text("old")
    command = [sys.executable, "-c", FULL_DISK, saved[1]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [*["cannot write old: File too large"] * 3, "1"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "old"]
    assert (tmp_path / "old").read_text() == "old"


@pytest.mark.parametrize("opener", ["arviz", "xarray", "h5py"])
def test_a_file_that_is_open_elsewhere_loads_and_can_be_saved_over(saved, tmp_path, opener):
    import arviz as az

    fit, other = saved[0], bi.fit(counting(3).fix(s=2), seed=7)
    fit.save(path := tmp_path / "fit.nc")
    open_file = {"arviz": az.from_netcdf, "xarray": xr.open_datatree, "h5py": h5py.File}[opener]
    with open_file(path) as held:
        assert bi.load(path)["s"].median == fit["s"].median
        other.save(path)
        assert bi.load(path).seed == 7
        assert np.array_equal(np.ravel(held["posterior/s"]), fit["s"].draws)


@pytest.mark.parametrize("name", ["x" * 300, "a\0b", "", "~no such user/fit.nc", "loop", b"f", 5])
def test_a_path_that_leads_nowhere_gets_our_error(saved, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("loop").symlink_to("loop")
    for use in saved[0].save, saved[0].report, bi.load:
        with pytest.raises(bi.SpecError, match=r"cannot (write|load)|path of a file"):
            use(name)


def test_saving_keeps_a_link_and_the_permissions(saved, tmp_path):
    (real := tmp_path / "real.nc").touch(0o600)
    (link := tmp_path / "link.nc").symlink_to(real)
    saved[0].save(link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert bi.load(real).seed == 1


def test_bad_files_get_clear_errors(saved, tmp_path):
    path, content = tmp_path / "fit.nc", saved[1].read_bytes()

    def refused(message):
        with pytest.raises(bi.SpecError, match=message):
            bi.load(path)

    refused("no such file")
    for damaged in b"", b"not a fit", content[: len(content) // 2]:
        path.write_bytes(damaged)
        refused("damaged")
    path.write_bytes(content)
    with h5py.File(path, "r+") as file:
        file["bayesinf/arrays"][100] ^= 1
    refused("checksum")
    with h5py.File(path, "r+") as file:
        file.attrs["bayesinf_format"] = 99
    refused("format 99, which is newer.*upgrade")
    saved[0].to_arviz().to_netcdf(path)
    refused("not written by fit.save")


def test_a_dear_evidence_is_left_for_the_odds_that_need_it(tmp_path):
    counts = np.arange(120) % 3
    rates = bi.Counts("n", counts, bi.Parameter("rate", bi.Gamma(1, 1), len(counts)))
    open_ended = bi.Counts("m", 7, bi.Parameter("s", bi.Flat(0)))
    bi.fit(bi.Model(rates, open_ended), seed=1).save(tmp_path / "fit.nc")
    posterior = bi.load(tmp_path / "fit.nc").solution.posterior
    rough, precise = posterior.rough_evidence, posterior.evidence
    assert precise.error < 0.025 < rough.error
    for found in rough, precise:
        assert abs(found.log + np.log(2) * (counts + 1).sum()) < 4 * found.error

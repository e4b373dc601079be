import json
import subprocess
import sys

import pytest
from specs import MODELS

import bayesinf as bi
from bayesinf.cli import main


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.py")), ids=lambda path: path.stem)
def test_every_shipped_model_runs(path, capsys):
    assert main(["run", str(path), "--seed", "1"]) == 0
    assert "Converged" in capsys.readouterr().out


def test_json_is_not_spoilt_by_what_the_file_prints(tmp_path, capsys):
    path = tmp_path / "spec.py"
    path.write_text((MODELS / "sideband_search.py").read_text() + "print('hello')")
    assert main(["run", str(path), "--seed", "1", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["seed"] == 1
    assert record["odds_db"]["value"] == pytest.approx(
        38.21, abs=0.005 + 4 * record["odds_db"]["mc_error"]
    )
    s = record["parameters"]["s"]
    assert s["median"] == pytest.approx(13.78, abs=0.005 + 4 * s["mc_error"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import bayesinf as bi\nbi.Counts('SR', -1, 1)", "line 2: Counts 'SR': observed is -1"),
        ("x = 1", "must define `model"),
        (None, "no such file"),
    ],
)
def test_bad_spec_gives_one_message(tmp_path, capsys, source, message):
    path = tmp_path / "spec.py"
    if source:
        path.write_text(source)
    assert main(["run", str(path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_failed_save_does_not_lose_the_result(tmp_path, capsys, monkeypatch):
    def full(target, content):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("bayesinf.report.files.write_atomically", full)
    assert main(["run", str(MODELS / "sideband_search.py"), "--save", str(tmp_path / "f")]) == 1
    printed = capsys.readouterr()
    assert "Converged" in printed.out
    assert "No space left" in printed.err


def test_error_in_the_users_code_keeps_its_traceback(tmp_path):
    (tmp_path / "spec.py").write_text("x = 1\nx / 0")
    command = [sys.executable, "-m", "bayesinf", "run", "spec.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert 'File "spec.py", line 2' in done.stderr
    assert "ZeroDivisionError" in done.stderr


def test_save_and_report(tmp_path, capsys):
    saved, page = tmp_path / "fit.nc", tmp_path / "fit.html"
    spec = str(MODELS / "sideband_search.py")
    assert main(["run", spec, "--seed", "1", "--save", str(saved), "--report", str(page)]) == 0
    assert str(bi.load(saved)) in capsys.readouterr().out
    assert "+38.21 dB" in page.read_text("utf-8")


def test_an_output_never_replaces_the_spec(tmp_path, capsys):
    (path := tmp_path / "spec.py").write_text(source := (MODELS / "coin.py").read_text())
    assert main(["run", str(path), "--report", str(path)]) == 1
    assert "a file of their own" in capsys.readouterr().err
    assert path.read_text() == source


def test_refused_odds_leave_the_fit_and_its_report(tmp_path, capsys):
    source = (MODELS / "sideband_search.py").read_text().replace("Uniform(0, 50)", "Flat(0)")
    (path := tmp_path / "spec.py").write_text(source)
    assert main(["run", str(path), "--report", str(tmp_path / "fit.html")]) == 1
    printed = capsys.readouterr()
    assert "Converged" in printed.out
    assert "there are no odds" in printed.err
    assert (tmp_path / "fit.html").exists()

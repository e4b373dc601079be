"""The command line: `bayesinf run FILE`."""

from __future__ import annotations

import argparse
import contextlib
import json
import runpy
import sys
import traceback
from collections.abc import Sequence
from math import isfinite
from pathlib import Path
from typing import Any

import bayesinf as bi
from bayesinf.readers.files import as_path, format_of
from bayesinf.report.files import writable

_CARD_FORMATS = (".txt", ".dat", ".card")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayesinf", description=bi.__doc__)
    parser.add_argument("--version", action="version", version=f"bayesinf {bi.__version__}")
    run = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "run",
        help="fit the model in a file",
        description="Fit the `model` that a Python file defines. If it defines `null` too, "
        "give the odds of the one against the other. FILE may also be a HistFactory workspace "
        "(.json) or a Combine datacard (.txt, .dat or .card, or any file with --mass).",
    )
    run.add_argument("file", type=as_path, metavar="FILE")
    run.add_argument("--seed", type=int, help="the same seed gives the same numbers")
    run.add_argument("--json", action="store_true", help="print the results as JSON")
    run.add_argument("--save", type=Path, metavar="FIT.nc", help="save the fit, for bi.load")
    run.add_argument("--report", type=Path, metavar="PAGE.html", help="write a report")
    run.add_argument("--patch", help="a JSON patch for the workspace, or a name in the patchset")
    run.add_argument(
        "--patchset", type=Path, help="a patchset; without --patch, all of it is fitted"
    )
    run.add_argument("--mass", type=float, help="the value of $MASS in a datacard")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _run(options)
    except bi.BayesinfError as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(options.file)]
        place = f"{options.file}, line {lines[-1]}" if lines else options.file
        message = str(error) if str(error).startswith(str(options.file)) else f"{place}: {error}"
        print(f"bayesinf: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bayesinf: interrupted", file=sys.stderr)
        return 130
    return 0


def _run(options: argparse.Namespace) -> None:
    # A path that cannot be written must be refused before a long fit, and not after it.
    outputs = [writable(path) for path in (options.save, options.report) if path]
    inputs = {
        as_path(path).resolve() for path in (options.file, options.patch, options.patchset) if path
    }
    if len(set(outputs) - inputs) < len(outputs):
        raise bi.SpecError("--save and --report each need a file of their own, which is no input")
    is_card = format_of(options.file) in _CARD_FORMATS or options.mass is not None
    if is_card and (
        options.patch or options.patchset or format_of(options.file) in (".py", ".json")
    ):
        raise bi.SpecError("--mass is for a datacard, and --patch and --patchset for a workspace")
    if options.patchset and not options.patch:
        if outputs:
            raise bi.SpecError("--save and --report are for one fit; choose it with --patch")
        _scan(options)
        return
    if is_card:
        model, null = bi.read_datacard(options.file, options.mass), None
    elif format_of(options.file) == ".json" or options.patch:
        model, null = _workspace(options), None
    else:
        # What the user's file prints must not spoil the JSON.
        with contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
            model, null = _run_spec_file(options.file)
    fit = bi.fit(model, seed=options.seed)
    # A file that cannot be written, or a refusal of the odds, does not take the fit with it.
    try:
        if options.save:
            fit.save(options.save)
        odds = None if null is None else bi.odds(fit, null)
    except bi.BayesinfError:
        _show(options, fit, None)
        raise
    _show(options, fit, odds)


def _show(options: argparse.Namespace, fit: Any, odds: Any) -> None:
    if options.json:
        print(json.dumps(_record(fit, odds), indent=2, allow_nan=False))
    else:
        print(fit)
        if odds is not None:
            print(odds)
    if options.report:
        fit.report(options.report, odds)


def _workspace(options: argparse.Namespace) -> bi.Model:
    if options.patchset:
        return bi.read_patchset(options.file, options.patchset)[options.patch]
    model = bi.read_histfactory(options.file, options.patch)
    if model.poi is None:
        raise bi.SpecError(
            "it has no parameter of interest; add a signal with --patch or --patchset"
        )
    return model


def _scan(options: argparse.Namespace) -> None:
    """The limit at each point of a grid. A point that is refused keeps its row, with the reason."""

    def limit(fit: Any) -> dict[str, float]:
        marginal = fit[fit.model.poi]
        return {"median": marginal.median, "upper_limit": marginal.upper_limit()}

    table = bi.scan(bi.read_patchset(options.file, options.patchset), limit, seed=options.seed)
    text = table.to_string(float_format="{:.4g}".format)
    print(table.to_json(orient="index", indent=2) if options.json else text)


def _run_spec_file(path: Path) -> tuple[bi.Model, bi.Model | None]:
    if not path.is_file():
        raise bi.SpecError("there is no such file")
    sys.path.insert(0, str(path.resolve().parent))
    defined = runpy.run_path(str(path), run_name="spec")
    model, null = defined.get("model"), defined.get("null")
    if not isinstance(model, bi.Model):
        found = "none" if model is None else f"a {type(model).__name__}"
        raise bi.SpecError(f"the file must define `model = bi.Model(...)`, and defines {found}")
    if not isinstance(null, bi.Model | None):
        raise bi.SpecError(f"`null` must be a bi.Model, not a {type(null).__name__}")
    return model, null


def _number(estimate: Any) -> dict[str, float]:
    return {"value": float(estimate), "mc_error": estimate.mc_error}


def _record(fit: Any, odds: Any) -> dict[str, Any]:
    parameters = {
        name: {key: value if isfinite(value) else None for key, value in row.items()}
        for name, row in fit.summary().to_dict("index").items()
    }
    record = {
        "version": bi.__version__,
        "seed": fit.seed,
        "poi": fit.model.poi,
        "parameters": parameters,
    }
    record |= {"notes": list(fit.walls), "log_evidence": None, "odds_db": None}
    with contextlib.suppress(bi.ImproperError, bi.ConvergenceError):
        record["log_evidence"] = _number(fit.evidence().log)
    if odds is not None:
        record["odds_db"] = _number(odds.db)
    return record

"""Checks many random specs: `python tests/random_specs/campaign.py COUNT [FIRST_SEED]`."""

import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1]))

from random_specs.checks import MOST_PULL, chances_of, check

#: A spec that takes more CPU seconds than this counts as a failure.
PATIENCE = 60


def _give_up(*_):
    raise Exception(f"no answer within {PATIENCE} s of CPU")


def main(count, first=0):
    signal.signal(signal.SIGPROF, _give_up)
    outcomes, seconds, failed = {}, {}, []
    for seed in range(first, first + count):
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        try:
            with warnings.catch_warnings(action="error"):
                outcomes[seed] = check(seed)
        except Exception as error:
            faults = [f"{type(error).__name__}: {error}"]
        else:
            found = outcomes[seed].comparisons
            faults = [f"{c.pull:.3g} errors off: {c}" for c in found if not c.pull <= MOST_PULL]
        seconds[seed] = time.process_time() - start
        failed += [seed] * bool(faults)
        print(f"seed {seed}, {seconds[seed]:.1f} s", *faults, sep="\n    ", flush=True)
    print(f"{count} specs, {count - len(outcomes)} raised, {len(failed)} failed: {failed}")
    print(f"median {np.median(list(seconds.values())):.2f} s, most {max(seconds.values()):.0f} s")
    _report_pulls({seed: o.comparisons for seed, o in outcomes.items() if o.comparisons})
    calibrated = _report_ranks([o.ranks for o in outcomes.values() if o.ranks])
    return bool(failed) or not calibrated


def _report_pulls(comparisons):
    print(f"{len(comparisons)} against quadrature; rms where its error is below the stated one")
    for what in "median", "limit", "mean", "probability", "ln Z":
        rows = [(c, k) for k, found in comparisons.items() for c in found if c.what.endswith(what)]
        sharp = [(c.found - c.exact) / c.error for c, _ in rows if c.exact_error < c.error]
        if sharp:
            worst, seed = max((c.pull, seed) for c, seed in rows)
            rms = np.sqrt(np.mean(np.square(sharp)))
            print(f"  {what}: worst of {len(rows)} {worst:.1f} (seed {seed}),", end=" ")
            print(f"rms of {len(sharp)} {rms:.2f}")


def _report_ranks(ranks):
    """The ranks within one spec are not independent, so each test takes one from each."""
    if not ranks:
        return True
    chosen = {
        "a parameter": [list(row.values())[i % (len(row) - 1)] for i, row in enumerate(ranks)],
        "the likelihood": [row["likelihood"] for row in ranks],
    }
    chances = {what: stats.kstest(values, "uniform").pvalue for what, values in chosen.items()}
    every = np.array([rank for row in ranks for rank in row.values()])
    print(f"{len(ranks)} by calibration; of {len(every)} ranks,", end=" ")
    print(f"{np.mean(abs(every - 0.5) > 0.475):.1%} lie outside the central 95 %")
    for what, chance in chances.items():
        print(f"  Kolmogorov-Smirnov p for the ranks of {what}: {chance:.3f}")
    widths = chances_of(ranks)
    print(
        "  chance of so many far ranks: {too narrow:.3f}; of so few: {too wide:.3f}".format(
            **widths
        )
    )
    return min(*chances.values(), *widths.values()) > 1e-3


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""Fits many hard random problems, and compares the answers with the exact ones."""

import argparse
import itertools
import multiprocessing
import sys
import time
from collections import Counter, defaultdict
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[2]))

from random_specs.hard.checks import MOST_PULL, Outcome, Raised, check
from random_specs.hard.generator import COUNTS, KINDS, STRUCTURES, generate, recipe

#: A stated error comes from this many batches, so honest pulls follow Student's t.
BATCHES = 32
# The seeds with a pull beyond five fail the campaign if chance gives so many less often than this.
_LEAST_CHANCE = 0.01
_SLOWEST = 8


def _serve(connection):
    while True:
        connection.send(check(connection.recv()))


class Worker:
    """A process of its own for the fits, since compiled code cannot be interrupted."""

    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        self.process.start()
        theirs.close()

    def begin(self, seed):
        self.seed, self.start = seed, time.monotonic()
        self.connection.send(seed)

    def stop(self):
        self.process.kill()
        self.process.join()

    def collect(self, limit):
        """The outcome, or None while the fit may still run. A failed worker is stopped."""
        if self.connection.poll():
            try:
                return self.connection.recv()
            except (EOFError, ConnectionError):
                self.stop()
                fault = Raised("crash", "fit", f"exit code {self.process.exitcode}")
        elif time.monotonic() - self.start > limit:
            self.stop()
            fault = Raised("timeout", "fit", f"no answer within {limit:g} s")
        else:
            return None
        return Outcome([], [fault])


def run(seeds, workers, limit):
    """Yields each seed with its outcome and its seconds, as they finish."""
    waiting, busy, idle = list(reversed(seeds)), [], []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                busy.append(idle.pop() if idle else Worker())
                busy[-1].begin(waiting.pop())
            wait([worker.connection for worker in busy], timeout=0.5)
            for worker in list(busy):
                if (outcome := worker.collect(limit)) is not None:
                    busy.remove(worker)
                    if worker.process.is_alive():
                        idle.append(worker)
                    yield worker.seed, outcome, time.monotonic() - worker.start
    finally:
        for worker in busy + idle:
            worker.stop()


def _print_answers(outcomes):
    rows = defaultdict(list)
    for seed, outcome in outcomes.items():
        for comparison in outcome.comparisons:
            rows[comparison.what].append((comparison, seed))
    print(f"\n{'answer':24} compared  worst pull    seed       rms  rms within 5  beyond 5  vague")
    for what, found in sorted(rows.items()):
        pulls = np.minimum([abs(c.pull) for c, _ in found], 1e99)
        within = pulls[pulls <= MOST_PULL]
        rms, core = (np.sqrt(each @ each / max(len(each), 1)) for each in (pulls, within))
        print(
            f"{what:24} {len(found):8} {pulls.max():11.3g} {found[pulls.argmax()][1]:7} "
            f"{rms:9.3g} {core:13.2f} "
            f"{len(pulls) - len(within):9} {sum(c.vague for c, _ in found):6}"
        )


def _print_kinds(outcomes, seconds):
    print(f"\n{'kind':24} seeds  failed  median s")
    for kind in KINDS:
        if own := [seed for seed in outcomes if recipe(seed).kind == kind]:
            failed = sum(bool(outcomes[seed].failures) for seed in own)
            print(f"{kind:24} {len(own):5} {failed:7} {np.median([seconds[s] for s in own]):9.2f}")


def summarise(outcomes, seconds):
    """Prints the tables, and tells whether the campaign has passed."""
    print("\nslowest:")
    for seed in sorted(seconds, key=seconds.get, reverse=True)[:_SLOWEST]:
        print(f"  seed {seed} ({recipe(seed)}) {seconds[seed]:.1f} s")
    _print_kinds(outcomes, seconds)
    _print_answers(outcomes)
    raised = Counter(fault.sort for outcome in outcomes.values() for fault in outcome.raised)
    every = [c for outcome in outcomes.values() for c in outcome.comparisons]
    vague = sum(c.vague for c in every)
    # The answers of one fit go wrong together, so it is the seeds that are counted against chance.
    wrong = sum(any(c.wrong for c in outcome.comparisons) for outcome in outcomes.values())
    by_chance = len(every) * 2 * stats.t.sf(MOST_PULL, BATCHES - 1)
    # No pull of a whole campaign should be so large that chance hardly ever gives it.
    largest = stats.t.isf(_LEAST_CHANCE / (2 * max(len(every), 1)), BATCHES - 1)
    print(
        f"\n{len(outcomes)} seeds: {raised['foreign']} foreign exceptions, {raised['refusal']} "
        f"refusals, {raised['timeout']} timeouts, {raised['crash']} crashes, {vague} vague errors\n"
        f"{sum(c.wrong for c in every)} of {len(every)} pulls lie beyond {MOST_PULL}, in {wrong} "
        f"seeds; Student-t errors from {BATCHES} batches give {by_chance:.2g} by chance"
    )
    plausible = stats.poisson.sf(wrong - 1, by_chance) > _LEAST_CHANCE
    plausible &= all(abs(c.pull) <= max(largest, MOST_PULL) for c in every)
    return bool(plausible and not raised and not vague)


def _arguments(words):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("count", type=int, help="how many seeds to run, of those that pass the filters")
    add("first_seed", type=int, nargs="?", default=0)
    add("--kind", nargs="+", choices=list(KINDS), default=list(KINDS), metavar="KIND")
    add("--nuisances", nargs="+", type=int, choices=(0, *COUNTS), default=(0, *COUNTS))
    settings = sorted({setting for _, setting in STRUCTURES})
    add("--setting", nargs="+", choices=settings, default=settings)
    add("--workers", type=int, default=1)
    add("--limit", type=float, default=120, help="seconds for one fit and its answers")
    add("--show", action="store_true", help="print the models and exact answers, and fit nothing")
    add("--verbose", action="store_true", help="print every comparison")
    parser.epilog = "kinds: " + ", ".join(KINDS)
    chosen = parser.parse_args(words)
    if not any(
        kind in chosen.kind and setting in chosen.setting and (setting == "alone") == (count == 0)
        for kind, setting in STRUCTURES
        for count in chosen.nuisances
    ):
        parser.error("no problem passes these filters")
    return chosen


def main(words=None):
    chosen = _arguments(words)

    def wanted(seed):
        kind, setting, count = recipe(seed)
        return kind in chosen.kind and setting in chosen.setting and count in chosen.nuisances

    seeds = list(itertools.islice(filter(wanted, itertools.count(chosen.first_seed)), chosen.count))
    if chosen.show:
        for problem in map(generate, seeds):
            print(problem.model, problem, sep="\n")
        return 0
    outcomes, seconds = {}, {}
    for seed, outcome, spent in run(seeds, max(chosen.workers, 1), chosen.limit):
        outcomes[seed], seconds[seed] = outcome, spent
        for line in [*outcome.failures, *(outcome.comparisons if chosen.verbose else [])]:
            print(f"seed {seed} ({recipe(seed)}) {line} [{spent:.1f} s]", flush=True)
        if len(outcomes) % 100 == 0:
            print(f"{len(outcomes)} of {len(seeds)} done", file=sys.stderr, flush=True)
    passed = summarise(outcomes, seconds)
    print("passed" if passed else "FAILED")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

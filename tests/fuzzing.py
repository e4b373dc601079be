"""Tools for fuzz tests: damage a valid input, and read it under caps on memory and time.

Write a function that makes one damaged input from a seed, with `mutate` or `damage`, and reads it.
Then `assert not run_capped(function, range(1000)).faults`.
"""

import faulthandler
import inspect
import json
import os
import pickle
import runpy
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from copy import deepcopy
from math import inf, nan
from random import Random
from typing import Any, NamedTuple

NUMBERS = [0, -0.0, 1, -1, 0.5, nan, inf, -inf, 1e308, -1e308, 1e160, 1e99, 1e-99, 1e-160, 5e-324]
NUMBERS += [2**31, 2**63, -(2**64), 10**400]
TEXTS = ["", " ", "-", " a", "a.b", "a/b", "~", "<<", "null", "nan", "inf", "1_0", "1,5", "1e999"]
TEXTS += ["%", "5%", "-100%", "1e300%", "μ", "\0", "a\nb", "\ud800", "{0}%s", "x" * 5000]
OTHERS = [None, True, False, [], {}, [[]], [None], [[1, 2], [3]], {"name": 1}, {"": {}}]
#: Bytes that mean something to JSON, YAML or a decoder.
TOKENS = b'[ ] { } , : " - . e # % \\ \\u &a *a !!set !!binary <<: ? | --- \0 \xff \xc3'.split()
TOKENS += [b" ", b"\t", b"\n", b"\r", b"\xef\xbb\xbf", b"9" * 5000, b"[" * 5000]


def mutate(document: Any, rng: Random) -> Any:
    """A copy of a tree of dicts and lists with one to three changes.

    A value is replaced by junk or by another part of the tree, dropped, repeated, renamed,
    nested deeply, or scaled. Most changes keep the type, so that they get past the first checks.
    """
    root = [deepcopy(document)]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        places = _places(root)
        parent, key = rng.choice(places)
        value, change = parent[key], rng.randrange(12)
        if change == 0 and parent is not root:
            del parent[key]
        elif change == 1 and isinstance(parent, list):
            parent.insert(key, deepcopy(value))
        elif change == 1:
            parent[rng.choice(TEXTS)] = parent.pop(key)
        elif change == 2:
            for _ in range(rng.choice([1, 1, 2, 40])):
                parent[key] = rng.choice([[parent[key]], {"name": parent[key]}])
        elif change in (3, 4):
            parent[key] = deepcopy(rng.choice(rng.choice([NUMBERS, TEXTS, OTHERS])))
        elif change in (5, 6):
            alike = [p[k] for p, k in places if type(p[k]) is type(value)]
            parent[key] = deepcopy(rng.choice(alike))
        else:
            parent[key] = _of_its_type(value, rng)
    return root[0]


def _places(root: list[Any]) -> list[tuple[Any, Any]]:
    places: list[tuple[Any, Any]] = [(root, 0)]
    for parent, key in places:
        if isinstance(value := parent[key], dict | list):
            places += [
                (value, k) for k in (value if isinstance(value, dict) else range(len(value)))
            ]
    return places


def _of_its_type(value: Any, rng: Random) -> Any:
    if isinstance(value, list):
        return rng.choice([[], value[1:], value[::-1], [rng.choice(NUMBERS)] * len(value)])
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if rng.random() < 0.7}
    if isinstance(value, float):
        return rng.choice([-value, value * 1e6, *rng.sample(NUMBERS, 4)])
    return rng.choice(TEXTS if isinstance(value, str) else NUMBERS)


def damage(content: bytes, rng: Random) -> bytes:
    """The bytes with one to three cuts, repeats, flipped bits or inserted tokens."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([1, 1, 2, 8, 60])
        head, part, tail = content[:start], content[start:end], content[end:]
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in part)
        token = rng.choice(TOKENS)
        content = head + rng.choice(
            [b"", tail, 2 * part + tail, flipped + tail, token + tail, token + part + tail]
        )
    return content


class Outcomes(NamedTuple):
    """What became of the cases, each by its position among them.

    Attributes:
        accepted: Those for which the function returned.
        refused: The message of each that raised one of bayesinf's errors.
        faults: The traceback of each that raised anything else, warned, or hit a cap.
    """

    accepted: list[int]
    refused: dict[int, str]
    faults: dict[int, str]


def run_capped(
    function: Callable[[Any], Any], cases: Iterable[Any], memory: int = 2 << 30, seconds: float = 60
) -> Outcomes:
    """Call `function` on each case in a child process, which is replaced if it dies.

    Args:
        function: Defined at the top level of a file, which the child runs afresh.
        cases: Its arguments, which must pickle. Seeds do well.
        memory: The child's address space in bytes, libraries included. Only Linux enforces it.
        seconds: The time for one case, after which the child is ended.
    """
    cases, results = list(cases), []
    # Each thread of a numerical library reserves address space.
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    while len(results) < len(cases):
        left = cases[len(results) :]
        child = subprocess.run(
            [sys.executable, __file__],
            input=pickle.dumps(
                (inspect.getfile(function), function.__name__, left, memory, seconds)
            ),
            capture_output=True,
            env=os.environ | threads,
        )
        lines, log = child.stdout.splitlines(), child.stderr.decode(errors="replace")[-3000:]
        if not lines:
            raise RuntimeError(f"the child process did not start:\n{log}")
        results += map(json.loads, lines[1:])
        if len(results) < len(cases):
            results.append(("fault", f"the child ended with status {child.returncode}:\n{log}"))
    accepted, refused, faults = (
        {i: text for i, (kind, text) in enumerate(results) if kind == wanted}
        for wanted in ("accepted", "refused", "fault")
    )
    return Outcomes(list(accepted), refused, faults)


def _serve() -> None:
    """The child's side: one line when it is ready, and then one for each case."""
    from bayesinf import BayesinfError

    path, name, cases, memory, seconds = pickle.load(sys.stdin.buffer)
    report = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What the function prints must not mix with the report.
    function = runpy.run_path(path)[name]
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    warnings.simplefilter("error")
    print("ready", file=report)
    for case in cases:
        faulthandler.dump_traceback_later(seconds, exit=True)  # This interrupts C code too.
        try:
            function(case)
            result = "accepted", ""
        except BayesinfError as error:
            result = "refused", str(error)
        except Exception:
            result = "fault", traceback.format_exc(-6)[-3000:]
        print(json.dumps(result), file=report)
    faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()

"""Which of a table's errors are already inside a total, or inside a covariance.

Errors are given here by label, as the squares of the upward and the downward error of each row.
"""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief
from bayesinf.spec.arrays import Array

type Squares = Mapping[str, Array]

# A mismatch is the rms over the rows of the logarithm of the ratio of two errors.
#: The mismatch that errors quoted to two digits can have.
_ROUNDING = 0.03
#: The largest mismatch of a covariance and the part of the errors that it holds.
_MATCH = 0.12
#: How far a total covariance may lie below the sum of the errors. Those from pseudo-experiments
#: lie up to 30 % below it. It may lie far above, since a table need not list every error.
_MOST_BELOW, _MOST_ABOVE = np.log(1.5), np.log(10)
#: A part is the match if the chance that it comes so close by accident is below the first of
#: these, and is no match if that is above the second.
_CLEAR, _UNCLEAR = 0.1, 0.3

#: Each total is compared with all other errors, so the work grows as their product.
MOST_TOTALS = 100
#: The meanings of labels that are totals by their words alone, from the smallest to the largest.
_PLAIN_TOTALS = [
    {"total", "stat"},
    {"total", "sys"},
    {"stat", "sys"},
    {"total", "stat", "sys"},
    {"total"},
]
#: These are totals only if the numbers add up, since "overall" is as often a normalisation.
_POSSIBLE_TOTALS = [{"overall"}, {"overall", "stat"}, {"overall", "sys"}]

_MEANINGS = {
    "total": r"tot|total|combined",
    "overall": r"overall|full|all|sum",
    "stat": r"stats?|statistics|statistical",
    "sys": r"sys|systs?|systematics?",
    "apart": r"lumi|luminosity|theo|theory|theoretical",
    "without": r"excl|excluding|without",
    "": r"errs?|errors?|uncs?|uncert|uncertainty|uncertainties|and|plus|oplus|rm|mathrm|text"
    r"|delta|sigma|δ|σ|abs|absolute|rel|relative|[munpf]b|[kmgt]ev",
}
_CONFIDENCE_LEVEL = re.compile(r"68[.\d]*\W*%\W*(c\.?l\b)?")
#: Words that are written with no gap, as in "toterr" and "totalsyst".
_GLUED = re.compile(r"(total|tot|stat|syst|sys)(err|unc|stat|sys|tot)(\w*)")


def _in_order(label: str) -> list[str]:
    """What the words of a label mean. A word that is not known stands for itself."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold().replace("w/o", " without ")
    words = re.findall(r"[^\W_]+", _CONFIDENCE_LEVEL.sub(" ", text))
    meanings = (
        next((key for key, known in _MEANINGS.items() if re.fullmatch(known, part)), part)
        for word in words
        for part in _GLUED.sub(r"\1 \2\3", word).split()
    )
    return [meaning for meaning in meanings if meaning]


def _meanings(label: str) -> set[str]:
    """A total "without lumi" is a total, and no error of the luminosity."""
    words = set(_in_order(label))
    return words - {"without", "apart"} if {"without", "apart"} <= words else words


def _is_statistical(label: str) -> bool:
    """True of "stat,data", but not of "sys,MC stat"."""
    words = [word for word in _in_order(label) if word not in ("total", "data")]
    return bool(words) and words[0].startswith("stat")


def is_interval(label: str) -> bool:
    """Whether it is the whole statistical or total error, which cannot lie to one side."""
    return _meanings(label) in ({"stat"}, {"total"}, {"total", "stat"})


def _sigmas(squares: Squares, labels: Iterable[str]) -> Array:
    zero = np.zeros_like(next(iter(squares.values())))
    return np.sqrt(sum((squares[label] for label in labels), zero)).mean(0)


def _mismatch(sigmas: Array, others: Array) -> float:
    with np.errstate(all="ignore"):
        logs = np.where(sigmas == others, 0, np.log(sigmas / others))
    return float(np.nan_to_num(np.sqrt(np.mean(logs**2)), nan=np.inf, posinf=np.inf))


def split_totals(squares: Squares) -> tuple[dict[str, Array], dict[str, list[str]]]:
    """Errors that may all be added, and the parts of each total.

    A label such as "total", "stat+syst" or "total syst" keeps only what its parts leave of it.
    """
    meanings = {label: _meanings(label) for label in squares}
    plain = [label for kind in _PLAIN_TOTALS for label in squares if meanings[label] == kind]
    # Beside a grand total, a bare "sys" may be the sum of a breakdown.
    possible = _POSSIBLE_TOTALS + [{"sys"}] * ({"total"} in meanings.values())
    totals = [k for k, words in meanings.items() if "total" in words or words in possible]
    # A total holds only smaller ones.
    totals = sorted((k for k in totals if k not in plain), key=lambda k: squares[k].sum()) + plain
    if len(totals) > MOST_TOTALS:
        raise SpecError(f"the table has over {MOST_TOTALS} errors that are labelled as totals")
    left, parts = dict(squares), dict[str, list[str]]()
    for rank, total in enumerate(totals):
        later = set(totals[rank:])
        others = {label: meanings[label] for label in squares if label not in later}
        if squares[total].any() and (found := _parts_of(total, others, left)):
            parts[total] = found
            left[total] = (squares[total] - sum(left[label] for label in found)).clip(0)
    return left, parts


def _parts_of(total: str, others: dict[str, set[str]], squares: Squares) -> list[str]:
    words, quoted = _meanings(total), _sigmas(squares, [total])
    kind, rows = words - {"total", "overall"}, quoted > 0
    if "without" in _in_order(total):
        others = {label: own for label, own in others.items() if "apart" not in own}

    def inner(labels: Iterable[str]) -> list[str]:
        """Luminosity and theory are often quoted apart from a total."""
        return [label for label in labels if "apart" not in others[label]]

    def mismatch(labels: list[str]) -> float:
        return _mismatch(_sigmas(squares, labels)[rows], quoted[rows])

    def ratio(labels: list[str]) -> float:
        return float(np.mean(_sigmas(squares, labels)[rows] / quoted[rows]))

    statistical = [label for label in others if _is_statistical(label)]
    systematic = [label for label in others if not _is_statistical(label)]
    if words not in _PLAIN_TOTALS:
        # "JES total" may be a sum or a source in its own right, so only the numbers can tell.
        groups = [[label for label in others if kind <= others[label]], systematic, list(others)]
        best = min([*groups, *map(inner, groups)], key=mismatch)
        return best if len(best) > 1 and mismatch(best) <= _ROUNDING else []
    group = statistical if kind == {"stat"} else systematic if kind == {"sys"} else list(others)
    is_sum = mismatch(group) <= min(_ROUNDING, mismatch(inner(group)))
    if is_sum or (not kind and ratio(group) <= 1 + _ROUNDING):
        return group
    is_too_large = bool(kind) and ratio(inner(group)) > np.exp(_MOST_BELOW)
    return [] if is_too_large else inner(group)


def held_by(variances: Array, squares: Squares) -> Collection[str]:
    """The errors that a covariance holds: all of them, unless it clearly matches a part.

    A part that fits x times as well as the total does so by accident with a chance of about
    1 / x**2, or 1 / x in a single row. More rows add little, since errors vary smoothly. That
    chance is multiplied by the number of parts that were tried, unless the part is a usual one.
    """
    if not (labels := [label for label in squares if squares[label].any()]):
        return []
    with np.errstate(invalid="ignore"):
        sigmas = np.sqrt(variances)
    total = _sigmas(squares, labels)
    whole = _mismatch(total, sigmas)
    rated = []
    for part_sigmas, trials, chosen, is_rest in _parts(squares, labels):
        if (mismatch := _mismatch(part_sigmas, sigmas)) < whole:
            chance = trials * (mismatch / whole) ** min(len(sigmas), 2)
            rated.append((chance, mismatch, chosen, is_rest))
    chance, mismatch, chosen, is_rest = min(rated, default=(np.inf, np.inf, [], True))
    part = [label for label in labels if (label in chosen) != is_rest]
    if chance < _CLEAR and mismatch <= _MATCH:
        return part
    if chance < _UNCLEAR and whole > _ROUNDING and mismatch <= 2 * _MATCH:
        raise SpecError(
            "it is unclear which errors the covariance holds: its diagonal is within "
            f"{whole:.0%} of all of them, and within {mismatch:.0%} of "
            f"{'all but ' * is_rest}{brief(chosen)}. Say which with covers=, such as "
            "covers=list(table.errors) for all"
        )
    below, above = (_mismatch(limit(total, sigmas), sigmas) for limit in (np.maximum, np.minimum))
    if below > _MOST_BELOW or above > _MOST_ABOVE:
        raise SpecError(
            f"the diagonal of the covariance matches no sum of the errors {brief(labels)}. Say "
            "which it holds with covers=. If it is a correlation matrix, or in other units, scale "
            "covariance.matrix(table) first"
        )
    return labels


def _parts(squares: Squares, labels: list[str]) -> Iterable[tuple[Array, int, list[str], bool]]:
    """For each part: its sigmas, the number of its kind, some labels, and if it is all the rest."""
    total = sum(squares[label] for label in labels)
    statistical = [label for label in labels if _is_statistical(label)]
    apart = [label for label in labels if "apart" in _meanings(label)]
    usual = [statistical, apart, list(dict.fromkeys(statistical + apart))]
    tried = [(group, 1) for group in usual if group]
    tried += [([label], 2 * len(labels)) for label in labels]
    for group, trials in tried:
        inside = sum(squares[label] for label in group)
        yield np.sqrt(inside).mean(0), trials, group, False
        yield np.sqrt(np.maximum(total - inside, 0)).mean(0), trials, group, True

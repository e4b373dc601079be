"""The state of an older saved fit, brought up to today's format one step at a time."""

from typing import Any

from bayesinf.inference.posterior import IMPORTANCE, NUTS

type State = dict[str, Any]


def _from_format_1(state: State) -> State:
    """Format 1 did not name its samplers, and it cut resampled draws into four false chains."""
    is_weighted, chart = state.pop("weighted"), state.pop("chart")
    state["samplers"] = [IMPORTANCE] * bool(is_weighted) + [NUTS] * bool(state["diagnostics"])
    state["frame"] = chart and {"walled": chart.pop("straight"), **chart}
    choices = state["choices"]
    choices["integral_rule"], choices["member_data"] = choices.pop("level"), choices.pop("guides")
    state["modes"] = [
        {key: mode[key] for key in ("shape", "log_density")} for mode in state["modes"]
    ]
    draws, statistics = state["draws"], state["statistics"]
    # The chains of several modes were weighed, and resampled along with their statistics.
    if "energy" not in statistics or (not is_weighted and state["sample"]["log_weights"].any()):
        state["draws"] = draws.reshape(1, draws.shape[0] * draws.shape[1], draws.shape[2])
        state["statistics"] = {k: v.reshape(1, -1) for k, v in statistics.items() if k == "lp"}
        state["diagnostics"] = None
    return state


_STEPS = [_from_format_1]
#: The format that is written.
FORMAT = len(_STEPS) + 1


def migrated(state: State, format_: int) -> State:
    for step in _STEPS[format_ - 1 :]:
        state = step(state)
    return state

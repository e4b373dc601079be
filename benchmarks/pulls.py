"""The pulls of fits of events in several columns, over toys."""

from events import problem
from harness import timed


def pulls(kind, count, toys):
    """The mean and the width of each parameter's pulls."""
    import bayesinf as bi

    model, _, truth = problem(kind, count)

    def statistic(fit):
        return {
            name: float((fit[name].mean - value) / fit[name].std) for name, value in truth.items()
        }

    table = bi.ensemble(model, statistic, truth, toys, seed=1)
    found = {name: f"{table[name].mean():+.2f}, {table[name].std():.2f}" for name in truth}
    return found | {"failed": int(table.failed.sum())}


def compare():
    for kind in "mass and time", "angular":
        found = timed(pulls, kind, 1000, 200)
        print(f"| 200 toys, {kind} | | | {found.pop('process'):.3g} | | pulls {found} |")

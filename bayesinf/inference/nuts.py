"""One run of nutpie's NUTS."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from bayesinf.inference import driver
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.target import Chart, cores
from bayesinf.spec.arrays import Array

#: Fixed, so that a seed gives the same draws on any number of cores.
CHAINS = 4
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}
# Beyond this many sigma, a stretched axis becomes logarithmic.
_STRETCH = 1.5


@dataclass(frozen=True)
class Chains:
    """Draws by chain and draw: the coordinates, the points and NUTS's statistics.

    `statistics["hit_wall"]` marks the draws whose trajectory ended where the density is zero.
    They are not counted as "diverging".
    """

    u: Array
    x: Array
    log_density: Array
    statistics: dict[str, Array]

    def __add__(self, later: "Chains") -> "Chains":
        def join(a: Array, b: Array) -> Array:
            return np.concatenate([a, b], axis=1)

        statistics = {k: join(v, later.statistics[k]) for k, v in self.statistics.items()}
        heights = join(self.log_density, later.log_density)
        return Chains(join(self.u, later.u), join(self.x, later.x), heights, statistics)

    @property
    def flat(self) -> Array:
        return self.u.reshape(-1, self.u.shape[-1])


class StuckError(Exception):
    """NUTS could not take a step."""


@cache
def _library() -> Any:
    """nutpie's compiled sampler.

    Its Python layer would compile wrappers in every process, answer Ctrl-C with a partial trace,
    and import all of ArviZ's plotting. We need none of it, so the extension is loaded by itself.
    """
    name = "nutpie._lib"
    if name not in sys.modules:
        package: Any = find_spec("nutpie")
        spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _start(context: Any, starts: Array, seed: int, settings: dict[str, Any], report: Any) -> Any:
    nutpie, size, address = _library(), starts.shape[1], context[0].ctypes.data
    lengths: dict[str, int] = {}  # new_variables fills this in.
    model = nutpie.PyMcModel(
        nutpie.LogpFunc(driver.density_function().address, address, context),
        nutpie.ExpandFunc(size, size, driver.copy_function().address, address, context),
        nutpie.PyVariable.new_variables(["z"], ["float64"], [(size,)], lengths, {}),
        size,
        lengths,
        {},
        lambda chain_seed: starts[chain_seed % len(starts)].copy(),
        None,
    )
    options = nutpie.PyNutsSettings.Diag(seed)
    options.update(settings)
    silent, store = nutpie.ProgressType.none(), nutpie.PyStorage.arrow()
    return nutpie.PySampler.from_pymc(
        options, min(CHAINS, cores()), model, silent, report, 200, store
    )


def stretches(chart: Chart, shape: Gaussian) -> Array:
    """For each whitened axis, whether its tail is too heavy for NUTS as it stands."""
    size = len(shape.mean)
    if (
        shape.is_diagonal
        or not (chart.is_linear & (chart.target.heavy | chart.target.improper)).any()
    ):
        return np.zeros(size)
    far = chart.evaluate(shape.colour(200 * np.stack([np.eye(size), -np.eye(size)])))
    drop = chart.evaluate(shape.mean).log_density - far.log_density.max(0)
    return np.where(drop < 25, _STRETCH, 0.0)


def run(
    chart: Chart,
    shape: Gaussian,
    starts: Array,
    tune: int,
    draws: int,
    acceptance: float,
    rng: np.random.Generator,
) -> Chains:
    """Sample in the coordinates that `shape` whitens, with each chain from one of `starts`."""
    stretch = stretches(chart, shape)
    heavy = stretch > 0
    z = shape.whiten(starts)
    z[:, heavy] = _STRETCH * np.arcsinh(z[:, heavy] / _STRETCH)
    done = [0]

    def count(chains: Any) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    settings = {
        "num_draws": draws,
        "num_tune": tune,
        "num_chains": CHAINS,
        "target_accept": acceptance,
        "store_divergences": True,
    }
    sampler = _start(chart.context(shape, stretch), z, int(rng.integers(2**63)), settings, count)
    points, statistics = _wait(sampler, chart, done, CHAINS * (tune + draws)).get_arrow_trace()
    z = np.stack([_column(batch, "z").reshape(tune + draws, -1)[tune:] for batch in points])
    kept = {
        name: np.stack([_column(batch, key)[tune:] for batch in statistics])
        for key, name in _STATISTICS.items()
    }

    def unwhiten(z: Array) -> Array:
        return shape.colour(np.where(heavy, _STRETCH * np.sinh(z * heavy / _STRETCH), z))

    kept["hit_wall"] = np.zeros_like(kept["diverging"])
    for chain, batch in enumerate(statistics):
        if (stopped := kept["diverging"][chain]).any():
            start, end = (
                _points(batch, f"divergence_{key}")[tune:][stopped] for key in ("start", "end")
            )
            # A step that lands on zero density has no end.
            blocked = np.isnan(end).all(1)
            blocked[~blocked] = _grazes_wall(chart, shape, unwhiten, start[~blocked], end[~blocked])
            kept["hit_wall"][chain, stopped] = blocked
    kept["diverging"] &= ~kept["hit_wall"]
    u = unwhiten(z)
    found = chart.evaluate(u)
    return Chains(u, found.x, found.log_density, kept)


def _grazes_wall(chart: Chart, shape: Gaussian, unwhiten: Any, start: Array, end: Array) -> Array:
    """Whether each failed step was thrown back from the very edge of zero density.

    Where the expectation of a count falls to zero, that happens however small the steps are.
    """
    probes = []
    for point in (
        start,
        np.where(np.linalg.norm(end - start, axis=1, keepdims=True) < 3, end, start),
    ):
        gradient = chart.evaluate(unwhiten(point)).gradient
        uphill = gradient * shape.root if shape.is_diagonal else gradient @ shape.root
        uphill = np.nan_to_num(uphill / np.linalg.norm(uphill, axis=1, keepdims=True))
        probes += [point - reach * uphill for reach in (0.02, 0.1, 0.3)]
    return (~np.isfinite(chart.evaluate(unwhiten(np.array(probes))).raw)).any(0)


def _wait(sampler: Any, chart: Chart, done: list[int], total: int) -> Any:
    try:
        while True:
            try:
                sampler.wait(0.1)
                return sampler.take_results()
            except TimeoutError:
                chart.target.progress.update("sampling", done[0], total)
    except RuntimeError as error:
        raise StuckError(str(error).splitlines()[0]) from None
    except BaseException:
        sampler.abort()
        raise


def _column(batch: Any, name: str) -> Array:
    import pyarrow

    column = pyarrow.array(batch.column(name))
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(False)


def _points(batch: Any, name: str) -> Array:
    """A column of points, with NaN in the rows that have none."""
    import pyarrow

    given = pyarrow.array(batch.column(name)).is_valid().to_numpy(False)
    size = int(batch.column(name).field.metadata[b"shape"])
    points = np.full((len(given), size), np.nan)
    points[given] = _column(batch, name).reshape(-1, size)
    return points

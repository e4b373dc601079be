"""A line and a plane through 10,000 points with errors in x; 1,000 points with 500 offsets."""

import numpy as np
from harness import import_numpyro, numpyro_nuts, side_by_side


def line_data(count=10_000):
    rng = np.random.default_rng(1)
    true_x, x_errors, y_errors = (
        rng.normal(0, 1, count),
        rng.uniform(0.3, 0.7, count),
        rng.uniform(0.1, 0.4, count),
    )
    y = rng.normal(1 + 2 * true_x, np.hypot(y_errors, 0.5))
    return rng.normal(true_x, x_errors), y, x_errors, y_errors


def plane_data(count=10_000):
    """Three correlated predictors. Each point has its own error on every axis."""
    rng = np.random.default_rng(1)
    true_x = rng.multivariate_normal([0, 1, -1], 0.5 + 0.5 * np.eye(3), count).T
    x_errors, y_errors = rng.uniform(0.2, 0.5, (3, count)), rng.uniform(0.1, 0.4, count)
    y = rng.normal(1 + [2, -1, 0.5] @ true_x, np.hypot(y_errors, 0.5))
    return rng.normal(true_x, x_errors), y, x_errors, y_errors


def offset_data(count=1000, sources=500):
    rng = np.random.default_rng(1)
    x, shifts = np.linspace(0, 1, count), rng.normal(0, 0.05, (count, sources))
    shifts += np.cos(np.outer(x, rng.uniform(0, 20, sources))) * 0.05
    return x, rng.normal(1 + 2 * x + shifts @ rng.normal(size=sources), 0.1), shifts


def line_model(count=10_000):
    import bayesinf as bi

    x, y, x_errors, y_errors = line_data(count)
    a, b, scatter = (
        bi.Parameter("a", bi.Flat()),
        bi.Parameter("b", bi.Flat()),
        bi.Parameter("scatter", bi.Flat(0)),
    )
    curve = bi.Curve(
        "line", x, y, lambda x: a + b * x, y_errors=y_errors, x_errors=x_errors, scatter=scatter
    )
    return bi.Model(curve)


def our_line():
    import bayesinf as bi

    return {"ess": bi.fit(line_model(), seed=1)["b"].ess}


def numpyro_marginal():
    numpyro = import_numpyro()
    import jax.numpy as jnp
    from numpyro import distributions as dist

    x, y, x_errors, y_errors = line_data()

    def model():
        a, b, mean = (numpyro.sample(name, dist.Normal(0, 100)) for name in ("a", "b", "mean"))
        scatter, width = (
            numpyro.sample(name, dist.HalfNormal(100)) for name in ("scatter", "width")
        )
        xx, xy, yy = (
            width**2 + x_errors**2,
            b * width**2,
            (b * width) ** 2 + y_errors**2 + scatter**2,
        )
        dx, dy, determinant = x - mean, y - a - b * mean, xx * yy - xy**2
        squares = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant
        numpyro.factor("data", -0.5 * jnp.sum(squares + jnp.log(determinant)))

    return numpyro_nuts(numpyro.infer.NUTS(model, dense_mass=True), 600, ["a", "b", "scatter"])


def our_plane(count=10_000):
    import bayesinf as bi

    x, y, x_errors, y_errors = plane_data(count)
    a, b = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat(), 3)
    curve = bi.Curve(
        "plane",
        dict(zip("uvw", x, strict=True)),
        y,
        lambda u, v, w: a + b[0] * u + b[1] * v + b[2] * w,
        y_errors=y_errors,
        x_errors=dict(zip("uvw", x_errors, strict=True)),
        scatter=bi.Parameter("scatter", bi.Flat(0)),
    )
    fit = bi.fit(bi.Model(curve), seed=1)
    ess = min(np.min(fit[name].ess) for name in ("a", "b", "scatter"))
    return {"ess": ess}


def numpyro_plane(count=10_000):
    """Kelly's marginal likelihood, with a dense mass matrix and a start from least squares.

    Each point's Cholesky factor is written out, which XLA fuses into one loop. A batched
    `MultivariateNormal` would call LAPACK for every point.
    """
    numpyro = import_numpyro()
    import jax.numpy as jnp
    from numpyro import distributions as dist

    x, y, x_errors, y_errors = plane_data(count)
    measured, variances = np.vstack([x, y]), np.vstack([x_errors, y_errors]) ** 2

    def model():
        a = numpyro.sample("a", dist.Normal(0, 100))
        b, mean = (numpyro.sample(k, dist.Normal(0, 100).expand([3])) for k in ("b", "mean"))
        scatter = numpyro.sample("scatter", dist.HalfNormal(100))
        widths = numpyro.sample("widths", dist.HalfNormal(100).expand([3]))
        root = widths[:, None] * numpyro.sample("root", dist.LKJCholesky(3))
        loadings = jnp.vstack([root, b @ root])
        shared = (loadings @ loadings.T).at[3, 3].add(scatter**2)
        centre = jnp.append(mean, a + b @ mean)
        matrix = {(i, j): shared[i, j] for i in range(4) for j in range(i)}
        matrix |= {(i, i): shared[i, i] + variances[i] for i in range(4)}
        residuals = [measured[i] - centre[i] for i in range(4)]
        squares, determinant = 0.0, 1.0
        for k in range(4):
            inverse = 1 / matrix[k, k]
            squares, determinant = squares + residuals[k] ** 2 * inverse, determinant * matrix[k, k]
            for i in range(k + 1, 4):
                gain = matrix[i, k] * inverse
                residuals[i] = residuals[i] - gain * residuals[k]
                for j in range(k + 1, i + 1):
                    matrix[i, j] = matrix[i, j] - gain * matrix[j, k]
        numpyro.factor("data", -0.5 * jnp.sum(squares + jnp.log(determinant)))

    *b, a = np.linalg.lstsq(np.column_stack([*x, np.ones(count)]), y)[0]
    start = {"a": a, "b": np.array(b), "scatter": np.std(y - a - b @ x), "mean": x.mean(1)}
    start |= {"widths": x.std(1), "root": jnp.linalg.cholesky(np.corrcoef(x))}
    kernel = numpyro.infer.NUTS(
        model, dense_mass=True, init_strategy=numpyro.infer.init_to_value(values=start)
    )
    return numpyro_nuts(kernel, 600, ["a", "b", "scatter"])


def pymc_nuts(model, watched):
    import time

    import arviz as az
    import nutpie

    compiled = nutpie.compile_pymc_model(model, var_names=watched)
    start = time.perf_counter()
    trace = nutpie.sample(
        compiled, draws=600, tune=400, chains=2, seed=1, progress_bar=False, save_warmup=False
    )
    seconds, ess = time.perf_counter() - start, az.ess(trace, var_names=watched)
    return {"ess": min(float(ess[name]) for name in watched), "drawing": 0.5 * seconds}


def pymc_latent():
    import pymc as pm

    x, y, x_errors, y_errors = line_data()
    with pm.Model() as model:
        true_x = pm.Normal("true_x", pm.Flat("mean"), pm.HalfFlat("width"), shape=len(x))
        pm.Normal("x", true_x, x_errors, observed=x)
        sigma = pm.math.sqrt(y_errors**2 + pm.HalfFlat("scatter") ** 2)
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * true_x, sigma, observed=y)
    return pymc_nuts(model, ["a", "b", "scatter"])


def offset_model(sources=500):
    import bayesinf as bi

    x, y, shifts = offset_data(sources=sources)
    offsets = sum(bi.Offset(f"o{i}", column) for i, column in enumerate(shifts.T))
    expected = bi.Parameter("a", bi.Flat()) + bi.Parameter("b", bi.Flat()) * x + offsets
    return bi.Model(bi.Measurements("y", y, errors=0.1, expected=expected))


def our_offsets():
    import bayesinf as bi

    return {"ess": bi.fit(offset_model(), seed=1)["b"].ess}


def pymc_offsets():
    import pymc as pm

    x, y, shifts = offset_data()
    with pm.Model() as model:
        offsets = pm.math.dot(shifts, pm.Normal("pulls", shape=shifts.shape[1]))
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x + offsets, 0.1, observed=y)
    return pymc_nuts(model, ["a", "b"])


def compare_plane():
    side_by_side("Plane, 10,000 points", our_plane, {"NumPyro, marginal": numpyro_plane})


def compare():
    peers = {"NumPyro, marginal": numpyro_marginal, "PyMC, latent x": pymc_latent}
    side_by_side("Line, 10,000 points", our_line, peers)
    compare_plane()
    side_by_side("500 offsets", our_offsets, {"PyMC, sampled": pymc_offsets})

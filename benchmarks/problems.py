"""One problem for each kind of observation, as a spec and as a hand-written log density.

The density takes an array module, the bounded parameters (the first is watched) and the unbounded
ones. Bounded parameters have flat priors. Peers start at the truth, which bayesinf is not told.
"""

import numpy as np


def uniform(problem):
    import bayesinf as bi

    return [bi.Parameter(name, bi.Uniform(*ends[:2])) for name, ends in problem.bounded.items()]


class Channels:
    """Counts: channels of five bins, with ten shared shapes and a normalisation each."""

    sizes, bounded = (2, 300), {"mu": (0, 20, 1.0)}

    def data(self, size, rng):
        signal, background = rng.uniform(0.5, 4, (size, 5)), rng.uniform(15, 90, (size, 5))
        shifts = background * rng.normal(0, 0.02, (min(size, 10), size, 5))
        return rng.poisson(signal + background), signal, background, shifts

    def model(self, observed, signal, background, shifts):
        import bayesinf as bi

        (mu,), channels = uniform(self), []
        for i, counts in enumerate(observed):
            shaped = background[i] + sum(
                bi.Offset(f"shape {k}", s[i]) for k, s in enumerate(shifts)
            )
            expected = mu * signal[i] + shaped * bi.Normalisation(f"rate {i}", 0.08)
            channels.append(bi.Counts(f"channel {i}", counts, expected))
        return bi.Model(*channels, poi="mu")

    def unbounded(self, observed, signal, background, shifts):
        return np.zeros(len(shifts) + len(observed))

    def expected(self, xp, mu, pulls, signal, background, shifts):
        shaped = background + xp.tensordot(pulls[..., : len(shifts)], shifts, 1)
        return mu[..., None] * signal + shaped * 1.08 ** pulls[..., len(shifts) :, None]

    def density(self, xp, bounded, pulls, observed, *templates):
        expected = self.expected(xp, bounded[0], pulls, *templates)
        return (observed * xp.log(expected) - expected).sum((-1, -2)) - (pulls**2).sum(-1) / 2


class Bins:
    """Counts: a peak on a simulated background, each bin of which has a factor of its own."""

    sizes, bounded, events = (50, 250), {"mu": (0, 20, 1.0), "rate": (0.5, 1.5, 1.0)}, 100

    def data(self, size, rng):
        x = np.linspace(0, 1, size)
        signal, background = 5 * np.exp(-((x - 0.6) ** 2) / 0.002), 200 * np.exp(-4 * x)
        return rng.poisson(signal + background * rng.gamma(100, 0.01, size)), signal, background

    def model(self, observed, signal, background):
        import bayesinf as bi

        mu, rate = uniform(self)
        template = bi.Template("simulation", background, background / self.events**0.5)
        return bi.Model(bi.Counts("bins", observed, mu * signal + rate * template), poi="mu")

    def unbounded(self, observed, signal, background):
        return np.zeros(len(observed))

    def density(self, xp, bounded, pulls, observed, signal, background):
        logs = pulls / self.events**0.5
        expected = bounded[0] * signal + bounded[1] * background * xp.exp(logs)
        prior = (self.events + 1) * logs - self.events * xp.exp(logs)
        return (observed * xp.log(expected) - expected + prior).sum(-1)


class TurnOn:
    """Trials: a trigger's efficiency against momentum."""

    sizes = (15, 3000)
    bounded = {"threshold": (10, 50, 27.0), "width": (0.5, 15, 4.0), "plateau": (0.5, 1, 0.93)}

    def curve(self, xp, x, threshold, width, plateau):
        return plateau / (1 + xp.exp((threshold - x) / width))

    def data(self, size, rng):
        x = np.linspace(10, 60, size)
        return x, rng.binomial(40, self.curve(np, x, 27, 4, 0.93))

    def model(self, x, passed):
        import bayesinf as bi

        return bi.Model(bi.Trials("trigger", passed, 40, self.curve(np, x, *uniform(self)), x=x))

    def density(self, xp, bounded, _, x, passed):
        p = self.curve(xp, x, *bounded)
        return (passed * xp.log(p) + (40 - passed) * xp.log1p(-p)).sum(-1)


class Flavours:
    """Categories: the shares of three flavours, from their templates."""

    sizes, bounded = (6, 2000), {"bottom": (0, 1, 0.3), "charm": (0, 1, 0.4)}

    def shares(self, templates, bottom, charm):
        rest = charm * templates[1] + (1 - charm) * templates[2]
        return bottom * templates[0] + (1 - bottom) * rest

    def data(self, size, rng):
        templates = rng.dirichlet(np.ones(size), 3)
        return templates, rng.multinomial(50 * size, self.shares(templates, 0.3, 0.4))

    def model(self, templates, counts):
        import bayesinf as bi

        return bi.Model(bi.Categories("tags", counts, self.shares(templates, *uniform(self))))

    def density(self, xp, bounded, _, templates, counts):
        return (counts * xp.log(self.shares(templates, *bounded))).sum(-1)


class Average:
    """Measurements: an average with uncertain errors and a fitted scale."""

    sizes, bounded = (11, 10_000), {"mean": (0, 20, 6.7), "scale": (0.1, 10, 1.3)}

    def data(self, size, rng):
        errors = rng.uniform(0.1, 0.5, size)
        return 6.7 + 1.3 * errors * rng.standard_t(4, size), errors

    def model(self, values, errors):
        import bayesinf as bi

        mean, scale = uniform(self)
        uncertain = bi.ErrorOnError(scale * errors, dof=4)
        return bi.Model(bi.Measurements("values", values, errors=uncertain, expected=mean))

    def density(self, xp, bounded, _, values, errors):
        mean, scale = bounded
        return (-2.5 * xp.log1p(((values - mean) / (scale * errors)) ** 2 / 4) - xp.log(scale)).sum(
            -1
        )


class Decay:
    """Curve: a decay onto a pedestal."""

    sizes = (40, 100_000)
    bounded = {"lifetime": (0.2, 20, 2.2), "height": (0, 50, 9.0), "pedestal": (-10, 10, 1.0)}

    def curve(self, xp, x, lifetime, height, pedestal):
        return height * xp.exp(-x / lifetime) + pedestal

    def data(self, size, rng):
        x = rng.uniform(0, 10, size)
        return x, rng.normal(self.curve(np, x, 2.2, 9, 1), 0.5)

    def model(self, x, y, **more):
        import bayesinf as bi

        own = uniform(self)
        return bi.Model(
            bi.Curve("y", x, y, lambda x: self.curve(np, x, *own), y_errors=0.5, **more)
        )

    def density(self, xp, bounded, _, x, y):
        return -2 * ((y - self.curve(xp, x, *bounded)) ** 2).sum(-1)


class BlurredDecay(Decay):
    """Curve: the same, with errors in x."""

    sizes = (25, 1000)

    def data(self, size, rng):
        x, y = super().data(size, rng)
        return rng.normal(x, 0.1), y

    def model(self, x, y):
        import bayesinf as bi

        return super().model(x, y, x_errors=0.1, true_x=bi.Flat())

    def unbounded(self, x, y):
        return np.zeros(len(x))

    def density(self, xp, bounded, pulls, x, y):
        return super().density(xp, bounded, None, x + 0.1 * pulls, y) - (pulls**2).sum(-1) / 2


class Lifetime:
    """Events: decay times over a flat background."""

    sizes, bounded = (300, 300_000), {"lifetime": (0.2, 10, 2.2), "purity": (0, 1, 0.8)}

    def data(self, size, rng):
        decays = -2.2 * np.log1p(np.expm1(-20 / 2.2) * rng.random(size))
        return (np.where(rng.random(size) < 0.8, decays, rng.uniform(0, 20, size)),)

    def model(self, times):
        import bayesinf as bi

        lifetime, purity = uniform(self)
        spectrum = purity * bi.Exponential(lifetime) + (1 - purity) * bi.Uniform(0, 20)
        return bi.Model(bi.Events("times", times, spectrum, range=(0, 20), extended=False))

    def density(self, xp, bounded, _, times):
        lifetime, purity = bounded
        scale = -purity / lifetime / xp.expm1(-20 / lifetime)
        return xp.log(scale * xp.exp(-times / lifetime) + (1 - purity) / 20).sum(-1)


class Asymmetry:
    """Likelihood: the two harmonics of an angular distribution."""

    sizes, bounded = (200, 20_000), {"first": (-0.5, 0.5, 0.2), "second": (-0.45, 0.45, 0.0)}

    def data(self, size, rng):
        angles = rng.uniform(0, 2 * np.pi, 3 * size)
        angles = angles[rng.uniform(0, 1.2, 3 * size) < 1 + 0.2 * np.cos(angles)][:size]
        return np.cos(angles), np.cos(2 * angles)

    def model(self, *harmonics):
        import bayesinf as bi

        return bi.Model(bi.Likelihood("angles", self.density(np, uniform(self), None, *harmonics)))

    def density(self, xp, bounded, _, once, twice):
        return xp.log1p(bounded[0] * once + bounded[1] * twice).sum(-1)


PROBLEMS = {
    kind.__name__: kind()
    for kind in (
        Channels,
        Bins,
        TurnOn,
        Flavours,
        Average,
        Decay,
        BlurredDecay,
        Lifetime,
        Asymmetry,
    )
}


def data(name, size, seed=0):
    return PROBLEMS[name].data(size, np.random.default_rng([size, seed]))


def model(name, size, seed=0):
    return PROBLEMS[name].model(*data(name, size, seed))

"""From a `Density` to a `Posterior`. Arrays in, arrays out: nothing here knows of specs."""

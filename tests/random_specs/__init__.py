"""Random, well-posed specs, each beside a density that uses nothing of bayesinf."""

"""Time bayesinf beside its peers: `python benchmarks/run.py [NAME ...]`."""

import sys
from importlib import import_module

NAMES = """
real fits features compiling scaling sideband evidence priors curves events pulls workspaces toys
outside
""".split()

if __name__ == "__main__":
    print("| Task | Peer | Peer (s) | bayesinf (s) | Ratio | Note |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or NAMES:
        import_module(name).compare()

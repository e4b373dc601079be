"""Whatever the state of the cache on disk, a seed gives the same numbers."""

import os
import subprocess
import sys

from specs import counting

import bayesinf as bi

SCRIPT = """
import sys
import bayesinf as bi
s = bi.Parameter("s", bi.Flat(0))
fit = bi.fit(bi.Model(bi.Counts("events", 3, expected=s * 1.0 + 1.0)), seed=1)
print(repr(float(fit["s"].upper_limit())), "pytensor" in sys.modules)
"""


def start(folder):
    environment = os.environ | {"BAYESINF_CACHE": str(folder)}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT], env=environment, stdout=-1, stderr=-1, text=True
    )


def finish(process):
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    limit, compiled = output.split()
    assert float(limit) == bi.fit(counting(3, 1), seed=1)["s"].upper_limit()
    return compiled == "True"


def test_shared_then_warm_then_damaged(tmp_path):
    for process in [start(tmp_path), start(tmp_path)]:
        finish(process)
    assert not finish(start(tmp_path))

    files = sorted(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    assert [path.suffix for path in files] == [".kernel"] * 3
    stale, cut, flipped = files
    stale.write_bytes(flipped.read_bytes())  # Sound code, of another function.
    cut.write_bytes(cut.read_bytes()[:1000])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    assert finish(start(tmp_path))
    assert not finish(start(tmp_path))


def test_folder_that_cannot_be_written(tmp_path):
    # Permissions would not stop root, but nobody can make a folder inside a file.
    (tmp_path / "file").touch()
    assert finish(start(tmp_path / "file" / "cache"))

"""Damaged saved fits. BAYESINF_FUZZ sets how many of each kind are tried."""

import json
import os
import tempfile
from functools import cache
from pathlib import Path
from random import Random

import h5py
import numpy as np
import pytest
from fuzzing import damage, mutate, run_capped

import bayesinf as bi
from bayesinf.results.storage import saving

SAVED = Path(__file__).parent / "format_1.nc"
COUNT = int(os.environ.get("BAYESINF_FUZZ", 300))


@cache
def original():
    with h5py.File(SAVED) as file:
        parts = {name: file["bayesinf"][name][...].tobytes() for name in ("state", "arrays")}
    return json.loads(parts["state"]), parts["arrays"], str(bi.load(SAVED))


def with_damaged_bytes(seed):
    """Whatever is not refused must be the very same fit."""
    rng, content = Random(seed), bytearray(SAVED.read_bytes())
    if seed % 4:
        # The file's own structure is a small part of it, and is where it begins.
        reach = rng.choice([len(content), len(content), 2000])
        for _ in range(rng.choice([1, 5, 50])):
            content[rng.randrange(reach)] ^= 1 << rng.randrange(8)
    else:
        content = damage(bytes(content), rng)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "fit.nc").write_bytes(content)
        assert str(bi.load(path)) == original()[2]


def with_a_false_state(seed):
    """Its checksum is right, so only the checks of the contents can stop it."""
    state, arrays, _ = original()
    text = json.dumps(mutate(state, Random(seed))).encode()
    parts = {"state": text, "arrays": arrays, "sha256": saving.seal_of(text, arrays)}
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder) / "fit.nc", "w") as file:
            file.attrs["bayesinf_format"] = 1
            for name, part in parts.items():
                file[f"bayesinf/{name}"] = np.frombuffer(part, np.uint8)
        fit = bi.load(path)
    return str(fit), str(fit.model)


@pytest.mark.parametrize("attempt", [with_damaged_bytes, with_a_false_state])
def test_only_our_errors_come_out(attempt):
    outcomes = run_capped(attempt, range(COUNT), memory=3 << 30, seconds=30)
    assert not outcomes.faults
    assert len(outcomes.refused) > COUNT / 4


def test_an_array_that_claims_to_be_huge_is_not_read(tmp_path):
    with h5py.File(path := tmp_path / "fit.nc", "w") as file:
        file.attrs["bayesinf_format"] = 1
        for name in "state", "arrays", "sha256":
            file.create_dataset(f"bayesinf/{name}", (10**12,), np.uint8, chunks=(1000,))
    with pytest.raises(bi.SpecError, match="its layout is that of no format"):
        bi.load(path)

"""No launch faults at a site that the prover has proved, and proofs change no report.

SAFEVIEW_RANDOM_KERNELS sets how many kernels of each kind there are. Each has 100 launches.
"""

import functools
import os

import pytest
from trials import Trial

from safeview.prover import atoms, flags, integers, polynomials, walk

pytestmark = pytest.mark.compiled
KERNELS, LAUNCHES = int(os.environ.get("SAFEVIEW_RANDOM_KERNELS", 10)), 100


@functools.lru_cache(KERNELS if KERNELS < 50 else 1)
def recorded(kind, seed):
    trial = Trial(kind, seed)
    return trial, list(trial.records(LAUNCHES))


@pytest.mark.parametrize("seed", range(KERNELS))
@pytest.mark.parametrize("kind", ["numba", "cpp", "race"])
def test_no_proved_site_faults(kind, seed, record_property):
    trial, records = recorded(kind, seed)
    assert next(trial.contradictions(records), None) is None
    record_property("faulty launches", sum(bool(each.bad or each.raced) for each in records))
    record_property("proved sites", trial.claims)

"""No test may make a kernel compile for types that it does not declare: a request would wait."""

import pytest
from numba.core.sigutils import normalize_signature

from wavefield_core.compiled import KERNELS


@pytest.fixture(autouse=True)
def kernels_keep_to_their_signatures():
    before = {dispatcher: set(dispatcher.signatures) for dispatcher, _ in KERNELS}
    yield
    for dispatcher, signatures in KERNELS:
        new = set(dispatcher.signatures) - before.get(dispatcher, set())
        if new and signatures:
            assert new <= {normalize_signature(each)[0] for each in signatures}, dispatcher

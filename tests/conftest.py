import gc
import os

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # whichever library imports ONNX Runtime first
# Busy-waiting threads make a two-thread test many times slower while another worker occupies a core.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
gc.set_threshold(100_000)  # each full collection scans the millions of objects that the imports create

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The directory of a tiny BERT with random weights."""
    from support.models import save_tiny_encoder

    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))

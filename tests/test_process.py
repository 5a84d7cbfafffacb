"""What mixlib does to the process that runs it, and to numba's cache."""

import os
import subprocess
import sys

PACK = """
import numpy as np
from mixlib import simd
simd.LANES = {lanes}
import importlib, mixlib.density.kernels as kernels
kernels = importlib.reload(kernels)
print(kernels.new_strips(1, 1).shape[2])
"""


def test_a_cache_written_at_another_vector_width_is_not_used(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for lanes in 8, 32:
        command = [sys.executable, "-c", PACK.format(lanes=lanes)]
        assert int(subprocess.check_output(command, env=environment)) == lanes

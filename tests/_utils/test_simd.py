"""Run as a script, this saves the kernels' outputs for the processor that Numba is set to."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from bob.pad.fvbsif import bsif_codes, dense_bsif, fisher_vector, load_filters
from bob.pad.fvbsif._utils.simd import LANES, PAD, allocate_aligned, pad_rows
from bob.pad.fvbsif.annotator.cascade import detect_multiscale
from bob.pad.fvbsif.annotator.cascade_file import read_cascade
from bob.pad.fvbsif.annotator.cascade_search import CASCADE_FILE
from bob.pad.fvbsif.encoding.pca import PCAProjection
from helpers.naive_encoding import make_gmm_parameters, sample_gmm

requires_x86 = pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64"), reason="it sets x86 features"
)


def run_kernels():
    rng = np.random.default_rng(0)
    image, filters = rng.integers(0, 256, (29, 43, 3), np.uint8), load_filters(5, 11)
    descriptors = dense_bsif(image, filters)
    parameters = make_gmm_parameters(rng, 75, 21, mean_scale=0.5)
    pca = PCAProjection(rng.random(128), rng.normal(size=(128, 21)))
    grey = data.astronaut()[20:220:3, 130:330:3, 1]
    return {
        "windows": detect_multiscale(read_cascade(CASCADE_FILE), grey, min_neighbours=0)[0],
        "codes": bsif_codes(image[..., 0], filters),
        "descriptors": descriptors,
        "projected": pca.project_rows(descriptors),
        "fisher": fisher_vector(sample_gmm(rng, 203, *parameters), *parameters, normalize=False),
    }


def run_kernels_in_subprocess(directory, *python_arguments, **variables):
    variables |= {"NUMBA_CACHE_DIR": str(directory), "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, *python_arguments, __file__, directory / "outputs.npz"]
    subprocess.run(command, env=os.environ | variables, check=True)
    with np.load(directory / "outputs.npz") as outputs:
        return dict(outputs)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_allocation_starts_on_cache_line(dtype):
    arrays = [allocate_aligned(size, 3, dtype=dtype) for size in range(1, 9)]
    assert all(array.ctypes.data % 64 == 0 and not array.any() for array in arrays)


def test_rows_are_padded_with_zeros():
    expected = np.zeros((2, PAD), np.float32)
    expected[:, :3] = 1
    assert_array_equal(pad_rows(np.ones((2, 3))), expected, strict=True)


@requires_x86
@pytest.mark.skipif(LANES != 16, reason="without AVX-512, all other tests run the 8-lane kernels")
def test_8_lanes_match_16_lanes(tmp_path):
    outputs = run_kernels_in_subprocess(
        tmp_path, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma"
    )
    assert outputs["lanes"] == 8
    for name, expected in run_kernels().items():
        assert_allclose(outputs[name], expected, rtol=0, atol=1e-6, err_msg=name)


@requires_x86
def test_generic_cache_works_on_another_processor(tmp_path):
    for features in "avx512f=True", "avx512f=False":
        script = (
            "import runpy, sys, llvmlite.binding as llvm\n"
            f"llvm.get_host_cpu_features = lambda: llvm.targets.FeatureMap({features})\n"
            "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
        )
        outputs = run_kernels_in_subprocess(tmp_path, "-c", script, NUMBA_CPU_NAME="generic")
        expected = run_kernels()
        assert_allclose(outputs["fisher"], expected["fisher"], rtol=0, atol=1e-5)
        assert len(expected["windows"]) > 0
        assert_array_equal(outputs["windows"], expected["windows"])


if __name__ == "__main__":
    np.savez(sys.argv[1], lanes=LANES, **run_kernels())

"""Scaling the parts of a feature vector."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bob.pad.fvbsif.algorithm.scaling import BlockLayout, VectorPart, compute_block_scaling


@pytest.mark.parametrize(
    ("is_standardized", "expected_variances"), [(False, [0.05, 0.45, 0]), (True, [0.25, 0.25, 0])]
)
def test_standardized_part_shares_its_variance_equally(is_standardized, expected_variances):
    rows = np.array([[1, 3, 7, 5], [-1, -3, 7, -5]], np.float32)
    parts = [[VectorPart(3, is_standardized=is_standardized)], [VectorPart(1)]]
    _, scales = compute_block_scaling(rows, np.arange(2), BlockLayout([3, 1], [1, 1], parts))
    assert_allclose((rows * scales).var(axis=0), [*expected_variances, 0.5], atol=0.005)

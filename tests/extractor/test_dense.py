import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import color, data

from bob.pad.fvbsif import DenseBSIF, bsif_codes, dense_bsif, load_filters
from bob.pad.fvbsif.extractor.dense import Descriptors, split_channels
from helpers.naive_extractors import compute_disc_histograms


@pytest.fixture(scope="module")
def face():
    return data.astronaut()[30:205, 140:315]


def test_175_pixel_face_gives_32448_unit_descriptors(face):
    descriptors = dense_bsif(face, load_filters())
    assert (descriptors.shape, descriptors.dtype) == ((32_448, 128), np.float32)
    assert_allclose(np.linalg.norm(descriptors, axis=1), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("bits", "stride", "radii", "color_space"),
    [
        (10, 3, (4, 6, 8, 10), "rgb"),
        (12, 5, (7, 2, 3), "hsv"),
        (7, 4, (5,), "ycbcr"),
        (5, 1, (1, 2), "grey"),
        (6, 64, (3, 3), "rgb"),
    ],
)
def test_descriptors_match_naive_histograms(face, bits, stride, radii, color_space):
    image, filters = face[60:107, 50:103], load_filters(7, bits)
    codes = [bsif_codes(plane, filters) for plane in split_channels(image, color_space)]
    descriptors = dense_bsif(image, filters, stride=stride, radii=radii, color_space=color_space)
    assert_allclose(descriptors, compute_disc_histograms(codes, bits, stride, radii), atol=1e-6)


def test_channel_order_matches_color_space_name(face):
    def convert_face(color_space):
        return np.moveaxis(split_channels(face, color_space), 0, 2).astype(float)

    assert_array_equal(convert_face("rgb"), face)
    luma = face @ (0.299, 0.587, 0.114)
    cb, cr = 128 + 0.564 * (face[..., 2] - luma), 128 + 0.713 * (face[..., 0] - luma)
    assert_allclose(convert_face("grey")[..., 0], luma, atol=1)
    assert_allclose(convert_face("YCbCr"), np.dstack([luma, cb, cr]), atol=1.5)
    difference = convert_face("HSV") - color.rgb2hsv(face) * (256, 255, 255)
    assert abs((difference + 128) % 256 - 128).max() < 1.5


def test_constant_image_fills_only_first_bin():
    descriptors = dense_bsif(np.full((30, 30, 3), 201, np.uint8), load_filters())
    assert_allclose(descriptors, np.tile(np.eye(128)[0], (3 * 4 * 4 * 4, 1)), atol=1e-6)


@pytest.mark.parametrize(("size", "count"), [(5, 0), (20, 0), (21, 12)])
def test_discs_lie_inside_image(face, size, count):
    image = face[:size, :size]
    assert dense_bsif(image, load_filters()).shape == (count, 128)
    assert DenseBSIF().accepts(image) == bool(count)


def test_chunks_concatenate_to_all_descriptors(face):
    descriptors = Descriptors(face[:70, :61], load_filters(), radii=(2, 3, 5))
    chunks = [chunk.copy() for chunk in descriptors]
    assert len(chunks) > 2
    assert sum(map(len, chunks)) == len(descriptors)
    assert_array_equal(np.concatenate(chunks), np.asarray(descriptors))


@pytest.mark.parametrize("count", [1, 50, 10_000])
def test_sample_is_seeded_and_without_replacement(count):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    descriptors = Descriptors(noise, load_filters())
    sample = descriptors.sample(count, np.random.default_rng(1))
    unique_rows = {row.tobytes() for row in sample}
    assert len(sample) == len(unique_rows) == min(count, len(descriptors))
    assert unique_rows <= {row.tobytes() for row in np.asarray(descriptors)}
    assert_array_equal(sample, descriptors.sample(count, np.random.default_rng(1)))


def test_extractor_returns_lazy_descriptors(face):
    (descriptors,) = DenseBSIF().transform([face])
    assert isinstance(descriptors, Descriptors)
    assert_array_equal(descriptors, dense_bsif(face, load_filters()))


@pytest.mark.filterwarnings("error")
def test_descriptors_convert_to_array_without_warning(face):
    descriptors = Descriptors(face[:30, :30], load_filters())
    assert np.array(descriptors).shape == (len(descriptors), 128)


def test_mixin_that_overrides_extract_frame_drops_trace():
    class Flipping:
        def extract_frame(self, frame):
            return super().extract_frame(frame[:, ::-1])

    class EmptySubclass(DenseBSIF):
        pass

    class FlippedBSIF(Flipping, DenseBSIF):
        pass

    assert EmptySubclass.trace is DenseBSIF.trace
    assert FlippedBSIF.trace is None


def test_trace_preserves_total_contribution(face):
    image, extractor = face[:50, :60], DenseBSIF()
    contributions = np.random.default_rng(0).normal(size=len(extractor.extract_frame(image)))
    heatmap = extractor.trace(image, contributions)
    assert heatmap.shape == (50, 60)
    assert heatmap.sum() == pytest.approx(contributions.sum())


@pytest.mark.parametrize(
    ("overrides", "pattern"),
    [
        ({"image": np.zeros((40, 40, 3))}, "uint8.*float64"),
        ({"image": np.zeros((3, 40, 40), np.uint8)}, r"\(height, width, 3\)"),
        ({"stride": 0}, "stride"),
        ({"stride": 1.5}, "stride"),
        ({"radii": ()}, "radii"),
        ({"radii": (0, 4)}, "radii"),
        ({"radii": (2.5, 4)}, "radii"),
        ({"color_space": "lab"}, "color_space.*'lab'"),
        ({"filters": np.zeros((7, 7, 12))}, r"\(bits, size, size\)"),
        ({"filters": np.moveaxis(load_filters(9, 9), 0, 2)}, "sum to zero"),
    ],
)
def test_invalid_argument_raises(face, overrides, pattern):
    with pytest.raises(ValueError, match=pattern):
        dense_bsif(**{"image": face, "filters": load_filters(), **overrides})

"""Synthetic attacks: a bona fide face, rendered as a print or screen in front of the camera."""

import cv2
import numpy as np

from ..types import AnnotatedImage
from .scenes import draw_fingers, estimate_skin_colour
from .transforms import (
    adjust_gamma,
    adjust_saturation,
    blur_image,
    convert_to_uint8,
    require_bbox,
)

_EDGE_MARGIN = 8


def synthesize_attack(
    annotated: AnnotatedImage,
    background: AnnotatedImage,
    rng: np.random.Generator,
    full_frame_probability: float = 0,
) -> AnnotatedImage:
    """Paste a print or screen of ``annotated`` over the face in ``background``. Both need a box.

    With ``full_frame_probability``, the attack fills the frame instead, and shows no edge. Use 1
    for a model without context, which could not tell an attack by its edges.
    """
    is_screen = rng.random() < 0.25
    if rng.random() < full_frame_probability:
        return _add_artefacts(annotated, rng, moire=True, strong=True)
    medium = _add_artefacts(_crop_portrait(annotated, rng), rng, moire=is_screen, strong=False)
    if is_screen or rng.random() < 0.35:
        medium = _add_border(medium, is_screen, rng)
    skin_colour = estimate_skin_colour(background)
    if rng.random() < 0.4:
        background = _shift_to_torso(background, rng)
    return _paste_medium(medium, background, skin_colour, rng)


def _crop_portrait(annotated: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    x, y, width, height = require_bbox(annotated)
    crop_width = width * (1.1 + 1.1 * rng.random() ** 1.5)
    crop_height = max(1.35 * height, crop_width * rng.uniform(1, 1.5))
    left = max(0, round(x + width / 2 - crop_width / 2 + rng.uniform(-0.08, 0.08) * width))
    top = max(0, round(y + height / 2 - crop_height / 2 + rng.uniform(-0.15, 0.1) * height))
    crop = annotated.image[top : top + round(crop_height), left : left + round(crop_width)]
    return AnnotatedImage(crop, (x - left, y - top, width, height))


def _add_artefacts(
    annotated: AnnotatedImage, rng: np.random.Generator, *, moire: bool, strong: bool
) -> AnnotatedImage:
    """Add the blur, colour shift and glare of recapture. ``strong`` makes each clearly visible."""
    x, y, width, height = require_bbox(annotated)

    def sample_strength() -> float:
        return rng.uniform(0.6 if strong else 0, 1)

    image = blur_image(annotated.image, max(0.1, width / 150 * sample_strength() ** 2))
    image = adjust_saturation(image, 1.4 ** rng.uniform(-1.5, 1))
    gain = 1.3 ** rng.uniform(-1, 1) * 1.12 ** rng.uniform(-1, 1, 3)
    gamma = 1.5 ** rng.uniform(-1, 1)
    image = adjust_gamma(image, gain, gamma, 30 * sample_strength()).astype(np.float32)
    rows, columns = (np.arange(side, dtype=np.float32) for side in image.shape[:2])
    # Coordinates from the centre of the face, in face widths.
    u, v = (columns - x - width / 2) / width, (rows[:, None] - y - height / 2) / width
    if moire:
        # Curved bands, from aliasing between the pixel grids of the screen and the sensor.
        angle, curvature = rng.uniform(0, np.pi), rng.uniform(-0.3, 0.3)
        phase = u * np.cos(angle) + v * np.sin(angle) + curvature * (u**2 + v**2)
        phase = (2 * np.pi * rng.uniform(6, 30) * phase)[..., None]
        image *= 1 + 0.08 * sample_strength() * np.sin(phase + rng.uniform(0, 2, 3).astype("f"))
    if strong or rng.random() < 0.6:
        centre, radii = rng.uniform(-0.8, 0.8, 2), rng.uniform(0.2, 1.2, 2)
        glare_u = np.exp(-(((u - centre[0]) / radii[0]) ** 2))
        glare = glare_u * np.exp(-(((v - centre[1]) / radii[1]) ** 2))
        image += (255 - image) * (0.5 * sample_strength() * glare)[..., None]
    return AnnotatedImage(convert_to_uint8(image), annotated.bbox)


def _add_border(
    medium: AnnotatedImage, is_screen: bool, rng: np.random.Generator
) -> AnnotatedImage:
    """Add the bezel of a screen or the margin of a print."""
    x, y, width, height = require_bbox(medium)
    border = round(width * rng.uniform(0.03, 0.2 if is_screen else 0.1))
    is_dark = rng.random() < (0.8 if is_screen else 0.15)
    colour = (rng.uniform(5, 50) if is_dark else rng.uniform(170, 255)) * rng.uniform(0.93, 1, 3)
    image = cv2.copyMakeBorder(
        medium.image, border, border, border, border, cv2.BORDER_CONSTANT, value=colour.tolist()
    )
    return AnnotatedImage(image, (x + border, y + border, width, height))


def _shift_to_torso(background: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Zoom and shift the image so that the box contains the torso instead of the head."""
    x, y, width, height = require_bbox(background)
    zoom, centre = rng.uniform(1.2, 2), np.array([x + width / 2, y + height / 2])
    torso = centre + width * np.array([rng.uniform(-0.9, 0.9), rng.uniform(1.1, 1.5)])
    matrix = np.column_stack([zoom * np.eye(2), centre - zoom * torso])
    size = background.image.shape[1::-1]
    image = cv2.warpAffine(background.image, matrix, size, borderMode=cv2.BORDER_REFLECT)
    return AnnotatedImage(image, background.bbox)


def _paste_medium(
    medium: AnnotatedImage,
    background: AnnotatedImage,
    skin_colour: np.ndarray,
    rng: np.random.Generator,
) -> AnnotatedImage:
    """Paste ``medium`` with a slight perspective distortion, its box over the background's."""
    x, y, width, height = require_bbox(medium)
    target_x, target_y, target_width, target_height = require_bbox(background)
    scale = target_width / width * rng.uniform(0.8, 1.25)
    face_centre = x + width / 2, y + height / 2
    target_centre = np.array([target_x + target_width / 2, target_y + target_height / 2])
    target_centre = target_centre + rng.uniform(-0.12, 0.12, 2) * target_width
    rotation = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 4), scale)[:, :2]
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * medium.image.shape[1::-1]
    target_corners = (corners - face_centre) @ rotation.T + target_centre
    target_corners += rng.uniform(-0.06, 0.06, (4, 2)) * scale * width
    # Only the region that the medium covers is warped, with a margin for the blur of its edge.
    image = background.image.copy()
    start = (target_corners.min(axis=0) - _EDGE_MARGIN).clip(0).astype(int)
    stop = (target_corners.max(axis=0) + _EDGE_MARGIN).astype(int)
    region = image[start[1] : stop[1], start[0] : stop[0]]
    size = region.shape[1::-1]
    homography = cv2.getPerspectiveTransform(
        corners.astype("f"), (target_corners - start).astype("f")
    )
    warped = cv2.warpPerspective(medium.image, homography, size, borderMode=cv2.BORDER_REPLICATE)
    mask = cv2.warpPerspective(np.ones(medium.image.shape[:2], np.float32), homography, size)
    # A camera cannot focus on both planes, so the edge must be no sharper than the content.
    mask = blur_image(mask, rng.uniform(0.5, 1.5))
    region[:] = cv2.blendLinear(warped, region, mask, 1 - mask)
    width, height = scale * width, scale * height
    for _ in range(rng.integers(3)):
        _draw_hand(image, target_corners, width, skin_colour, rng)
    centre = cv2.perspectiveTransform(np.array([[face_centre]], "f"), homography)[0, 0] + start
    return AnnotatedImage(image, (centre[0] - width / 2, centre[1] - height / 2, width, height))


def _draw_hand(
    image: np.ndarray,
    corners: np.ndarray,
    face_width: float,
    skin_colour: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw fingers on one edge of the quadrilateral ``corners``, in place."""
    start, end = np.roll(corners, -rng.integers(4), axis=0)[:2]
    tangent = (end - start) / np.linalg.norm(end - start)
    direction = np.array([tangent[1], -tangent[0]]) + rng.uniform(-0.7, 0.7) * tangent
    anchor = start + rng.uniform(0.3, 0.8) * (end - start)
    draw_fingers(image, anchor, direction, face_width, skin_colour, rng)

"""Random changes to the surroundings of a face, so that they do not predict its class.

Without them, a classifier learns that any straight edge, hand or plain area means an attack.
"""

import cv2
import numpy as np

from ..types import AnnotatedImage
from .transforms import blur_image, convert_to_uint8, crop_around_bbox, require_bbox


def apply_random_scene(annotated: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Change the background, or add objects behind the person, headwear, a hand or flicker."""
    canvas = _Canvas(annotated, rng)
    changes = {
        canvas.replace_background: 0.4,
        canvas.add_background_edges: 0.4,
        canvas.add_background_stripes: 0.15,
        canvas.add_head_covering: 0.3,
        canvas.add_hand: 0.25,
        canvas.add_flicker: 0.25,
    }
    is_selected = rng.random(len(changes)) < list(changes.values())
    is_selected[rng.integers(len(changes))] |= not is_selected.any()
    for change, selected in zip(changes, is_selected, strict=True):
        if selected:
            change()
    return AnnotatedImage(canvas.image, annotated.bbox)


def hide_background(annotated: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Replace the background or cover it with stripes, which hides the edges of an attack."""
    canvas = _Canvas(annotated, rng)
    if rng.random() < 0.2:
        canvas.add_background_stripes()
    else:
        canvas.replace_background()
    return AnnotatedImage(canvas.image, annotated.bbox)


def draw_fingers(
    image: np.ndarray,
    anchor: np.ndarray,
    direction: np.ndarray,
    face_width: float,
    skin_colour: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw two to four fingers in place, whose tips are at ``anchor``, along ``direction``."""
    tangent = np.array([-direction[1], direction[0]]) / np.linalg.norm(direction)
    thickness = face_width * rng.uniform(0.12, 0.24)
    colour = skin_colour * rng.uniform(0.8, 1.5)
    for finger in range(rng.integers(2, 5)):
        overlap = direction * face_width * rng.uniform(-0.05, 0.15)
        tip = anchor + tangent * thickness * (finger - 1.5) - overlap
        base = tip + direction * face_width * rng.uniform(0.8, 1.6)
        line_start, line_end = np.rint([tip, base]).astype(int).tolist()
        # Narrower lines are brighter, which shades the finger as a cylinder.
        for fraction in 1, 0.85, 0.65, 0.4:
            shade = (colour * (1.35 - 0.75 * fraction**2)).tolist()
            line_width = max(1, round(thickness * fraction))
            cv2.line(image, line_start, line_end, shade, line_width, cv2.LINE_AA)


def estimate_skin_colour(annotated: AnnotatedImage) -> np.ndarray:
    return np.median(crop_around_bbox(annotated, 0.25).image, axis=(0, 1))


class _Canvas:
    """An image to draw on. Coordinates are in face widths from the centre of the face."""

    def __init__(self, annotated: AnnotatedImage, rng: np.random.Generator) -> None:
        x, y, self.unit, height = require_bbox(annotated)
        self.centre = np.array([x + self.unit / 2, y + height / 2])
        self.image, self.rng = annotated.image.copy(), rng
        self.skin_colour = estimate_skin_colour(annotated)
        scale = rng.uniform(0.95, 1.2)
        head = (0, -0.08), (0.52 * scale, 0.72 * scale)
        torso = (0, rng.uniform(1.8, 2.1)), (rng.uniform(1.1, 1.6), 1.3)
        self.person_mask = self._make_mask(head, ((0, 0.6), (0.3, 0.5)), torso)

    def replace_background(self) -> None:
        """Blur it, or make it plain or a pattern, as video calls do."""
        if (choice := self.rng.random()) < 0.5:
            cells = max(4, round(self.image.shape[1] / self.unit * self.rng.uniform(4, 36)))
            small = cv2.resize(self.image, (cells, cells), interpolation=cv2.INTER_AREA)
            background = self._resize_to_image(blur_image(small, 1))
        elif choice < 0.72:
            colour = (
                self._sample_colour() if self.rng.random() < 0.5 else self.rng.uniform(225, 255)
            )
            background = np.full_like(self.image, convert_to_uint8(np.array(colour)))
        else:
            background = self._make_pattern()
        self._blend(background, 1 - self.person_mask)

    def add_background_edges(self) -> None:
        """Draw picture frames, panels and door edges behind the person."""
        background = self.image.copy()
        for _ in range(self.rng.integers(1, 4)):
            extent = self.rng.uniform(0.55, 1.2, (2, 2)) * [[-1], [1]]
            if self.rng.random() < 0.5:  # Not centred on the head.
                extent = extent * self.rng.uniform(0.5, 2.5, 2) + self.rng.uniform(-1.5, 1.5, 2)
            for is_filled in (True, False) if self.rng.random() < 0.5 else (False,):
                thickness = max(1, round(self.unit * self.rng.uniform(0.02, 0.14)))
                (start, end), colour = map(self._to_pixels, extent), self._sample_colour().tolist()
                cv2.rectangle(
                    background, start, end, colour, cv2.FILLED if is_filled else thickness
                )
        self._blend(blur_image(background, self.rng.uniform(0.3, 1.5)), 1 - self.person_mask)

    def add_background_stripes(self) -> None:
        """Draw parallel bars behind the person, as blinds, shelves and railings are."""
        angle = self.rng.integers(2) * np.pi / 2 + self.rng.normal(0, 0.15)
        period = self.unit * 2 ** self.rng.uniform(-3.5, -1)
        rows, columns = (
            np.arange(side, dtype=np.float32) / period for side in self.image.shape[:2]
        )
        phase = np.add.outer(rows * np.cos(angle), columns * np.sin(angle)) % 1
        mask = blur_image((phase < self.rng.uniform(0.2, 0.8)).astype(np.float32), 1)
        self._blend(self._make_texture(self._sample_colour(), 8), mask * (1 - self.person_mask))

    def add_head_covering(self) -> None:
        """Draw a cap, or a scarf that leaves only the face visible."""
        scale = self.rng.uniform(0.95, 1.2)
        shapes = [((0, -0.1), (0.56 * scale, 0.74 * scale))]
        opening = (0, 0.08), (self.rng.uniform(0.34, 0.44), self.rng.uniform(0.42, 0.54))
        if self.rng.random() < 0.25:
            opening = (0, 0.7), (3, 1)
        elif self.rng.random() < 0.8:
            shapes += [((0, 0.6), (0.5, 0.5)), ((0, 1.7), (self.rng.uniform(0.7, 1.4), 1.1))]
        mask = self._make_mask(*shapes) * (1 - self._make_mask(opening))
        self._blend(self._make_texture(self._sample_colour(), self.rng.uniform(0, 25)), mask)

    def add_hand(self) -> None:
        angle = self.rng.uniform(-0.3, np.pi + 0.3)
        radial = np.array([np.cos(angle), np.sin(angle)])
        anchor = self.centre + self.unit * self.rng.uniform(0.45, 1.1) * radial
        direction = radial + np.array([0, self.rng.uniform(0, 1.5)])
        direction /= np.linalg.norm(direction)
        draw_fingers(self.image, anchor, direction, self.unit, self.skin_colour, self.rng)

    def add_flicker(self) -> None:
        """Darken horizontal bands, as a rolling shutter does under mains lighting."""
        period, phase = self.unit * self.rng.uniform(0.3, 1.5), self.rng.uniform(0, 2 * np.pi)
        wave = np.sin(2 * np.pi * np.arange(len(self.image), dtype=np.float32) / period + phase)
        gain = 1 - self.rng.uniform(0.05, 0.25) * (1 + wave)
        self.image = (self.image * gain[:, None, None].astype(np.float32)).astype(np.uint8)

    def _to_pixels(self, point: np.ndarray) -> list[int]:
        return np.rint(self.centre + self.unit * np.asarray(point)).astype(int).tolist()

    def _make_mask(self, *ellipses: tuple) -> np.ndarray:
        """Return the feathered union of ``(centre, radii)`` ellipses, from 0 to 1."""
        mask = np.zeros(self.image.shape[:2], np.float32)
        for centre, radii in ellipses:
            axes = [round(self.unit * radius) for radius in radii]
            cv2.ellipse(mask, self._to_pixels(centre), axes, 0, 0, 360, [1], cv2.FILLED)
        size = 1 + round(self.unit * self.rng.uniform(0.01, 0.08))
        return cv2.blur(mask, (size, size))

    def _sample_colour(self) -> np.ndarray:
        grey, saturation = 255 * self.rng.beta(0.7, 0.7), 80 * self.rng.random() ** 2
        return (grey + saturation * self.rng.uniform(-1, 1, 3)).clip(0, 255)

    def _make_texture(self, colour: np.ndarray, amplitude: float) -> np.ndarray:
        shape = (*np.rint(2 ** self.rng.uniform(1, 7, 2)).astype(int), 1)
        return self._resize_to_image(
            convert_to_uint8(colour + self.rng.normal(0, amplitude, shape))
        )

    def _make_pattern(self) -> np.ndarray:
        """Return overlapping shapes of all sizes under uneven light, which resemble a photo."""
        tint = self.rng.uniform(-70, 70, 3)
        pattern = self._make_texture(self._sample_colour() + tint, 30)
        for size in np.sort(2 ** self.rng.uniform(-4, 1, self.rng.integers(3, 40)))[::-1]:
            centre, sides = self.rng.uniform(-1.5, 1.5, 2), size * self.rng.uniform(0.2, 1, 2)
            shape = self._to_pixels(centre), (self.unit * sides).tolist(), self.rng.uniform(0, 180)
            colour = (self._sample_colour() + tint).tolist()
            if self.rng.random() < 0.5:
                cv2.ellipse(pattern, shape, colour, cv2.FILLED)
            else:
                cv2.fillConvexPoly(pattern, cv2.boxPoints(shape).astype(np.int32), colour)
        return cv2.multiply(pattern, self._make_texture(np.full(3, 128), 25), scale=1 / 128)

    def _resize_to_image(self, image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, self.image.shape[1::-1], interpolation=cv2.INTER_LINEAR)

    def _blend(self, layer: np.ndarray, mask: np.ndarray) -> None:
        self.image = cv2.blendLinear(layer, self.image, mask, 1 - mask)

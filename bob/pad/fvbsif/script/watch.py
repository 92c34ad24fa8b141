"""``fvbsif watch``"""

import json
import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .models import MODEL_PATH, load_detector
from .options import optimize_imports, validate_finite
from .score import EXIT_ATTACK, EXIT_REJECTED
from .sources import parse_size, print_status_line

if TYPE_CHECKING:
    import numpy as np

    from ..detector import Detector
    from ..training.watching import State

logger = logging.getLogger(__name__)


@click.command()
@click.argument("model", type=MODEL_PATH)
@click.argument("source", default="0")
@click.option(
    "--size",
    metavar="WxH",
    callback=parse_size,
    help="The frame size. Other frames are cropped and scaled to it.  [default: a camera is asked "
    "for the size of the training data]",
)
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each new state.")
@click.option(
    "--check",
    is_flag=True,
    help="Report the decision as the exit code. A camera or stream is read until the first one, "
    "and a file to its end.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    callback=validate_finite,
    help="Stop this long after the first frame.",
)
def watch(
    model: Path,
    source: str,
    size: tuple[int, int] | None,
    as_json: bool,
    check: bool,
    timeout: float | None,
) -> None:
    """Score a camera, a stream or a video, and print each change of the decision.

    SOURCE is a camera index, by default 0, an http(s) or rtsp(s) URL, or a file. Stop with Ctrl-C.

    \b
    Exit codes with --check:
      0  a face was accepted, and there was no attack
      1  an error
      2  a usage error
      3  no decision before the end, the timeout or Ctrl-C; or a file has a rejected face
      4  an attack
    """
    with optimize_imports():
        from ..io.camera import is_live_source, iter_source_images, resize_images

        detector = load_detector(model)

    training_size = _get_training_size(detector)
    stops_at_decision = check and is_live_source(source)
    decisions: set[str] = set()
    is_complete = has_rejected_face = False
    with closing(iter_source_images(source, size or training_size)) as source_images:
        images = resize_images(source_images, size) if size else source_images
        states = detector.watch(_warn_of_other_size(images, training_size))
        try:
            for state in _print_states(states, as_json):
                if not decisions:
                    deadline = time.monotonic() + (timeout or math.inf)
                decisions.add(state.decision)
                has_rejected_face |= state.decision == "rejected" and state.box is not None
                is_complete = stops_at_decision and state.decision in ("bonafide", "attack")
                if is_complete or time.monotonic() > deadline:
                    break
            else:
                is_complete = True
        except KeyboardInterrupt:
            pass
        finally:
            print_status_line("")
    if check and "attack" in decisions:
        raise SystemExit(EXIT_ATTACK)
    # In a file, an attack that cannot be scored may follow or precede the accepted face.
    is_accepted = "bonafide" in decisions and (stops_at_decision or not has_rejected_face)
    if check and not (is_complete and is_accepted):
        raise SystemExit(EXIT_REJECTED)


def _get_training_size(detector: "Detector") -> tuple[int, int] | None:
    match detector.provenance_.get("frame_size"):
        case [int(width), int(height)]:
            return width, height
    return None


def _warn_of_other_size(
    images: "Iterable[np.ndarray]", training_size: tuple[int, int] | None
) -> "Iterator[np.ndarray]":
    from ..io.camera import get_frame_size

    for index, image in enumerate(images):
        if index == 0 and training_size and get_frame_size(image) != training_size:
            logger.warning(
                "The frames are %dx%d, and the model was trained on %dx%d. Its error rates may "
                "not hold.",
                *get_frame_size(image),
                *training_size,
            )
        yield image


def _print_states(states: "Iterable[State]", as_json: bool) -> "Iterator[State]":
    """Print each new state as JSON, or each new decision as text, and pass every state on."""
    previous = None
    for frame_number, state in enumerate(states, start=1):
        if as_json:
            if state != previous:
                values = {"frame": frame_number, **asdict(state), "note": state.note or None}
                values["box"] = state.box and list(map(round, state.box))
                click.echo(json.dumps(values))
        elif previous is None or state.decision != previous.decision:
            print_status_line("")
            click.echo(_format_state(frame_number, state))
        else:
            print_status_line(_format_state(frame_number, state))
        previous = state
        yield state


def _format_state(frame_number: int, state: "State") -> str:
    from ..annotator.quality import format_quality_advice
    from ..types import STATUS_OK

    detail = f"score {state.score:+.2f}" if state.status == STATUS_OK else state.status
    advice = format_quality_advice(state.quality_issues) or state.note
    return f"frame {frame_number:>6}  {state.decision:<8}  {detail:<12}  {advice}".rstrip()

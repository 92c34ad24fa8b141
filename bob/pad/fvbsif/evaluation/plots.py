"""DET curves, ROC curves and score histograms."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from .._utils.files import replace_control_characters
from .metrics import ErrorCurve, is_scored

_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # A name may contain dollar signs.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fvbsif",  # Makes the output deterministic.
    "pdf.fonttype": 42,  # Publishers reject the default, Type 3.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# The Okabe-Ito palette, which is colour-blind safe.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINE_STYLES = ("-", "--", "-.", ":")
_DET_TICKS_PERCENT = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])
_DET_RATE_RANGE = (0.0005, 0.97)
_ROC_TICKS_PERCENT = (0, 0.1, 0.3, 1, 3, 10, 30, 100)

#: The curves by panel title and then by legend label. Empty curves are skipped.
CurvesByPanel = Mapping[str, Mapping[str, ErrorCurve]]


class Plot(NamedTuple):
    """A rendered figure."""

    title: str
    svg: bytes
    pdf: bytes


class HistogramPanel(NamedTuple):
    title: str
    #: The scores of each class, by legend label.
    scores: Mapping[str, np.ndarray]
    threshold: float


def plot_det_curves(
    title: str, panels: CurvesByPanel, axis_names: tuple[str, str] = ("APCER", "BPCER")
) -> Plot:
    """Plot DET curves. A legend label has the same colour in all panels."""

    def configure_axes(axes: Axes) -> None:
        axes.axline((0, 0), slope=1, color="0.8", linewidth=0.8)
        tick_labels = [f"{tick:g}" for tick in _DET_TICKS_PERCENT]
        for axis, name in zip((axes.xaxis, axes.yaxis), axis_names, strict=True):
            axis.set_ticks(ndtri(_DET_TICKS_PERCENT / 100), tick_labels)
            axis.set_label_text(f"{name} (%)")
        # The margin keeps the curve of a perfect system from coinciding with the axes.
        limits = ndtri(_DET_RATE_RANGE) - (0.08, 0.02)
        axes.set(xlim=limits, ylim=limits)

    def compute_points(curve: ErrorCurve) -> np.ndarray:
        return ndtri(np.clip([curve.apcer, curve.bpcer], *_DET_RATE_RANGE))

    return _plot_curves(title, panels, configure_axes, compute_points)


def plot_roc_curves(title: str, panels: CurvesByPanel) -> Plot:
    """Plot ROC curves with bona fide as the positive class. The FPR axis is linear below 0.1%."""

    def configure_axes(axes: Axes) -> None:
        axes.set_xscale("symlog", linthresh=0.1, linscale=0.4)
        axes.set_xticks(_ROC_TICKS_PERCENT, [f"{tick:g}" for tick in _ROC_TICKS_PERCENT])
        axes.axvline(1, color="0.6", linewidth=0.8)
        axes.set(xlim=(-0.01, 100), xlabel="FPR: attacks accepted (%)")
        axes.set(ylim=(-1.5, 101.5), ylabel="TPR: bona fide accepted (%)")

    def compute_points(curve: ErrorCurve) -> np.ndarray:
        return 100 * np.array([curve.apcer, 1 - curve.bpcer])

    return _plot_curves(title, panels, configure_axes, compute_points)


def plot_histograms(title: str, panels: Sequence[HistogramPanel]) -> Plot:
    """Plot the distribution of each class's scored samples, and the threshold."""
    with _create_figure(len(panels), panel_inches=(5, 2.4)) as figure:
        for axes, panel in zip(figure.axes, panels, strict=True):
            classes = {label: scores[is_scored(scores)] for label, scores in panel.scores.items()}
            edges = _compute_bin_edges(np.concatenate(list(classes.values())))
            handles: dict[str, Artist] = {}
            for (label, scores), colour in zip(classes.items(), _COLOURS, strict=False):
                if scores.size:
                    counts, _ = np.histogram(scores.clip(edges[0], edges[-1]), edges)
                    handles[label] = axes.stairs(
                        100 * counts / scores.size, edges, fill=True, color=colour, alpha=0.55
                    )
            if not np.isnan(panel.threshold):
                handles["threshold"] = axes.axvline(
                    panel.threshold, ymax=0.82, color="black", linestyle="--", linewidth=1
                )
            axes.set(title=_truncate_label(panel.title), xlabel="Score", ylabel="Samples (%)")
            axes.margins(y=0.25)
            _add_legend(axes, handles, loc="upper center", ncols=4, columnspacing=1, fontsize=8)
        return _render_figure(title, figure)


def _plot_curves(
    title: str,
    panels: CurvesByPanel,
    configure_axes: Callable[[Axes], None],
    compute_points: Callable[[ErrorCurve], np.ndarray],
) -> Plot:
    labels = list(dict.fromkeys(label for curves in panels.values() for label in curves))
    legend_height = 0.18 * max(map(len, panels.values()))
    with _create_figure(len(panels), panel_inches=(5, 4.2 + legend_height)) as figure:
        for axes, (panel_title, curves) in zip(figure.axes, panels.items(), strict=True):
            configure_axes(axes)
            lines = {}
            for label, curve in curves.items():
                if curve.thresholds.size:
                    style_index = labels.index(label)
                    (lines[label],) = axes.plot(
                        *compute_points(curve),
                        color=_COLOURS[style_index % len(_COLOURS)],
                        linestyle=_LINE_STYLES[style_index % len(_LINE_STYLES)],
                    )
            axes.set_title(_truncate_label(panel_title))
            axes.grid(color="0.92")
            _add_legend(axes, lines, loc="upper left", bbox_to_anchor=(0, -0.13))
        return _render_figure(title, figure)


def _compute_bin_edges(scores: np.ndarray) -> np.ndarray:
    # Extreme scores go into the end bins, so that one outlier does not stretch the axis.
    low, high = np.quantile(scores, [0.001, 0.999], method="nearest") if scores.size else (0, 0)
    margin = 0 if low < high else 1
    return np.linspace(low - margin, high + margin, int(np.clip(scores.size**0.5, 10, 60)) + 1)


@contextmanager
def _create_figure(panel_count: int, panel_inches: tuple[float, float]) -> Iterator[Figure]:
    column_count = min(2, panel_count)
    row_count = math.ceil(panel_count / column_count)
    width, height = panel_inches
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        # The browser renders SVG text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((width * column_count, height * row_count), layout="constrained")
        for index in range(panel_count):
            figure.add_subplot(row_count, column_count, index + 1)
        yield figure


def _truncate_label(label: str) -> str:
    """Elide the middle of a long label, since its end may be a warning such as "(simulated)"."""
    label = replace_control_characters(label)
    return label if len(label) <= 56 else f"{label[:26]}…{label[-29:]}"


def _add_legend(axes: Axes, handles: Mapping[str, Artist], **options: Any) -> None:
    if handles:
        axes.legend(handles.values(), list(map(_truncate_label, handles)), frameon=False, **options)


def _render_figure(title: str, figure: Figure) -> Plot:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.set_layout_engine("none")  # Reuse the layout, which dominates the rendering time.
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Plot(title, svg.getvalue(), pdf.getvalue())

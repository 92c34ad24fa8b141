"""The tables and plots of a report, and its page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from ...types import STATUS_OK
from ..bootstrap import compute_difference_interval
from ..metrics import OPERATING_POINTS, ErrorCurve, pool_species
from ..page import Thumbnail, write_page
from ..plots import HistogramPanel, Plot, plot_det_curves, plot_histograms, plot_roc_curves
from ..scores import compute_pooled_curves
from ..tables import Table, format_number, format_percent
from .results import FileResult, Report

#: The number of errors that are listed per class and score file.
WORST_ERROR_COUNT = 5

_ID_COLUMNS = ("System", "Group")
_TABLES_ABOVE_PLOTS = ("detection", "threshold", "species", "bounds")


def make_report_tables(report: Report) -> dict[str, Table]:
    """Return the tables by file stem. Some may be empty."""
    return {
        "detection": _make_detection_table(report.results),
        "threshold": _make_threshold_table(report.results),
        "species": _make_species_table(report.results),
        "bounds": _make_bounds_table(report.results),
        "differences": _make_differences_table(report.pairs),
        "unjudged": _make_unscored_table(report.results),
        "errors": _make_errors_table(report.results),
    }


def write_report(
    path: Path,
    report: Report,
    tables: Mapping[str, Table],
    thumbnails: Sequence[Thumbnail] = (),
    by_species: bool = False,
) -> Path:
    """Write the page, and return the sibling directory that contains its tables and plots."""
    leading_tables = {stem: tables[stem] for stem in _TABLES_ABOVE_PLOTS}
    sections: dict[str, Table | Plot] = {
        **leading_tables,
        **_plot_results(report.results, by_species),
        **tables,
    }
    directory = path.with_name(f"{path.stem}-files")
    write_page(path, "Presentation attack detection", report.notes, sections, directory, thumbnails)
    return directory


def find_worst_errors(result: FileResult) -> pd.DataFrame:
    """Return the misclassified samples farthest from the threshold, with a column ``error``."""
    samples, threshold = result.file.samples, result.metrics["threshold"]
    is_scored = samples.status == STATUS_OK
    false_accepts = samples[~samples.is_bonafide & (samples.score >= threshold)]
    false_rejects = samples[samples.is_bonafide & (samples.score < threshold) & is_scored]
    errors = pd.concat(
        [
            false_accepts.nlargest(WORST_ERROR_COUNT, "score"),
            false_rejects.nsmallest(WORST_ERROR_COUNT, "score"),
        ]
    )
    descriptions = [f"{name} accepted" if name else "bona fide rejected" for name in errors.species]
    return errors.assign(error=descriptions)


def _plot_results(results: list[FileResult], by_species: bool) -> dict[str, Plot]:
    curves: dict[str, dict[str, ErrorCurve]] = {}
    histograms = []
    for result in results:
        attack_by_species, bonafide = result.file.class_scores
        attack = pool_species(attack_by_species)
        curves.setdefault(result.group, {}).update(
            compute_pooled_curves(result.display_name, [result.file.samples], by_species)
        )
        histograms.append(
            HistogramPanel(
                f"{result.display_name}, {result.group}",
                {"bona fide": bonafide, "attack": attack},
                result.metrics["threshold"],
            )
        )
    scope = "by species" if by_species else "on pooled attacks"
    return {
        "det": plot_det_curves(f"DET curves, {scope}", curves),
        "roc": plot_roc_curves(f"ROC curves, {scope}", curves),
        "histograms": plot_histograms("Scores", histograms),
    }


def _format_rates(result: FileResult, *keys: str) -> list[str]:
    return [format_percent(result.metrics[key]) for key in keys]


def _make_detection_table(results: list[FileResult]) -> Table:
    rate_columns = ["D-EER", "Low", "High", *map(str.upper, OPERATING_POINTS), "AUC", "TPR@1%"]
    rows = [
        [
            result.display_name,
            result.group,
            *(result.metrics[key] for key in ("n_bonafide", "n_attack", "n_rejected")),
            *_format_rates(result, "d_eer"),
            *map(format_percent, result.metrics["d_eer_interval"]),
            *_format_rates(result, *OPERATING_POINTS, "auc", "tpr_at_1_fpr"),
        ]
        for result in results
    ]
    return Table.from_rows(
        "Detection rates in %",
        [*_ID_COLUMNS, "Bona fide", "Attacks", "Unscored", *rate_columns],
        rows,
        "Low to High: 95% interval of the D-EER by subject. BPCER10 to BPCER100: worst species. "
        "TPR@1%: bona fide samples accepted at an FPR (pooled APCER) of at most 1%.",
    )


def _make_threshold_table(results: list[FileResult]) -> Table:
    rate_columns = ["APCER", "BPCER", "ACER", "HTER", "Low", "High", "APNRR", "BPNRR"]
    rows = [
        [
            result.display_name,
            result.group,
            format_number(result.metrics["threshold"], ".5g"),
            result.metrics["threshold_from"],
            *_format_rates(result, "apcer", "bpcer", "acer", "hter"),
            *map(format_percent, result.metrics["hter_interval"]),
            *_format_rates(result, "apnrr", "bpnrr"),
        ]
        for result in results
    ]
    return Table.from_rows(
        "Error rates at the threshold in %",
        [*_ID_COLUMNS, "Threshold", "From", *rate_columns],
        rows,
        "APCER, ACER, APNRR: worst species. HTER: pooled attacks, with its 95% interval. "
        "APNRR, BPNRR: attacks and bona fide samples without a score. The threshold is a score.",
    )


def _make_species_table(results: list[FileResult]) -> Table:
    keys = "apcer_by_species", "apnrr_by_species", "apcer_judged_by_species"
    rows = [
        [result.display_name, result.group, species, scores.size]
        + [format_percent(result.metrics[key][species]) for key in keys]
        for result in results
        for species, scores in result.file.class_scores[0].items()
    ]
    return Table.from_rows(
        "Rates of each species at the threshold in %",
        [*_ID_COLUMNS, "Species", "Attacks", "APCER", "APNRR", "APCER of scored"],
        rows,
        "APNRR: attacks without a score. The APCER counts them as rejected; the last column "
        "omits them.",
    )


def _make_bounds_table(results: list[FileResult]) -> Table:
    rows = [
        [
            result.display_name,
            result.group,
            f"APCER of {species}" if species else "BPCER",
            bound.sample_count,
            bound.subject_count,
            format_percent(bound.nominal),
            format_percent(bound.worst_case),
        ]
        for result in results
        for species, bound in result.bounds.items()
    ]
    return Table.from_rows(
        "Upper bounds where no error was seen, in %",
        [*_ID_COLUMNS, "Rate", "Samples", "Subjects", "At most", "Worst case"],
        rows,
        "With 95% confidence, at the threshold. At most: a subject's errors are somewhat "
        "correlated. Worst case: a subject's samples all fail together.",
    )


def _make_differences_table(pairs: list[tuple[FileResult, FileResult]]) -> Table:
    rows = []
    for first, second in pairs:
        row = [first.display_name, second.display_name, first.group]
        for key in "d_eer", "hter":
            interval = compute_difference_interval(first.estimates[key], second.estimates[key])
            row += map(format_percent, (first.metrics[key] - second.metrics[key], *interval))
        rows.append(row)
    return Table.from_rows(
        "Paired differences in points",
        ["System", "Minus", "Group", "D-EER", "Low", "High", "HTER", "HTER low", "HTER high"],
        rows,
        "Below 0 favours the first system. A 95% interval that includes 0 is inconclusive.",
    )


def _make_unscored_table(results: list[FileResult]) -> Table:
    rows = []
    for result in results:
        unscored = result.file.samples[result.file.samples.status != STATUS_OK]
        for status, samples in unscored.groupby("status"):
            counts = samples.is_bonafide.sum(), (~samples.is_bonafide).sum()
            rows.append([result.display_name, result.group, status, *counts, samples.key.min()])
    return Table.from_rows(
        "Samples without a score",
        [*_ID_COLUMNS, "Status", "Bona fide", "Attacks", "Example"],
        rows,
        "They count as rejected in every metric.",
    )


def _make_errors_table(results: list[FileResult]) -> Table:
    rows = [
        [result.display_name, result.group, row.key, row.error, format_number(row.score, ".5g")]
        for result in results
        for row in find_worst_errors(result).itertuples()
    ]
    return Table.from_rows("The worst errors", [*_ID_COLUMNS, "Sample", "Error", "Score"], rows)

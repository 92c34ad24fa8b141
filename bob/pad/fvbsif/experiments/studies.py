"""The studies: the settings that each varies, and its tables beside the published values."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import pandas as pd
from scipy.stats import mannwhitneyu

from ..augmentation.transforms import SEEN_TRANSFORMS
from ..evaluation.data_warnings import DataWarnings
from ..evaluation.plots import Plot
from ..evaluation.tables import DEVIATION_SUFFIX, Table, format_number
from . import published
from .methods import MethodConfig
from .results import METRICS_NOTE, make_runs_table, plot_results

COMPONENT_COUNTS = (256, 512, 1024)
COLOUR_SPACES = ("rgb", "hsv", "ycbcr")
PAPER_FILTER_SET = "9x9_10"
_FILTER_SET_COLUMNS = ("Filters", "D-EER", "AUC", "BPCER100")
_RATES = ("HTER", "APCER", "BPCER", "Threshold", "Rejected")
_BENCHMARK_COLUMNS = ("D-EER", "AUC", "TPR at 1% FPR", *_RATES)
_ROBUSTNESS_COLUMNS = ("D-EER", *_RATES, "In training")
_FILTER_SET_NOTE = (
    "Mean, Dev choice and Oracle are D-EERs over the filter sets. The oracle is selected on the "
    "test scores, so it is no estimate."
)


class _TableSpec(NamedTuple):
    """A study's table: a row for each method and each value of ``keys``."""

    title: str
    keys: tuple[str, ...]
    #: The keys over which the rows of averages are taken.
    averaged_keys: tuple[str, ...] = ()
    columns: tuple[str, ...] = _FILTER_SET_COLUMNS


_TABLE_SPECS = {
    "filters": _TableSpec("Codebook sizes", ("Database", "K"), ("Database",)),
    "colour": _TableSpec("Colour spaces", ("Database", "Space"), ("Database",)),
    "species": _TableSpec("Unknown species", ("Database", "Species"), ("Species",)),
    "cross": _TableSpec("Across databases", ("Train", "Test"), ("Train", "Test")),
    "leave-one-out": _TableSpec("Leave one database out", ("Test",), ("Test",), _BENCHMARK_COLUMNS),
    "quality": _TableSpec("Qualities", ("Database", "Train", "Test", "Species"), (), ("ACER",)),
    "overall": _TableSpec("Error rates", ("Database",), (), ("ACER", "D-EER", *_RATES)),
    "robustness": _TableSpec(
        "Transformed samples", ("Database", "Alteration"), (), _ROBUSTNESS_COLUMNS
    ),
}


def expand_variants(
    study: str, config: MethodConfig, filter_sets: Sequence[tuple[int, int]]
) -> list[MethodConfig]:
    """Return a config for each combination of the settings that ``study`` varies."""
    if filter_sets and _TABLE_SPECS[study].columns != _FILTER_SET_COLUMNS:
        raise ValueError("This study runs one filter set; choose it with filter_size and n_bits.")
    variants: list[dict[str, Any]] = [{}]
    if study == "filters" and config.accepts_setting("n_components"):
        count = config.settings.get("n_components")
        variants = [{"n_components": k} for k in ([count] if count else COMPONENT_COUNTS)]
    elif study == "colour":
        if "color_space" in config.settings:
            raise ValueError("This study varies color_space; do not set it.")
        variants = [{"color_space": space} for space in COLOUR_SPACES]
    shapes = [{"filter_size": size, "n_bits": bit_count} for size, bit_count in filter_sets]
    return [config.vary_settings(**a, **b) for a, b in product(variants, shapes or [{}])]


def make_study_sections(
    study: str, results: pd.DataFrame, note: str, by_species: bool
) -> dict[str, Table | Plot | None]:
    """Return the tables, the DET plots and the table of all runs, by file stem."""
    spec, keys = _TABLE_SPECS[study], ["Method", *_TABLE_SPECS[study].keys]
    results = results.rename(columns={"n_components": "K", "color_space": "Space"})
    warnings = DataWarnings.from_cells(results.warnings)  # Averages mix the databases.
    results["Method"] = results["name"].map(warnings.annotate_name)
    if "K" in keys:  # A method without a codebook has none.
        results["K"] = results.reindex(columns=["K"]).K.astype("Int64")
    runs_table = make_runs_table(results, [k for k in ("K", "Space", "Filters") if k in results])
    results = _add_study_columns(study, results)
    rows, fixed_indices, oracle_indices = [], [], []
    for _, runs in results.groupby(keys, sort=False, dropna=False):
        fixed_indices.append((runs.Filters == PAPER_FILTER_SET).idxmax())  # Or else the first.
        fixed = runs.loc[fixed_indices[-1]]
        row = dict(fixed[[*keys, *spec.columns]])
        if len(runs) > 1:
            rates = runs["D-EER"]
            row |= {"Sets": rates.count(), "Mean": rates.mean(), "Mean SD": rates.std()}
            for name, column in ("Dev choice", "Dev D-EER"), ("Oracle", "D-EER"):
                best = runs.sort_values(column, kind="stable").iloc[0]
                cells = best[["D-EER", "Filters"]] if pd.notna(best[column]) else (None, None)
                row[name], row[f"{name} set"] = cells
            row["Oracle BPCER100"] = best.BPCER100
            oracle_indices.append(best.name)
        paper_values = published.BY_STUDY.get(study, {}).get(fixed.paper_key, {})
        rows.append(row | {f"Paper {name}": value for name, value in paper_values.items()})
    frame = _append_averages(pd.DataFrame(rows, dtype=object), study)
    notes = [note, _FILTER_SET_NOTE * bool(oracle_indices), METRICS_NOTE * ("Filters" not in frame)]
    if any(column.startswith("Paper") for column in frame):
        notes.append(published.NOTES.get(study, published.NOTES[""]))
        notes += [published.NOTES["siw-m"]] * any(k.startswith("siw-m") for k in results.paper_key)
    table = Table(f"{spec.title}, in %", frame, " ".join(filter(None, notes)), len(keys))
    sections: dict[str, Table | Plot | None] = {f"{study}-1": table}
    if study == "colour":
        sections["colour-2"] = _test_colour_spaces(results, note)
    if "Filters" in frame:  # As in the paper, a cross-database plot has one panel.
        first, second = (results[key].astype(object).map(str) for key in spec.keys)
        results["panel"] = results.Method if study == "cross" else first + ", " + results.Method
        prefix = first + " to " if study == "cross" else f"{spec.keys[1]} "
        results["curve"] = (prefix + second + ", " + results.Filters).str.replace(":official", "")
        for suffix, indices in ("", fixed_indices), ("-oracle", oracle_indices):
            title = "DET curves" + " of the oracle's filter sets" * bool(suffix)
            plot = plot_results(title, results.loc[indices], "panel", "curve", by_species)
            sections[f"{study}-det{suffix}"] = plot
    elif study != "robustness":
        results = results.drop_duplicates(["Protocol", "Method"])
        sections[f"{study}-det"] = plot_results(
            "DET curves", results, "Protocol", "Method", by_species
        )
    return sections | {f"{study}-runs": runs_table}


def _add_study_columns(study: str, results: pd.DataFrame) -> pd.DataFrame:
    """Return ``results`` with every key and column of the study's spec."""
    if study == "robustness":
        is_seen = results.is_augmented & results.Alteration.isin(SEEN_TRANSFORMS)
        results["In training"] = is_seen.map({True: "yes", False: "no"})
    elif study == "quality":
        results = results.assign(Species=results.apcer_by_species.map(list)).explode("Species")
        apcers = [
            100 * r.apcer_by_species.get(r.Species, float("nan")) for r in results.itertuples()
        ]
        results = results.assign(ACER=(results.BPCER + apcers) / 2).reset_index(drop=True)
    if study in ("filters", "colour", "quality"):
        results["paper_key"] += "/" + results[_TABLE_SPECS[study].keys[-1]].astype(object).map(str)
    return results


def _append_averages(frame: pd.DataFrame, study: str) -> pd.DataFrame:
    """Put each published column after our own, and add the averages that the paper gives."""
    spec = _TABLE_SPECS[study]
    pairs = [(name, f"Paper {name}") for name in frame if not name.startswith("Paper")]
    frame = frame[list(dict.fromkeys([*(c for pair in pairs for c in pair if c in frame), *frame]))]
    excluded = (*spec.keys, "Method", "Filters", "Threshold", " set", "Sets", DEVIATION_SUFFIX)
    shared_keys = [key for key in ("Method", *spec.keys) if key not in spec.averaged_keys]
    rows = frame.to_dict("records")
    for _, group in frame.groupby(shared_keys, sort=False, dropna=False):
        if len(group) > 1:
            numbers = group[[c for c in frame if not c.endswith(excluded)]]
            numbers = numbers.mask(numbers.isna(), float("nan")).astype(float)
            labels, key = dict(group.iloc[0][shared_keys]), spec.averaged_keys[0]
            rows.append(labels | {key: "Average", **numbers.mean(skipna=False)})
            rows += [labels | {key: "SD", **numbers.std(skipna=False)}] * (study == "species")
    return pd.DataFrame(rows, dtype=object)


def _test_colour_spaces(results: pd.DataFrame, note: str) -> Table:
    rows = []
    for keys, runs in results.dropna(subset="D-EER").groupby(["Method", "Database"], sort=False):
        rates = dict(list(runs.groupby("Space", sort=False)["D-EER"]))
        for first, second in combinations(rates, 2):
            statistic, p_value = mannwhitneyu(rates[first], rates[second])
            lower = first if statistic < len(rates[first]) * len(rates[second]) / 2 else second
            verdict = f"{lower} is lower" if p_value < 0.05 else "no difference shown"
            rows.append([*keys, first, second, statistic, format_number(p_value, ".2g"), verdict])
    columns = ["Method", "Database", "First", "Second", "U", "p", "At 95%"]
    return Table.from_rows("Mann-Whitney tests over the filter sets", columns, rows, note)

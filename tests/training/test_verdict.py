import pytest

from bob.pad.fvbsif.training.calibration import LEAKAGE_PREFIX, Calibration
from bob.pad.fvbsif.training.verdict import format_missing_data, make_verdict

PROVENANCE = {
    "samples": {"bona fide": 40, "replay": 40},
    "subjects": 5,
    "calibration_group": "train",
}


def make_rates(bonafide_error_count=0, **species):
    species = {name: [*rate, 0.2] for name, rate in (species or {"replay": (0, 40)}).items()}
    apcer = [sum(rate[index] for rate in species.values()) for index in (0, 1)]
    return {"apcer": [*apcer, 0.2], "bpcer": [bonafide_error_count, 40, 0.2], "species": species}


def assess_model(rates=None, caveats=(), **provenance):
    calibration = Calibration(held_out=rates or make_rates(), caveats=list(caveats))
    return make_verdict(calibration, PROVENANCE | provenance)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((5, 30, 30), ""),
        ((1, 30, 40), "4 more people"),
        ((4, 24, 29), "1 more person, 6 more bona fide samples and 1 more attack"),
    ],
)
def test_missing_data(counts, expected):
    assert format_missing_data(*counts) == expected


def test_rates_at_the_limits_are_ready():
    verdict = assess_model(make_rates(4, replay=(2, 40)))
    assert verdict.is_ready
    assert "(2 of 40)" in verdict.text
    assert "(4 of 40)" in verdict.text


@pytest.mark.parametrize(
    "arguments",
    [
        {"rates": make_rates(5)},
        {"rates": make_rates(replay=(0, 400), mask=(1, 2))},
        {"eval": make_rates(replay=(9, 40))},
        {"caveats": [LEAKAGE_PREFIX]},
        {"calibration_subjects": 4},
        {"samples": {"bona fide": 40}},
        {"apcer": 0.01},
        {"data": "fvbsif-demo:default (simulated)"},
        {"rejected_files": [{"group": "train", "label": "bona fide"}] * 5},
    ],
)
def test_each_problem_gives_one_action(arguments):
    verdict = assess_model(**arguments)
    assert verdict.is_ready is False
    assert len(verdict.text.splitlines()) == 2


def test_rare_species_is_not_called_ready():
    verdict = assess_model(make_rates(replay=(0, 40), mask=(0, 3)))
    assert verdict.text.splitlines()[0].endswith(": replay.")
    assert "7 more mask" in verdict.text


def test_manual_threshold_has_no_verdict():
    assert make_verdict(Calibration(0.5, "set manually"), PROVENANCE).is_ready is None

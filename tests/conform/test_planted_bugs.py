"""The kit passes unbroken code, catches each planted bug, and says where it is."""

import functools
import re

import pytest
from conform.planted import Planted
from core.speed import unchecked

from catvec_reference import MODELS, OPTIMIZERS, PAD
from catvec_reference.conform import Selection, assert_conforms, check, generate
from catvec_reference.conform.cases import LAYERS, POOLINGS

BUGS = {
    "repeated ids overwritten": "gradients/cv-dm/mean/neg/repeats",
    "branch sign flipped": "loss/cv-dm/mean/hs/plain",
    "mean's gradient undivided": "gradients/cv-dm/mean/hs/plain",
    "padding learns": "gradients/cv-dm/mean/neg/padding",
    "window crosses texts": "loss/cv-dm/mean/neg-shared/plain",
    "reach ignored": "loss/cv-dm/mean/neg/plain",
    "shared negatives unweighted": "loss/cv-dm/mean/neg-shared/fresh",
    "negative equal to target skipped": "loss/cv-dm/mean/neg/repeats",
    "sigmoid overflows": "gradients/cv-dm/mean/neg/large",
    "sigmoid clipped": "gradients/cv-dm/mean/hs/large",
    "products in half precision": "gradients/cv-dm/mean/neg/plain",
    "Adam moves untouched rows": "update-adam/cv-dm/mean/neg/one-word",
    "Adam uncorrected": "update-adam/cv-dm/mean/neg/plain",
    "epsilon outside the root": "update-adam/cv-dm/mean/neg/fresh",
    "stale accumulator": "update-row-adagrad/cv-dm/mean/neg-shared/plain",
    "rate never falls": "update-sgd/cv-dm/mean/hs/plain",
    "inference reuses its negatives": "infer/cv-dm/mean/neg-shared/plain",
    "noise exponent 0.8": "negatives/skewed",
    "negatives not independent": "negatives/even",
    "subsampling without t/f": "subsample/skewed",
    "sampled windows cross texts": "windows/fixed",
    "windows never shrink": "windows/shrunk",
    "a reach of 0 taken as 1": "loss/cv-dm/mean/neg/empty-windows",
    "inference ignores empty windows": "infer/cv-dm/mean/neg-shared/empty-windows",
    "windows never empty": "empty_windows/shrunk",
}


@functools.cache
def cases():
    """The default selection, so that each bug is shown to be caught without `--all`."""
    return generate()


def named(name):
    return [case for case in cases() if case.name == f"{name}/0"]


@unchecked()
def test_the_unbroken_code_passes():
    layers = ["neg", "neg-shared", "hs"]
    some = generate(Selection(models=["cv-dm"], poolings=["mean"], outputs=layers))
    report = check(Planted(), some)
    assert len(report.passed) == len(some), str(report)


@unchecked()
def test_the_default_has_every_part_and_all_has_every_combination():
    parts = {part for case in cases() for part in case.name.split("/")}
    assert parts >= {*MODELS, *POOLINGS, *LAYERS, *(f"update-{name}" for name in OPTIMIZERS)}
    every = Selection(operations=["loss"], kinds=["plain"], all=True)
    assert len(generate(every)) == (5 * len(POOLINGS) + 2) * len(LAYERS)


@pytest.mark.parametrize("bug", BUGS)
@unchecked()
def test_a_planted_bug_is_caught(bug):
    report = check(Planted(bug), named(BUGS[bug]))
    [failure] = report.failed
    assert not report.ok
    assert re.search("got .*expected", failure.fault)


@unchecked()
def test_the_report_shrinks_the_case_and_names_the_row_and_both_values():
    bug = "padding learns"
    report = check(Planted(bug), named(BUGS[bug]))
    case, fault = report.smallest["gradients"]
    assert (case.arguments["batch"].words != PAD).sum() == 1
    assert re.match(
        r"gradients/category, row 6, column \d+: got \S+, expected 0, tolerance 0$", fault
    )
    assert fault in str(report)
    assert "batch/words = [[" in str(report)
    assert check(Planted(), [case]).ok


def test_the_pytest_helper():
    few = {"models": ["ev-dbow"], "outputs": ["hs"], "operations": ["loss"], "poolings": ["sum"]}
    assert len(assert_conforms(Planted(), **few).passed) == 6
    with pytest.raises(AssertionError, match="FAILED loss/ev-dbow/sum/hs/plain/0"):
        assert_conforms(Planted("branch sign flipped"), **few)
    with pytest.raises(AssertionError, match="NOTHING CHECKED"):
        assert_conforms(object(), **few)

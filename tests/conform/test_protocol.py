"""What is offered, what is not, and results that are not even of the right form."""

from types import SimpleNamespace

import numpy as np
import pytest
from conform.planted import Planted
from core.speed import exact_and_quick

from catvec_jax.adapters import conformance
from catvec_jax.adapters.conformance import Core
from catvec_reference.conform import (
    Reference,
    Selection,
    UsageError,
    assert_conforms,
    check,
    generate,
)

FEW = Selection(models=["ev-dbow"], poolings=["sum"], optimizers=["sgd"], kinds=["plain"])


@exact_and_quick()
def test_catvec_jax_conforms():
    report = assert_conforms(
        Core(),
        models=["cv-dbow"],
        poolings=["sum"],
        outputs=["neg-shared"],
        optimizers=["row-adagrad"],
    )
    assert not report.not_checked


def test_compiled_programs_are_released_as_the_cases_go_on(monkeypatch):
    cleared, core = [], Core()
    monkeypatch.setattr(conformance, "_loss_and_gradients", lambda *_: (0.0, {}))
    monkeypatch.setattr(conformance.jax, "clear_caches", lambda: cleared.append(True))
    cases = generate(FEW._replace(operations=["loss"], poolings=["sum", "mean", "concat"]))
    for case in cases:
        core.loss(*case.arguments.values())
    assert len(cleared) == (len(cases) - 1) // conformance.COMPILED_CONFIGS > 0


def test_what_is_not_offered_is_not_checked():
    report = check(SimpleNamespace(loss=Planted().loss), generate(FEW))
    assert report.ok
    assert [case.name.split("/")[3] for case in report.passed] == ["neg", "neg-shared", "hs"]
    never = ["gradients", "update-sgd", "softmax", "infer", "negatives", "subsample", "windows"]
    [line] = [line for line in str(report).splitlines() if line.startswith("Never checked")]
    assert all(name in line for name in never)


@pytest.mark.parametrize(
    ("operation", "result", "fault"),
    [
        ("loss", np.nan, "got nan"),
        ("loss", None, "got nan"),
        ("loss", "low", "not an array of numbers"),
        ("loss", [1.0], "shape (1,), expected ()"),
        ("gradients", {}, "gradients/entity is missing"),
        ("negatives", [0.5], "expected a list of integers"),
        ("negatives", [1, 99], "got 2 from 1 to 99"),
        ("subsample", [99], "not a subsequence"),
        ("windows", [[0, 1], [2]], "not an array of integers"),
        ("windows", [[0, -1]], "expected positions from 0"),
    ],
)
def test_a_malformed_result_fails(operation, result, fault):
    [case, *_] = generate(FEW._replace(operations=[operation]))
    report = check(SimpleNamespace(**{operation: lambda *_: result}), [case])
    assert fault in report.failed[0].fault


def test_an_exception_is_a_failure():
    report = check(SimpleNamespace(loss=lambda *_: 1 / 0), generate(FEW))
    assert "loss raised ZeroDivisionError" in report.smallest["loss"].fault


def test_tolerances_follow_the_dtype():
    def rounded(*arguments):
        return np.float32(Reference().loss(*arguments))

    cases = generate(FEW._replace(operations=["loss"]))
    assert check(SimpleNamespace(loss=rounded, dtype=np.float32), cases).ok
    assert not check(SimpleNamespace(loss=rounded, dtype="float64"), cases).passed
    with pytest.raises(UsageError, match="'bfloat16'"):
        check(SimpleNamespace(loss=rounded, dtype="bfloat16"), cases)


def test_a_case_does_not_depend_on_what_else_is_selected():
    [alone] = generate(FEW._replace(operations=["infer"], outputs=["hs"]))
    among = {case.name: case for case in generate(FEW._replace(optimizers=["adam", "sgd"]))}
    np.testing.assert_equal(among[alone.name].arguments, alone.arguments)


@pytest.mark.parametrize("wrong", [{"models": ["doc2vec"]}, {"rounds": 0}])
def test_a_bad_selection_is_refused(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        generate(Selection(**wrong))

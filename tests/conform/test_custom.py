"""The kit on a researcher's own model or loss."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import pytest
from core.own import ANCESTORS, ATTENTION, HINGE, hinge, hinge_twin
from core.speed import exact_and_quick, unchecked

from catvec_jax import core
from catvec_jax.adapters.conformance import check_custom
from catvec_reference.conform.main import main

TREE = core.Config(ANCESTORS, "hs", dim=3)


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    with exact_and_quick():
        yield


@unchecked()
def test_a_loss_agrees_with_its_twin_in_every_layout_of_negatives():
    report = check_custom(HINGE, hinge_twin)
    assert len(report.passed) == 60, str(report)


@unchecked()
def test_a_model_agrees_with_its_twin_from_the_command_line(capsys):
    assert main(["--custom", f"{__name__}:TREE", "--twin", "core.own:ancestors_twin"]) == 0
    assert "OK: 20 passed, 0 failed, 0 not checked" in capsys.readouterr().out


def test_dense_parameters_agree_with_finite_differences():
    report = check_custom(core.Config(ATTENTION, "softmax", dim=3))
    assert (len(report.passed), len(report.not_checked)) == (15, 5), str(report)


def test_a_wrong_value_a_wrong_gradient_and_learning_padding_are_each_caught():
    def wrong(take, task, batch, config):
        def detached(name, ids):
            return jax.lax.stop_gradient(take(name, ids)) if name == "bias" else take(name, ids)

        return hinge(detached, task, batch, config) + jnp.sum(take("word", batch.words) ** 2)

    config = core.Config("classifier", replace(HINGE, function=wrong), dim=3)
    faults = {f.case.name: f.fault for f in check_custom(config, hinge_twin).failed}
    assert faults["loss/custom/plain/0"].startswith("loss: got")
    assert faults["gradients/custom/plain/0"].startswith("gradients/bias, along a random")
    assert "the rows of PAD" in faults["loss-without-pad/custom/padding/0"]
    assert "loss-without-pad/custom/plain/0" not in faults


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--twin", "core.own:hinge_twin"], "--twin needs --custom"),
        (["--custom", "core.own:HINGE", "--model", "cbow"], "--custom takes only"),
        (["--custom", "core.own:hinge"], "Give a core.Config, Architecture or Output"),
    ],
)
def test_misuse_is_explained(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err

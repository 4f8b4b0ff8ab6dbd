"""Generated data with planted structure, and the command line in this process."""

import json
import random

import pytest
from typer.testing import CliRunner

from catvec_jax.cli.main import app


@pytest.fixture(scope="session")
def catvec():
    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run


@pytest.fixture(scope="session")
def forums():
    """Three forums use the same topics. In `c`, `crane` belongs to another one."""
    rng, rows = random.Random(0), []
    for forum in "abc":
        for number in range(900):
            topic = rng.choice(["bird", "site", "food", "rain"])
            words = [f"{topic}{letter}" for letter in "abcdefghijkl"]
            words += ["crane"] * (topic == ("site" if forum == "c" else "bird"))
            words += ["heron"] * (topic == "bird")
            text = rng.choices(words, k=12) + ["rare"] * (rng.random() < 0.015)
            rows.append({"id": f"{forum}{number}", "text": " ".join(text), "category": forum})
    return rows

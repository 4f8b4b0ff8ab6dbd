import json
import sys

import pytest
from planted_data import muddled, planted, write_csv

import catvec_jax
from catvec_jax.cli.main import main


@pytest.fixture(scope="session")
def model():
    """The default model on planted categories."""
    return catvec_jax.train(*planted(), ids=[f"item{row}" for row in range(320)])


@pytest.fixture(scope="session")
def unsure_model():
    return catvec_jax.train(*muddled(3000, seed=0))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def new_file(tmp_path):
    texts, labels = planted(40, seed=1)
    return write_csv(tmp_path / "new.csv", text=texts, category=labels)


@pytest.fixture
def catvec(monkeypatch, capsys):
    """Run the command in this process. Gives what it printed, or with `fails` its error."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["catvec", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert bool(stopped.value.code) == fails, err
        if fails:
            return err
        return json.loads(out) if "--json" in arguments else out

    return run

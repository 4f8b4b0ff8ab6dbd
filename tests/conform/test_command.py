"""The command line, and the files that it exchanges with programs in other languages."""

import json

import jax
import pytest
import typer
from conform.planted import Planted
from core.speed import exact_and_quick, unchecked
from typer.testing import CliRunner

from catvec_jax.cli.main import conform
from catvec_reference.conform import Reference
from catvec_reference.conform.exchange import read_cases
from catvec_reference.conform.main import main
from catvec_reference.conform.nested import plain

FEW = ["--model=cv-dm", "--pooling=mean", "--output=hs", "--optimizer=adam", "--kind=padding"]
LOSS = [*FEW, "--operation=loss"]
BROKEN = Planted("branch sign flipped")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "cases.jsonl"
    assert main(["--export", str(path), *FEW]) == 0
    return path


def judged(exported, folder, lines):
    (folder / "results.jsonl").write_text("".join(f"{line}\n" for line in lines))
    return main(["--cases", str(exported), "--results", "results.jsonl"])


def test_catvec_conform_hands_over_its_arguments_and_exit_code(folder):
    (folder / "own_port.py").write_text("def loss(params, batch, config):\n    return 0.0\n")
    app, settings = typer.Typer(), {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(context_settings=settings, add_help_option=False)(conform)
    good = CliRunner().invoke(app, ["conform.planted:Planted", *LOSS])
    assert (good.exit_code, good.stdout.splitlines()[-1]) == (
        0,
        "OK: 1 passed, 0 failed, 0 not checked",
    )
    bad = CliRunner().invoke(app, ["own_port", *LOSS])
    assert bad.exit_code == 1
    assert "loss: got 0, expected" in bad.stdout


def test_a_saved_failure_can_be_run_again():
    broken = f"{__name__}:BROKEN"
    assert main([broken, *LOSS, "--save-failures", "small.jsonl"]) == 1
    assert main([broken, "--cases", "small.jsonl"]) == 1
    assert main(["conform.planted:Planted", "--cases", "small.jsonl"]) == 0


@exact_and_quick()
def test_a_device_is_used_and_an_absent_one_is_an_error(capsys):
    assert main(["--device", "cpu", "--operation", "subsample"]) == 0
    assert "catvec_jax on cpu" in capsys.readouterr().err
    absent = "gpu" if jax.default_backend() == "tpu" else "tpu"
    assert main(["--device", absent, *LOSS]) == 2
    assert f"no '{absent}' device" in capsys.readouterr().err


@unchecked()
def test_results_written_by_another_program(exported, folder, capsys):
    results = [
        {"name": name, "result": plain(getattr(Reference(), operation)(*arguments.values()))}
        for name, operation, arguments in read_cases(exported)[0]
    ]
    _, *written = map(json.loads, exported.read_text().splitlines())
    assert results[0]["result"] == pytest.approx(written[0]["expected"], rel=1e-12)
    assert 0 < written[0]["tolerance"] < 1e-3 * written[0]["expected"]
    assert judged(exported, folder, map(json.dumps, results)) == 0
    assert "OK: 10 passed, 0 failed, 0 not checked" in capsys.readouterr().out

    results[2]["result"]["optimizer"]["word"]["m"][4][1] += 0.01
    assert judged(exported, folder, map(json.dumps, results[:3])) == 1
    report = capsys.readouterr().out
    assert "update/optimizer/word/m, row 4, column 1: got" in report
    assert "2 passed, 1 failed, 7 not checked" in report
    assert judged(exported, folder, []) == 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["loss 3.5"], "line 1, is b'loss 3.5'"),
        (['{"name": "loss"}'], 'Give "name" and "result"'),
        (['{"name": "typo", "result": 1}'], "no case 'typo'"),
        (['{"name": "negatives/even/0", "result": []}'] * 2, "line 2: 'negatives/even/0' has a"),
    ],
)
def test_a_bad_results_file(exported, folder, capsys, lines, message):
    assert judged(exported, folder, lines) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no_such_module:thing", *LOSS], "Cannot load 'no_such_module:thing'"),
        (["conform.planted:Typo", *LOSS], "Typo"),
        (["--export", "mine.txt", *LOSS], "Cannot create mine.txt"),
        (["--save-failures", "mine.txt"], "mine.txt exists"),
        (["--cases", "mine.txt"], "does not start with"),
        (["--cases", "absent.jsonl"], "Cannot read absent.jsonl"),
        (["--results", "mine.txt"], "needs --cases"),
        (["--model", "cbow", "--operation", "infer", "--kind", "plain"], "No case matches"),
    ],
)
def test_misuse_is_explained(folder, capsys, arguments, message):
    (folder / "mine.txt").write_text("{}")
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert (folder / "mine.txt").read_text() == "{}"

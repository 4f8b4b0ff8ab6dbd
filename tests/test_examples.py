"""The example scripts run, and print what they set out to show."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from planted_data import planted

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name):
        monkeypatch.chdir(tmp_path)
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_catalogue(run, tmp_path):
    printed = run("catalogue.py")
    assert "20 cm: Kitchen > Knives" in printed
    assert "headphones: Electronics > Audio > Headphones" in printed
    assert "<title>Example catalogue</title>" in (tmp_path / "report.html").read_text("utf-8")


def test_two_languages(run):
    printed = run("two_languages.py")
    assert printed.count("Kitchen > Cookware > Frying pans") == 2
    assert float(printed.split()[-1]) >= 0.75


def test_communities(run):
    printed = run("communities.py")
    assert printed.count("50 users") == 3
    chosen = re.search(r"belongs in community (\d)", printed)[1]
    assert re.search(f"Community {chosen}, .*(telescope|nebula|orbit|comet)", printed)


def test_word_usage(run):
    printed = run("word_usage.py")
    assert printed.startswith("mouse:")
    assert re.search("pet owners: (hamster|cage|cheese|whiskers|tail|rabbit|straw|fur)", printed)


def test_new_loss(run):
    first, last, accuracy = map(float, re.findall(r"\d+\.\d+", run("new_loss.py")))
    assert last < first / 2
    assert accuracy >= 0.75


def test_ancestors(run):
    scores = dict(line.split(": ") for line in run("ancestors.py").splitlines())
    assert scores.keys() == {"ancestors", "cv-dbow-neg"}
    assert min(map(float, scores.values())) >= 0.75


def test_attention(run):
    assert float(run("attention.py").split()[-1]) >= 0.75


def test_sweep(run):
    found = re.findall(r"loss ([\d.]+), accuracy ([\d.]+)", run("sweep.py"))
    losses, accuracies = zip(*((float(loss), float(right)) for loss, right in found), strict=True)
    assert len(found) == 6 and losses[4] != losses[5]
    assert max(losses[4:]) < min(losses[2:4]) <= max(losses[2:4]) < min(losses[:2])
    assert min(accuracies[4:]) >= 0.75


def test_spark(model, tmp_path):
    pytest.importorskip("pyspark", reason="pyspark is not installed")
    if not shutil.which("java"):
        pytest.skip("java is not on PATH")
    texts, labels = planted(300, seed=1)
    (tmp_path / "in").mkdir()
    rows = pa.table({"n": range(301), "text": [*texts, None]})
    for part in range(4):
        pq.write_table(rows.slice(100 * part, 100), tmp_path / "in" / f"{part}.parquet")
    model.shrink().save(tmp_path / "small")
    local = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_SUBMIT_ARGS": "--master local[2] --conf spark.ui.enabled=false pyspark-shell",
    }
    command = sys.executable, EXAMPLES / "predict_on_spark.py", "small", "in", "out"
    subprocess.run(command, cwd=tmp_path, env=os.environ | local, check=True, timeout=300)
    filed = pq.read_table(tmp_path / "out").sort_by("n")
    assert filed["predicted"].to_pylist() == [*labels, None]

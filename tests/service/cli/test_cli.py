import dataclasses
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.serving import ROOT
from regressd.service.cli import commands
from regressd.service.cli.flags import LOSS_FLAGS, fields_of
from regressd.solver.losses import LOSSES


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRESSD_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n")
    Path("new.csv").write_text("x\n10\n")

    def invoke(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(commands, arguments, stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stdout if code == 0 else result.stderr

    return invoke


def test_a_model_is_fitted_saved_listed_moved_and_used(run):
    assert "Saved as line@1." in run("fit", "line.csv", "y ~ x", "--save-as", "line")
    assert run("models", "import", "copy", "-", stdin=run("models", "export", "line")) == "copy@1\n"
    run("models", "alias", "copy", "live", "1")
    assert [entry["aliases"] for entry in json.loads(run("models", "--json"))] == [{"live": 1}, {}]
    assert run("predict", "copy@live", "new.csv").split() == ["Row", "Prediction", "1", "19.55"]
    assert "Delete copy@1?" in run("models", "delete", "copy@live", stdin="n\n", code=1)
    run("models", "unalias", "copy", "live")
    assert "no alias" in run("predict", "copy@live", "new.csv", code=1)
    assert "R-squared: 0.99566" in run("evaluate", "line", "line.csv")
    run("models", "delete", "line", stdin="n\n", code=1)
    assert "1.94" in run("models", "show", "line")
    run("models", "delete", "line", "--yes")
    assert "line" in run("predict", "line", "new.csv", code=1)


def test_a_dataset_from_standard_input_is_described_varied_and_drawn(run):
    dataset = run("datasets", "add", "-", stdin=Path("line.csv").read_text()).strip()
    assert json.loads(run("describe", dataset, "x", "--json"))["columns"][0]["mean"] == 2.5
    assert "0.0205" in run("surface", dataset, "--vary", "x=1,1.94")
    Path("fit.png").write_text("mine")
    run("plot", dataset)
    assert (Path("fit.png").read_text(), Path("fit-2.png").read_bytes()[:4]) == ("mine", b"\x89PNG")
    assert run("minimize", "-x*(4 - x)", "--bound", "x=:1") == "Minimum -3 at x = 1\n"


def test_csv_output_keeps_labels_from_becoming_formulas(run):
    Path("labels.csv").write_text("x,y\n1,=A1\n2,=A1\n3,ok\n4,=A1\n5,ok\n6,ok\n")
    run("fit", "labels.csv", "--loss", "logistic", "--save-as", "m")
    assert run("predict", "m", "labels.csv", "--csv").splitlines()[1].endswith(",'=A1")


def test_a_job_on_a_server_with_a_key(run, start_server):
    connection = ["--url", start_server(api_keys="a-key-for-this-test").url]
    assert "key" in run("fit", "line.csv", *connection, code=1)
    connection += ["--key", "a-key-for-this-test"]
    reply = json.loads(run("fit", "line.csv", "--job", "--json", *connection))
    assert reply["coefficients"][1]["estimate"] == pytest.approx(1.94)
    assert "succeeded" in run("jobs", *connection)


def test_failures_exit_with_their_cause(run):
    assert "Did you mean 'x'?" in run("fit", "line.csv", "y ~ xx", code=1)
    assert "absent.csv" in run("fit", "absent.csv", code=1)
    assert "--lambda needs --penalty" in run("fit", "line.csv", "--lambda", "1", code=2)
    assert "needs --json" in run("fit", "line.csv", "--include", "diagnostics,covariance", code=2)
    assert "no folder" in run("fit", "line.csv", "--report", "absent/line.html", code=2)
    assert "replace the input" in run("predict", "m", "new.csv", "-o", "./new.csv", code=2)


def test_a_faulty_setting_is_named(run, monkeypatch):
    monkeypatch.setenv("REGRESSD_MAX_TERMS", "many")
    assert "REGRESSD_MAX_TERMS" in run("fit", "line.csv", code=1)


def test_a_fit_that_stores_nothing_loads_no_database_and_makes_no_folder(run):
    run("fit", "line.csv")  # Compiling a kernel that is not cached yet would import far more.
    command = [sys.executable, "-X", "importtime", "-m", "regressd", "fit", "line.csv"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert "1.94" in done.stdout
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"sqlalchemy", "matplotlib", "scipy.optimize", "scipy.stats", "numba.np.linalg"}
    assert not Path("data").exists()


def test_flags_become_nested_fields():
    flags = {
        "loss": {"kind": "quantile"},
        "tau": 0.9,
        "penalty": {"kind": "ridge"},
        "lambda": [0.0],
        "seed": 0,
        "by": (),
    }
    assert fields_of(flags) == {
        "loss": {"kind": "quantile", "tau": 0.9},
        "penalty": {"kind": "ridge", "lambda": 0},
        "seed": 0,
    }


def test_help_loads_nothing_heavy():
    code = "import sys, regressd.service.cli; print({'numpy', 'fastapi', 'httpx', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_options_of_predictions_ask_for_them(run):
    survival = json.loads(run("fit", "line.csv", "Surv(y) ~ 1", "--times", "3", "--json"))["survival"]
    assert survival[0] == pytest.approx([math.exp(-1 / 4)])  # One of four at risk has failed.
    untransformed = json.loads(run("fit", "line.csv", "log(y) ~ 1", "--untransform", "mean", "--json"))
    assert untransformed["predictions"] == pytest.approx([5] * 4)


def test_compared_models_share_a_loss_with_settings_and_a_time(run):
    Path("series.csv").write_text("t,y\n1,2\n2,0\n3,5\n4,3\n5,9\n6,4\n7,8\n")
    flags = "--time", "t", "--loss", "tweedie", "--power", "1.2", "--json"
    reply = json.loads(run("compare", "series.csv", "y ~ 1", "y ~ lag(y)", *flags))
    assert (reply["n"], reply["models"][1]["loss"]["power"]) == (6, 1.2)


def test_bad_rows_are_explained_below_the_predictions(run):
    run("fit", "line.csv", "y ~ x", "--save-as", "line")
    Path("messy.csv").write_text('id,x\n"\x1b[2J",10\nb,ten\n')
    table, errors = run("predict", "line", "messy.csv", "--no-strict", "--keep", "id").split("\n\n")
    assert table.split() == ["Row", "Prediction", "id", "1", "19.55", r"\x1b[2J", "2", "-", "b"]
    assert "row 2 holds 'ten'" in errors


def test_every_setting_of_a_loss_has_a_flag():
    settings = {field.name for loss in LOSSES.values() for field in dataclasses.fields(loss)}
    assert set(LOSS_FLAGS) == settings - {"kind"}

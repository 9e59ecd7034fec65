import io
import json

import launch
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqplug
from uqplug import InputError
from uqplug.cli.commands import anova, predict


@pytest.fixture
def runs(tmp_path):
    a, b = np.random.default_rng(0).random((2, 60))
    table = pd.DataFrame(
        {"Run": np.arange(60)[::-1], "label": "=SUM(A1)", "a": a, "B": b, "y": a + 2 * b, "z": a}
    )
    table.to_csv(tmp_path / "runs.csv", sep=";", decimal=",", encoding="utf-8-sig")
    return table


def test_anova_then_predict_as_a_user_would(runs, tmp_path):
    laws = ["--law", "a=uniform(0, 1)", "--law", "b=uniform(0, 1)"]
    options = ["--output", "Y", "--ignore", "z", "--json", "--save", "fit.h5", "--report", "report.html"]
    done = launch.run("uqplug", "anova", "runs.csv", *options, *laws, cwd=tmp_path)
    result = json.loads(done.stdout)
    for kind in ("first_order", "total_order"):
        assert result[kind] == pytest.approx({"a": 0.2, "B": 0.8}, abs=1e-6)
    assert "'Run' is not an input" in done.stderr and "'label' is not an input" in done.stderr
    assert "Main effect of B" in (tmp_path / "report.html").read_text(encoding="utf-8")

    done = launch.run("uqplug", "predict", "fit.h5", "runs.csv", cwd=tmp_path)
    predicted = pd.read_csv(io.StringIO(done.stdout))
    assert_allclose(predicted["y"], runs["y"], atol=1e-6)
    assert set(predicted["label"]) == {"'=SUM(A1)"} and "y (given)" in predicted


def test_several_outputs_by_the_papers_smoother(runs, tmp_path, capsys):
    anova.command(tmp_path / "runs.csv", ["y", "z"], ["a", "b"], smoother=4, as_json=True)
    results = json.loads(capsys.readouterr().out)["outputs"]
    assert results["z"]["first_order"]["a"] > 0.99 and results["y"]["total_order"] is None


@pytest.fixture
def study(tmp_path):
    def model(x):
        return {"=sum": x[0] + 2 * x[1], "pair": x[::-1]}

    inputs = {"E": stats.uniform(), "load": stats.uniform()}
    uqplug.fit(model, inputs, method=uqplug.CVTHDMR(anchors=1, nodes=3), rng=0).save(
        tmp_path / "surrogate.h5"
    )
    return tmp_path


@pytest.mark.parametrize("text", ["LOAD\te\n0,5\t0,25\n", "0.25,0.5\n"])
def test_predict_matches_columns_by_name_or_else_by_place(study, text):
    (study / "points.csv").write_text(text)
    predict.command(study, study / "points.csv", out=study / "out.csv")
    found = pd.read_csv(study / "out.csv").iloc[0].to_dict()
    assert found == pytest.approx({"E": 0.25, "load": 0.5, "'=sum": 1.25, "pair[0]": 0.5, "pair[1]": 0.25})


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        ("E,load\n0.5,0.5\n0.5,7\n", "out.csv", "Point 2 has load = 7"),
        ("E,lode\n0.5,0.5\n", "out.csv", "named 'load'"),
        ("0.5,0.5,0.5\n", "out.csv", "no header"),
        ("E,load\n0.5,0.5\n", "points.csv", "overwrite"),
    ],
)
def test_predict_refuses_before_it_writes(study, text, out, message):
    (study / "points.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        predict.command(study, study / "points.csv", out=study / out)
    assert not (study / "out.csv").exists() and (study / "points.csv").read_text() == text

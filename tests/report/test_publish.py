import base64
import json
import os
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import launch
import meshio
import numpy as np
import pytest
from analysis.examples import ANGLES, NORMAL, LogNormal, ishigami, ishigami_surrogate, log_normal
from numpy.testing import assert_allclose
from scipy import stats

import uqplug
from uqplug import CVTHDMR
from uqplug.cli.commands.analyze import parse_thresholds
from uqplug.plan import Failure
from uqplug.report import publish, write_anova_report

MARKUP = '<script>document.title="x"</script>&amp; $\\frac$'
PATH = "../_温度 \x1b[2J"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links, self.captions = [], "", [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]
        self.captions += [value for key, value in attributes if key == "alt"]

    def handle_data(self, data):
        self.text += data


def read(path):
    return Page(path.read_text(encoding="utf-8"))


def summary(folder):
    return json.loads((folder / "summary.json").read_text(), parse_constant=pytest.fail)


class Awkward(LogNormal):
    """Names that a page, a plot, a path or a terminal could misread, and outputs of every kind."""

    @property
    def inputs(self):
        return {MARKUP: [NORMAL, NORMAL], "_load": NORMAL}

    def __call__(self, x):
        return {
            PATH: super().__call__(x)["u"],
            MARKUP: x[0] + x[2],
            "series": np.arange(3) * x[1],
            "fixed": 2.0,
        }

    def spaces(self):
        return {PATH: self.space}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward") / "study"
    surrogate = uqplug.fit(Awkward(cells=4), method=CVTHDMR(order=3, nodes=5), rng=0)
    surrogate = replace(surrogate, failures=(Failure(np.ones(3), MARKUP),), failed_share=0.004)
    surrogate.save(folder / "surrogate.h5")
    done = launch.run("uqplug", "analyze", folder, "--samples", "2000", "--threshold", "1.5", ranks=2)
    return folder, done


def test_a_study_gets_its_table_summary_fields_and_report(tmp_path, capsys):
    model, surrogate = log_normal()
    publish(surrogate, tmp_path, samples=20_000, thresholds={"u": [1.5], "last": [100]}, rng=0)
    printed = capsys.readouterr().out
    assert "can be trusted" in printed and "A note from the model." in printed
    assert "last > 100" in printed and "too small for 20,000 samples" in printed
    assert len(printed.splitlines()) < 25

    found = summary(tmp_path)
    last = found["outputs"]["last"]
    assert (found["version"], found["n_solves"], found["verdict"]["grade"]) == (
        1,
        surrogate.n_solves,
        "trusted",
    )
    assert_allclose([last["mean"], last["std"]], [model.mean[-1], model.std[-1]], rtol=2e-2)
    assert last["exceedance"][0]["probability"] > 0 and last["exceedance"][0]["too_small_for"]
    first = np.expm1(model.slopes[2, -1] ** 2) / np.expm1(model.sigma[-1] ** 2)
    assert_allclose(
        [last[key]["first_order"]["load"] for key in ("sobol", "sobol_grouped")], first, atol=5e-3
    )

    grid = meshio.read(tmp_path / found["outputs"]["u"]["files"][0])
    assert_allclose(grid.points, model.space.parts[0].points)
    assert_allclose(grid.cells_dict["triangle"], model.space.parts[0].cells)
    for name, true in {"mean": model.mean, "std": model.std, "quantile 95%": model.quantile(0.95)}.items():
        assert_allclose(grid.point_data[name], true, rtol=3e-2)
    assert_allclose(grid.point_data["Sobol first order load"][-1], first, atol=5e-3)
    assert {"Sobol total k", "Shapley k[1]", "probability above 1.5"} < set(grid.point_data)

    page = read(tmp_path / "report.html")
    order = [
        "can be trusted",
        "All are independent",
        "Convergence",
        "predicted against solved",
        "Distribution of",
        "Sobol indices",
        "Main effects",
        "Deviation",
        "solves succeeded",
    ]
    places = [page.text.index(words) for words in order]
    assert places == sorted(places)
    assert all(link.startswith(("data:", "#")) for link in page.links)


def test_analyze_runs_on_two_ranks_and_keeps_names_as_text(awkward):
    folder, done = awkward
    assert done.stdout.count("Wrote") == 1 and "\x1b" not in done.stdout and not done.stderr
    assert "about 0.4%" in done.stdout and "fixed has no variance" in done.stdout
    found = summary(folder)
    assert list(found["outputs"]) == [PATH, MARKUP, "series", "fixed"]
    assert found["outputs"][MARKUP]["samples"] == 2000 and found["verdict"]["grade"] == "approximate"
    assert_allclose(found["outputs"]["series"]["std"], [0, 1, 2], atol=0.02)
    assert found["outputs"]["fixed"]["constant"] and found["failures"][0]["cause"] == MARKUP
    assert os.listdir(folder.parent) == ["study"]
    assert f"Sobol total {MARKUP}" in meshio.read(folder / found["outputs"][PATH]["files"][0]).point_data
    page = read(folder / "report.html")
    assert "script" not in page.tags and MARKUP in page.text and "1 of" in page.text
    images = [base64.b64decode(link.partition(",")[2]) for link in page.links if link.startswith("data:")]
    labels = {text for image in images for text in ElementTree.fromstring(image).itertext()}
    assert {"_load", MARKUP[:31] + "…"} < labels


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_opens_in_a_browser(awkward, tmp_path):
    report = awkward[0] / "report.html"
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={tmp_path}/profile",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    # The report allows no script, so a frame around it says what the browser made of it.
    (tmp_path / "frame.html").write_text(
        f'<iframe src="{report.as_uri()}" width=1200 onload="const d = this.contentDocument;'
        "document.body.textContent = JSON.stringify({title: d.title,"
        "images: [...d.images].map(i => i.naturalWidth),"
        'first: d.querySelector(`section`).id, overflow: d.documentElement.scrollWidth - 1200})"></iframe>'
    )
    dom = launch.run(
        "chromium", *flags, "--allow-file-access-from-files", "--dump-dom", (tmp_path / "frame.html").as_uri()
    ).stdout
    seen = json.loads(re.search(r"\{.*\}", dom)[0])
    assert (seen["title"], seen["first"]) == ("study · uqplug", "verdict")
    assert len(seen["images"]) == len(read(report).captions) > 10 and min(seen["images"]) > 0
    assert seen["overflow"] <= 0


@pytest.mark.parametrize(
    ("make", "grade"),
    [
        (lambda: uqplug.fit(ishigami, ANGLES, method=CVTHDMR(order=1), rng=0), "untrusted"),
        (lambda: uqplug.fit(ishigami, ANGLES, method=CVTHDMR(order=1, validation=0), rng=0), "unchecked"),
        (
            lambda: replace(ishigami_surrogate(), failures=(Failure(np.ones(3), "no"),), failed_share=0.5),
            "untrusted",
        ),
        (lambda: uqplug.fit(lambda x: 1.0, [NORMAL], method=CVTHDMR(), rng=0), "approximate"),
    ],
    ids=["poor", "unchecked", "half failed", "constant"],
)
def test_a_doubtful_study_is_not_called_trusted(make, grade, tmp_path, capsys):
    publish(make(), tmp_path, samples=500, rng=0)
    verdict = summary(tmp_path)["verdict"]
    assert verdict["grade"] == grade
    assert verdict["headline"] in capsys.readouterr().out
    assert verdict["headline"] in read(tmp_path / "report.html").text


def test_thresholds_as_typed():
    assert parse_thresholds(["3", "u = -1e-3", "a=b=2", "u=4"]) == {None: [3], "u": [-1e-3, 4], "a=b": [2]}
    with pytest.raises(uqplug.InputError, match="u=3,5 has no number"):
        parse_thresholds(["u=3,5"])


def test_analyze_names_a_missing_study(tmp_path):
    done = launch.run("uqplug", "analyze", tmp_path, check=False)
    assert done.returncode and "surrogate.h5" in done.stderr and "Traceback" not in done.stderr


def test_an_anova_gets_a_report(tmp_path):
    x = stats.uniform(-np.pi, 2 * np.pi).rvs((300, 3), random_state=0)
    write_anova_report(
        uqplug.anova(dict(zip([MARKUP, "b", "c"], x.T, strict=True)), ishigami(x.T)), tmp_path / "a.html"
    )
    page = read(tmp_path / "a.html")
    assert "script" not in page.tags and "300 rows" in page.text
    assert {"Sobol indices", "Main effect of b", f"Interaction of {MARKUP} with c"} < set(page.captions)

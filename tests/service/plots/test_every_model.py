"""Every kind of plot on every kind of model: it shows the fit's own numbers, or is refused by name."""

from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from regressd import solver
from regressd.service.plots.canvas import render
from regressd.service.plots.catalogue import PLOTS, draw, suited
from regressd.service.plots.scene import Scene
from regressd.service.schemas.fit import PlotRequest
from regressd.service.schemas.options import PlotKind
from regressd.service.web.replies import SVG
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.data.frames import as_source
from tests.solver.partitions import Partitions

RANDOM, N = np.random.default_rng(1), 180
X, Z, G, SITE = RANDOM.uniform(1, 5, N), RANDOM.normal(size=N), np.arange(N) % 3, np.arange(N) // 15
ETA = 0.6 * (X - 3) + 0.5 * Z + 0.3 * G + RANDOM.normal(size=12)[SITE]
LATENT, LEVELS = ETA + RANDOM.logistic(size=N), np.array(["$a$", "<b>", "c&d"])
DATA = {
    "x": X,
    "z": Z,
    "gap": np.where(np.arange(N) % 9, Z, np.nan),
    "instrument": X + RANDOM.normal(size=N),
    "g": LEVELS[G].tolist(),
    "site": SITE,
    "step": np.arange(N),
    "w": RANDOM.uniform(0.5, 2, N),
    "f": RANDOM.integers(0, 4, N),
    "y": 10 + ETA + np.sin(2 * X) + RANDOM.normal(size=N) / 2,
    "yes": LATENT > 0,
    "count": RANDOM.poisson(np.exp(ETA / 2)),
    "wins": (WINS := RANDOM.binomial(5, stats.logistic.cdf(ETA))),
    "losses": 5 - WINS,
    "grade": np.digitize(LATENT, [-0.5, 1]),
    "mode": LEVELS[np.digitize(LATENT, [-0.5, 1])].tolist(),
    "t": RANDOM.exponential(np.exp(-ETA / 2)),
    "event": RANDOM.random(N) < 0.8,
}
RESIDUALS, QUESTIONS = {"fit", "residuals", "histogram", "qq", "correlation"}, {"coefficients", "margins", "means"}
MEAN, CHANCES = RESIDUALS | QUESTIONS, {"probabilities", "calibration"}
PLAIN, CLASSES = MEAN | {"surface"}, {"fit", "correlation"} | QUESTIONS | CHANCES
GROUPED = RESIDUALS - {"correlation"} | {"coefficients", "margins"}
ABSORBED = MEAN - {"means"} | {"effects"}
COX = {"fit", "survival", "residuals", "coefficients", "correlation"}
# Each model, with the plots that it has. The first few run always, and the rest with the slow tests.
MODELS = [
    ("y ~ x + gap + g", {"weights": "w", "frequency": "f", "subset": "x < 4.8"}, PLAIN),
    ("mode ~ x + gap", {"loss": "multinomial", "frequency": "f"}, CLASSES),
    ("Surv(t, event) ~ x + gap + strata(g)", {}, COX),
    ("y ~ s(x) + z + (1 | site)", {}, MEAN | {"smooths", "effects"}),
    ("log(y) ~ x", {"weights": "1/w"}, PLAIN),
    ("y ~ x", {"by": "g", "subset": "z < 1"}, GROUPED),
    ("y ~ x + lag(x)", {"time": "step"}, PLAIN),
    ("y ~ x + z", {"loss": "huber"}, PLAIN),
    ("y ~ x + z + g", {"penalty": "lasso"}, PLAIN | {"path"}),
    ("y ~ a + b*exp(x/k)", {"parameters": ["a", "b", "k"], "start": {"k": 2}}, PLAIN),
    ("count ~ x + g", {"loss": "negative_binomial", "cluster": "site"}, MEAN),
    ("yes ~ x + gap", {"loss": "logistic", "frequency": "f"}, PLAIN | CHANCES),
    ("yes ~ x", {"loss": "probit", "by": "g"}, GROUPED | CHANCES),
    ("yes ~ x + g", {"loss": "logistic", "penalty": "firth"}, MEAN | CHANCES),
    ("cbind(wins, losses) ~ x", {"loss": "binomial"}, PLAIN | CHANCES),
    ("mode ~ x + z", {"loss": "multinomial", "penalty": {"kind": "lasso", "lambda": [9, 3, 1]}}, CLASSES | {"path"}),
    ("grade ~ x + g", {"loss": "ordinal", "weights": "w", "subset": "z < 1"}, CLASSES),
    ("grade ~ x", {"loss": "ordinal", "by": "g"}, CLASSES - {"correlation", "means"}),
    ("Surv(t, event) ~ x + g", {"penalty": {"kind": "ridge", "lambda": [9, 1]}, "weights": "w"}, COX | {"path"}),
    ("Surv(t, event) ~ x", {"by": "g"}, COX - {"correlation"}),
    ("y ~ x + (1 + x | site)", {"frequency": "f"}, MEAN | {"effects"}),
    ("y ~ x + (1 | g)", {}, MEAN | {"effects"}),
    ("yes ~ x + (1 | site)", {"loss": "logistic"}, MEAN | CHANCES | {"effects"}),
    ("count ~ g + s(x):g + gap", {"loss": "poisson"}, MEAN | {"smooths"}),
    ("y ~ x + gap | site + g", {"weights": "w", "cluster": "site"}, ABSORBED),
    ("y ~ x | g", {}, ABSORBED),
    ("yes ~ x | site", {"loss": "logistic"}, ABSORBED - {"margins"} | CHANCES),
    ("y ~ z | x ~ instrument", {"frequency": "f"}, MEAN),
    ("y ~ 1 | site | x ~ instrument", {}, ABSORBED),
]


def drawn(figure, name):
    return figure.findobj(lambda artist: artist.get_gid() == name)


def bars(figure):
    """The estimates and the ends of their intervals, along the horizontal axis."""
    ends = [segment[:, 0] if len(segment) else [np.nan] * 2 for segment in drawn(figure, "intervals")[0].get_segments()]
    return np.column_stack([drawn(figure, "estimates")[0].get_xdata(), ends])


def three(rows, names=("estimate", "lower", "upper")):
    return np.array([[row[name] for name in names] for row in rows])


class Checks:
    """A method for each plot, which compares it with replies of the fit."""

    def __init__(self, formula, fields):
        self.formula, self.fields = formula, fields
        self.result = self.fitted(predict=True)
        self.reply, self.counts = self.result.to_dict(), DATA["f"] if "frequency" in fields else np.ones(N, int)
        kept = {"x < 4.8": X < 4.8, "z < 1": Z < 1, None: True}[fields.get("subset")]
        self.rows = np.isfinite(self.reply["predictions"]) & (self.counts > 0) & kept

    def fitted(self, **more):
        return solver.fit(DATA, self.formula, **self.fields, **more)

    @property
    def leftovers(self):
        return self.fitted(include="residuals").to_dict()["residuals"][self.rows]

    def like_each_group_alone(self, figure, kind):
        if kind == "calibration" and "probabilities" not in self.reply:
            return self.calibration(figure)
        for k, level in enumerate(LEVELS):
            subset = " & ".join(filter(None, [self.fields.get("subset"), f'g == "{level}"']))
            request = {"data": (table := as_source(DATA)), "formula": self.formula, **self.fields, "plot": kind}
            alone = draw(PlotRequest.of(request | {"by": [], "subset": subset}), table)
            if kind in QUESTIONS:
                assert_allclose(bars(figure)[k :: len(LEVELS)], bars(alone), atol=1e-7)
                continue
            for name in ("fit", "estimates", "survival"):
                for line, expected in zip(drawn(figure.axes[k], name), drawn(alone, name), strict=True):
                    assert_allclose(line.get_xydata(), expected.get_xydata(), atol=1e-7)
        return None

    def fit(self, figure):
        assert sum(len(points.get_offsets()) for points in drawn(figure, "points")) == self.rows.sum()
        if figure.axes[0].get_xlabel() == "x" and figure.axes[0].name != "3d":
            for line, level in zip(drawn(figure, "fit"), LEVELS, strict=False):
                rows = {"x": line.get_xdata(), "g": [level] * len(line.get_xdata())}
                assert_allclose(line.get_ydata(), self.result.model.predict(rows).predictions)
        elif figure.axes[0].name != "3d":
            assert_allclose(drawn(figure, "points")[0].get_offsets()[:, 0], self.reply["predictions"][self.rows])

    def residuals(self, figure):
        expected = self.reply["predictions"][self.rows], self.leftovers
        assert_allclose(drawn(figure, "points")[0].get_offsets().T, expected)

    def histogram(self, figure):
        assert sum(bar.get_height() for bar in figure.axes[0].patches) == self.counts[self.rows].sum()

    def qq(self, figure):
        expected = np.sort(np.repeat(self.leftovers, self.counts[self.rows]))
        assert_allclose(drawn(figure, "points")[0].get_offsets()[:, 1], expected)

    def coefficients(self, figure):
        rows, shown = self.reply["coefficients"], bars(figure)
        rows = rows if len(rows) == len(shown) else [row for row in rows if row["term"] != "(Intercept)"]
        shown = np.log(shown) if figure.axes[0].get_xscale() == "log" else shown
        if "units" in figure.axes[0].get_xlabel() or len(figure.axes[0].get_xticks()) == 1:
            shown = shown * np.nan_to_num(np.abs(three(rows)[:, :1] / np.where(shown[:, :1], shown[:, :1], np.nan)))
        assert_allclose(shown, three(rows))

    def margins(self, figure):
        expected, shown = three(self.fitted(margins=True).to_dict()["margins"]), bars(figure)
        own_scales = len(figure.axes[0].get_xticks()) == 1
        assert_allclose(shown, expected / (np.nanmax(np.abs(expected), axis=1, keepdims=True) if own_scales else 1))

    def means(self, figure):
        lines = drawn(figure, "fit")
        expected = three(self.fitted(means="x", at=lines[0].get_xdata()[[0, -1]].tolist()).to_dict()["means"])
        assert_allclose(np.array([line.get_ydata()[[0, -1]] for line in lines]).T.ravel(), expected[:, 0])

    def typical(self, count):
        repeated = {name: np.repeat(np.array(DATA[name])[self.rows], self.counts[self.rows]) for name in DATA}
        row = {name: np.quantile(repeated[name], 0.5, method="inverted_cdf") for name in ("x", "z", "gap")}
        for name in ("g", "site"):
            levels, sizes = np.unique(repeated[name], return_counts=True)
            row[name] = levels[sizes.argmax()].item()
        return {name: [value] * count for name, value in row.items()}

    def probabilities(self, figure):
        lines = drawn(figure, "fit")
        found = self.result.predict(self.typical(len(grid := lines[0].get_xdata())) | {"x": grid})
        expected = list(found.more.get("probabilities", {"": found.predictions}).values())
        assert_allclose([line.get_ydata() for line in lines], expected)

    def calibration(self, figure):
        chances = self.reply.get("probabilities", {"": self.reply["predictions"]}).values()
        for line, own in zip(drawn(figure, "estimates"), chances, strict=True):
            assert own[self.rows].min() <= line.get_xdata()[0] < line.get_xdata()[-1] <= own[self.rows].max()

    def survival(self, figure):
        lines = drawn(figure, "survival")
        assert len(lines) == 3
        for line, level in zip(lines, LEVELS, strict=True):
            row = self.typical(1) | {"g": [level]}
            if "strata" in self.formula:
                row |= {name: [DATA[name][self.rows].mean()] for name in ("x", "gap")}
            assert_allclose(
                line.get_ydata(), self.result.predict(row, times=line.get_xdata().tolist()).more["survival"][0]
            )

    def smooths(self, figure):
        """A partial residual is the curve's height plus the working residual."""
        mean, curves = self.reply["predictions"][self.rows], drawn(figure, "fit")
        working = dict(zip(X[self.rows], self.leftovers / (mean if "loss" in self.fields else 1), strict=True))
        assert len(curves) == len(self.reply["smooths"])
        for curve, points in zip(curves, drawn(figure, "points"), strict=True):
            x, partial = points.get_offsets().T
            assert len(x) > 0.7 * self.rows.sum() / len(curves)
            assert_allclose(partial - np.interp(x, *curve.get_data()), [working[each] for each in x], atol=1e-3)

    def effects(self, figure):
        rows = self.fitted(include="effects").to_dict()["effects"]
        if "group" in rows[0]:
            estimates, errors = three(
                [row for row in rows if row["term"] == "(Intercept)"], ("estimate", "std_error")
            ).T
            expected = estimates[:, None] + np.outer(errors, stats.norm.ppf([0.5, 0.025, 0.975]))
        else:
            first = three([row for row in rows if row["term"].startswith(rows[0]["term"].split("[")[0])])
            expected = first - first[:, 0].mean()
        assert_allclose(bars(figure), expected[np.argsort(-expected[:, 0], kind="stable")])

    def path(self, figure):
        assert_allclose(drawn(figure, "cv_error")[0].get_ydata(), self.reply["penalty"]["path"]["cv_error"])

    def correlation(self, figure):
        names = [text.get_text() for text in figure.axes[0].get_yticklabels()]
        if "weights" not in self.fields and not {"gap", "lag(x)"} & {*names}:
            expected = np.corrcoef([np.repeat(DATA[name], self.counts) for name in names])
            assert_allclose(drawn(figure, "correlation")[0].get_array(), expected)

    def surface(self, figure):
        for value in drawn(figure, "optimum")[0].get_xydata()[0]:
            assert np.isclose(value, list(self.result.estimates.values())).any()


@pytest.mark.parametrize(
    ("formula", "fields", "kinds"),
    [pytest.param(*model, id=model[0], marks=[pytest.mark.slow] * (k > 3)) for k, model in enumerate(MODELS)],
)
def test_each_plot_shows_the_fit_or_is_refused_by_name(formula, fields, kinds):
    table, checks = as_source(DATA), Checks(formula, fields)
    request, refused = {"data": table, "formula": formula, **fields}, {}
    for kind in get_args(PlotKind):
        try:
            figure = draw(PlotRequest.of(request | {"plot": kind} | ({"means": "x"} if kind == "means" else {})), table)
        except InvalidRequest as error:
            refused[kind] = error.detail
            assert error.facts["field"] in {"plot", "by", "penalty", "formula", "margins", "means", *fields}
        else:
            own = "survival" if "Surv" in formula else "fit" if "residuals" in kinds else "probabilities"
            if "by" in fields and (own if kind == "fit" else kind) not in RESIDUALS:
                checks.like_each_group_alone(figure, kind)
            else:
                getattr(checks, own if kind == "fit" else kind)(figure)
    assert {*PLOTS} - {*refused} == kinds, refused
    assert {*suited(Scene(PlotRequest.of(request), table))} <= kinds


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "fields", "kinds"), MODELS, ids=[model[0] for model in MODELS])
def test_a_reports_plots_draw_from_partitions_and_keep_labels_as_text(formula, fields, kinds):
    # Lags need all the rows at once.
    source = as_source(DATA) if "time" in fields else Partitions(DATA, 3)
    scene = Scene(PlotRequest.of({"data": as_source(DATA), "formula": formula, **fields}), source)
    for kind in suited(scene):
        text = "".join(ElementTree.fromstring(render(PLOTS[kind](scene), SVG)).itertext())
        if kind in ("survival", "probabilities") and "grade" not in formula:
            assert all(level in text for level in LEVELS)

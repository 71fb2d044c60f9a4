from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from regressd import solver
from regressd.service.plots.canvas import render
from regressd.service.plots.catalogue import PLOTS, draw
from regressd.service.plots.scene import Scene
from regressd.service.plots.surface import draw_function
from regressd.service.schemas.fit import PlotRequest
from regressd.service.web.replies import PNG, SVG
from regressd.solver.data.frames import as_source

RANDOM = np.random.default_rng(0)
X, Z, W = RANDOM.uniform(0, 10, (3, 60))
Y = 1 + 2 * X - Z + RANDOM.normal(size=60)
DATA = {"x": X, "z": Z, "w": W, "g": ["a", "b", "c"] * 20, "y": Y}
LINE = sm.OLS(Y, sm.add_constant(X)).fit()


def figure(formula="y ~ x", data=DATA, **fields):
    table = as_source(data)
    return draw(PlotRequest.of({"data": table, "formula": formula, **fields}), table)


def drawn(figure, name):
    return figure.findobj(lambda artist: artist.get_gid() == name)


def test_the_fit_shows_the_points_the_line_its_band_and_the_residuals():
    picture = figure(residual_lines=True, level=0.9)
    assert_allclose(drawn(picture, "points")[0].get_offsets(), np.column_stack([X, Y]))
    grid, curve = drawn(picture, "fit")[0].get_data()
    expected = LINE.get_prediction(sm.add_constant(grid))
    assert_allclose(curve, expected.predicted_mean)
    band = drawn(picture, "band")[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == grid[7], 1]), expected.conf_int(alpha=0.1)[7])
    ends = np.array(drawn(picture, "residuals")[0].get_segments())[:, :, 1]
    assert_allclose(ends, np.column_stack([LINE.fittedvalues, Y]))


def test_each_group_gets_its_own_line():
    for k, line in enumerate(drawn(figure(by="g"), "fit")):
        assert_allclose(line.get_ydata(), np.polyval(np.polyfit(X[k::3], Y[k::3], 1), line.get_xdata()))
    assert k == 2


def test_a_category_shows_its_means():
    assert_allclose(drawn(figure("y ~ g"), "fit")[0].get_xdata(), Y.reshape(20, 3).mean(axis=0))


def test_two_predictors_are_drawn_in_space_and_more_against_the_predictions():
    assert figure("y ~ x + z").axes[0].name == "3d"
    expected = sm.OLS(Y, sm.add_constant(np.column_stack([X, Z, W]))).fit().fittedvalues
    assert_allclose(drawn(figure("y ~ x + z + w"), "points")[0].get_offsets(), np.column_stack([expected, Y]))


def test_the_residual_plots_hold_the_residuals():
    assert_allclose(drawn(figure(plot="residuals"), "points")[0].get_offsets().T, [LINE.fittedvalues, LINE.resid])
    normal = [NormalDist().inv_cdf((k + 0.5) / 60) for k in range(60)]
    assert_allclose(drawn(figure(plot="qq"), "points")[0].get_offsets().T, [normal, np.sort(LINE.resid)])
    heights = [bar.get_height() for bar in figure(plot="histogram").axes[0].patches]
    assert heights == np.histogram(LINE.resid, len(heights))[0].tolist()


def test_coefficients_come_with_their_intervals():
    picture = figure(plot="coefficients")
    assert_allclose(drawn(picture, "estimates")[0].get_xdata(), LINE.params)
    assert_allclose(np.array(drawn(picture, "intervals")[0].get_segments())[:, :, 0], LINE.conf_int())


def test_the_path_holds_the_coefficients_and_held_out_errors():
    picture = figure("y ~ x + z", plot="path", penalty="lasso")
    reply = solver.fit(DATA, "y ~ x + z", penalty="lasso", include="path").to_dict()
    lines = [line.get_ydata() for line in drawn(picture, "coefficient")]
    assert_allclose(lines, (np.array(reply["path"]["coefficients"])[:, 1:] * [X.std(), Z.std()]).T)
    assert_allclose(drawn(picture, "cv_error")[0].get_ydata(), reply["penalty"]["path"]["cv_error"])
    assert drawn(picture, "chosen")[0].get_xdata()[0] == reply["penalty"]["lambda"]


def test_the_correlation_is_of_the_formulas_columns():
    assert_allclose(
        drawn(figure("y ~ x + z", plot="correlation"), "correlation")[0].get_array(), np.corrcoef([Y, X, Z])
    )


def test_surfaces_hold_the_cost_and_mark_its_optimum():
    slopes, costs = drawn(figure(plot="surface", vary={"x": None}), "cost")[0].get_data()
    assert_allclose(costs, [np.mean((Y - LINE.params[0] - slope * X) ** 2) for slope in slopes])
    assert_allclose(drawn(figure(plot="surface"), "optimum")[0].get_xydata()[0], LINE.params)
    x, values = drawn(draw_function("(x - 2)^2", {"x": [0, 5]}, {"argmin": {"x": 2}, "minimum": 0}), "cost")[
        0
    ].get_data()
    assert_allclose([x[0], x[-1], *values], [0, 5, *(x - 2) ** 2])


def test_many_rows_become_a_density_that_counts_them_all():
    x = RANDOM.normal(size=50_000)
    assert drawn(figure(data={"x": x, "y": x**2}), "density")[0].get_array().sum() == 50_000


def test_names_stay_text():
    name = r"$\frac{<script>&$"
    svg = render(figure(f"y ~ `{name}`", {name: X, "y": Y}), SVG)
    assert name in [element.text for element in ElementTree.fromstring(svg).iter()]


def test_concurrent_pictures_are_the_same_as_lone_ones():
    def picture(name):
        return render(figure(f"y ~ {name}"), PNG)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(picture, "xzw")) == list(map(picture, "xzw"))


@pytest.mark.parametrize("plot", ["fit", "residuals", "histogram", "qq", "coefficients", "margins", "path", "surface"])
def test_a_plot_survives_an_exact_fit_with_a_redundant_term(client, plot):
    data = {"x": [1, 2, 3, 4, 5, None], "c": [7] * 6, "y": [2, 4, 6, 8, 10, 1]}
    reply = client.post("/v1/plot", json={"data": data, "plot": plot, "penalty": "lasso" if plot == "path" else None})
    assert reply.content.startswith(b"\x89PNG")


def test_minimize_draws_when_asked(client):
    reply = client.post("/v1/minimize", json={"expression": "(a - 1)^2 + b^2"}, headers={"Accept": SVG})
    assert "Minimum 0 at a = 1, b = 0" in reply.text
    assert (
        client.post("/v1/minimize", json={"expression": "a^2 + b^2 + c^2"}, headers={"Accept": PNG}).status_code == 422
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"plot": "path"}, "needs a penalty"),
        ({"view": "3d"}, "'surface'"),
        ({"plot": "correlation", "by": "g"}, "'by'"),
        ({"save_as": "m"}, "stores nothing"),
        ({"log_y": True}, f"y goes down to {Y.min():g}"),
        ({"log_y": True, "formula": "abs(y) * (x > 1) ~ x"}, "goes down to 0"),
        ({"log_x": True, "plot": "qq"}, "not for the plot 'qq'"),
        ({"log_x": True, "plot": "coefficients"}, "log or logit link"),
        ({"log_x": True, "formula": "y ~ x + z"}, "no meaning"),
        ({"log_y": True, "formula": "x ~ g"}, "no meaning"),
        ({"along": "x"}, "'probabilities'"),
        ({"along": "z", "formula": "g ~ x", "loss": "multinomial"}, "along names 'z'"),
        ({"plot": "means"}, "Set 'means'"),
    ],
)
def test_what_cannot_be_drawn_is_refused(fields, words):
    with pytest.raises(solver.RegressdError, match=words):
        figure(**fields)


@pytest.mark.parametrize(
    ("formula", "data", "fields"),
    [
        ("y ~ d", {"d": np.array(["0001-01-01", "2020-01-01", "9999-12-31"], "M8[D]"), "y": [1, 3, 2]}, {}),
        ("y ~ 0 + x", {"x": [-1, 1, -1, 1], "y": [1e18] * 4}, {"plot": "histogram"}),
        ("y ~ x", DATA, {"plot": "path", "penalty": {"kind": "ridge", "lambda": [0, 0]}}),
    ],
)
def test_extreme_and_empty_ranges_are_drawn(formula, data, fields):
    assert render(figure(formula, data, **fields), PNG).startswith(b"\x89PNG")


@pytest.mark.parametrize("formula", ["y ~ i + x:C(i)", "y ~ one + x"])
def test_a_number_that_only_has_levels_gets_a_line_for_each(formula):
    data = DATA | {"i": [1, 2, 3] * 20, "one": [1] * 60}
    lines = drawn(figure(formula, data), "fit")
    assert len(lines) == (3 if "C(" in formula else 1)
    assert all(np.isfinite(line.get_ydata()).all() for line in lines)


def test_groups_name_their_key_and_the_class_that_they_predict():
    data = DATA | {"sold": np.where(W > 5, "yes", "no").tolist()}
    (axes,) = figure("sold ~ x", data, by="g", loss={"kind": "logistic", "positive": "no"}).axes
    assert (axes.get_title("left"), axes.get_ylabel()) == ("sold ~ x, by g", "P(sold = no)")


@pytest.mark.slow
def test_a_name_that_the_font_lacks_stays_out_of_the_log(start_server):
    server = start_server(job_processes=0)
    assert server.call("/v1/plot", '{"data": {"价格": [1, 2, 3], "y": [1, 3, 2]}}'.encode())[0] == 200
    assert str(ord("价")) not in server.log.read_text()


@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("y ~ x + LONG", {}),
        ("y ~ LONG", {}),
        ("y ~ LONG", {"plot": "coefficients"}),
        ("y ~ LONG", {"plot": "means", "means": "LONG"}),
        ("y ~ LONG", {"plot": "path", "penalty": "ridge"}),
        ("LONG ~ x", {"loss": "multinomial"}),
        ("Surv(x) ~ strata(LONG) + z", {}),
    ],
)
def test_long_names_give_labels_that_differ(formula, fields):
    name = "household_income_bracket_at_enrolment"
    data = DATA | {name: [f"in the national distribution's {k} third, as last surveyed" for k in "ABC"] * 20}
    picture = figure(formula.replace("LONG", name), data, **fields | ({"means": name} if "means" in fields else {}))
    texts = [text.get_text() for legend in picture.legends for text in legend.get_texts()]
    texts += [text.get_text() for text in picture.axes[0].get_yticklabels()]
    assert all(any(f" {k} " in text for text in texts) for k in "BC")


def test_a_lassos_coefficients_are_in_standard_units():
    data, fields = DATA | {"z": Z * 1e4}, {"penalty": {"kind": "lasso", "lambda": 1}, "weights": "w"}
    picture, estimates = (
        figure("y ~ x + z", data, plot="coefficients", **fields),
        solver.fit(data, "y ~ x + z", **fields),
    )
    spreads = np.sqrt(np.cov([X, Z * 1e4], aweights=W, ddof=0).diagonal())
    assert_allclose(drawn(picture, "estimates")[0].get_xdata(), list(estimates.estimates.values())[1:] * spreads)
    assert picture.axes[0].get_xlabel().startswith("Standard units")


def test_a_large_category_is_standardised_without_its_indicators():
    levels = np.arange(6000) % 600
    data = {"g": levels, "y": levels % 7 + np.random.default_rng(0).normal(size=6000)}
    fields = {"penalty": {"kind": "ridge", "lambda": 1}}
    result = solver.fit(data, "y ~ C(g)", **fields)
    assert result.model.kind == "sparse"
    sizes = np.abs(list(result.estimates.values())[1:]) * np.sqrt(599) / 600
    shown = drawn(figure("y ~ C(g)", data, plot="coefficients", **fields), "estimates")[0].get_xdata()
    assert_allclose(np.sort(np.abs(shown)), np.sort(sizes)[-40:])


def test_coefficients_under_a_link_are_ratios_unless_asked_otherwise():
    data, fields = DATA | {"y": (W + Z > 10) * 1}, {"loss": "logistic", "plot": "coefficients"}
    expected = sm.Logit(data["y"], sm.add_constant(Z)).fit(disp=0)
    picture = figure("y ~ z", data, **fields)
    assert (picture.axes[0].get_xscale(), picture.axes[0].get_xlabel()) == ("log", "Odds ratio")
    assert_allclose(drawn(picture, "intervals")[0].get_segments()[0][:, 0], np.exp(expected.conf_int()[1]))
    assert_allclose(drawn(figure("y ~ z", data, log_x=False, **fields), "estimates")[0].get_xdata(), expected.params)


def test_the_means_of_a_category_come_with_their_intervals():
    expected = sm.OLS(Y, np.tile(np.eye(3), (20, 1))).fit().conf_int()
    segments = drawn(figure("y ~ g", plot="means", means="g"), "intervals")[0].get_segments()
    assert_allclose(np.array(segments)[:, :, 0], expected)


def test_calibration_counts_trials_and_gives_wilsons_intervals():
    wins, trials = np.array([2, 9, 31]), np.array([40, 50, 60])
    data = {"g": ["a", "b", "c"], "wins": wins, "losses": trials - wins}
    picture = figure("cbind(wins, losses) ~ g", data, loss="binomial", plot="calibration")
    assert_allclose(drawn(picture, "estimates")[0].get_data(), [wins / trials] * 2)
    ends = np.array(drawn(picture, "intervals")[0].get_segments())[:, :, 1]
    assert_allclose(ends.T, sm.stats.proportion_confint(wins, trials, method="wilson"))


def test_two_classes_have_the_same_bands_under_either_loss():
    data = DATA | {"y": np.where(W + Z > 10, "yes", "no").tolist()}
    bands = [
        drawn(figure("y ~ z + x", data, loss=loss, plot="probabilities"), "band")[-1].get_paths()[0].vertices
        for loss in ("logistic", "multinomial")
    ]
    assert_allclose(*bands, rtol=1e-6)


def test_log_axes_show_a_power_law_on_the_scale_of_the_data():
    y = X**2 * np.exp(Z / 10)
    picture = figure("log(y) ~ log(x)", {"x": X, "y": y}, log_x=True, log_y=True, untransform="median")
    assert (picture.axes[0].get_xscale(), picture.axes[0].get_yscale()) == ("log", "log")
    assert_allclose(drawn(picture, "points")[0].get_offsets().T, [X, y])
    grid, curve = np.log(drawn(picture, "fit")[0].get_data())
    assert_allclose(curve, np.polyval(np.polyfit(np.log(X), np.log(y), 1), grid))
    assert_allclose(np.diff(grid), np.ptp(grid) / (len(grid) - 1))


def test_a_weighted_prediction_band_is_for_the_median_weight():
    picture = figure(weights="1/w", interval="prediction")
    row = {"x": [X.min()], "w": [np.sort(W)[29]]}
    expected = solver.fit(DATA, "y ~ x", weights="1/w").predict(row, "prediction")
    band = drawn(picture, "band")[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == X.min(), 1]), [*expected.lower, *expected.upper])


def test_filled_gaps_lose_no_row_and_no_curve():
    data = DATA | {"x": np.where(W < 2, np.nan, X)}
    assert np.isfinite(drawn(figure("y ~ fill(x)", data), "points")[0].get_offsets()).sum() == 2 * 60
    lines = drawn(figure("g ~ fill(x) + z", data, loss="multinomial"), "fit")
    assert_allclose(np.sum([line.get_ydata() for line in lines], axis=0), 1)


def test_a_reports_prediction_interval_does_not_rename_the_coefficients_intervals():
    table = as_source(DATA)
    scene = Scene(PlotRequest.of({"data": table, "formula": "y ~ x", "interval": "prediction"}), table)
    assert b"95% confidence intervals" in render(PLOTS["coefficients"](scene), SVG)


def test_an_interval_with_an_open_end_runs_off_the_axes():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.2, 1.7, 3.3, 3.6, 5.2, 5.4]}
    fields = {"parameters": ["top", "k"], "start": {"top": 30, "k": 30}, "interval_method": "profile"}
    picture = figure("y ~ top * x / (k + x)", data, plot="coefficients", **fields)
    row = solver.fit(data, "y ~ top * x / (k + x)", **fields).coefficients[0]
    assert np.isnan(row.upper)
    assert_allclose(drawn(picture, "intervals")[0].get_segments()[0][:, 0], [row.lower, picture.axes[0].get_xlim()[1]])

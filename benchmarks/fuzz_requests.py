"""Random analyses that are near enough to valid to reach the estimators, on small and degenerate tables."""

import json
from random import Random
from typing import Any, get_args

from regressd.service.schemas.options import PlotKind

Fields = dict[str, Any]

CELLS = [0, 1, 2, -1, 0.5, 3.25, 1e-300, 1e300, -1e155, 1e9, -9999, None]
LABELS = ["a", "", "<b>$_^$", "it's `\"\\", "(other)", "(missing)", "é\n名", "a]", None]
TERMS = "x z g h b d x*g x:z g:h C(k) log(w) poly(x,2) spline(x,3) offset(z) fill(x) fill(g) fill(z,0) is_missing(z)"
TERMS += " pool(g,3) pool(h,99) year(d) C(month(d)) weekday(d) hour(d) I(g=='a') ifelse(x>0,z,1) `<i>$_^$'` 0 1"
CURVE = {"formula": "w ~ a*exp(r*x)", "parameters": ["a", "r"], "derived": {"half": "log(2)/r"}}
# In a formula, each {} stands for some terms.
MODELS: list[Fields] = [
    *({"formula": f"{y} ~ {{}}"} for y in ("y", "y", "y", "log(w)", "sqrt(k)")),
    *({"formula": f"y ~ {{}} | {rest}"} for rest in ("g", "g + h", "g:h", "w ~ t", "h | w ~ t + k")),
    *({"formula": f"y ~ {{}} + {rest}"} for rest in ("(1|h)", "(1+x|h)", "(x||g)", "(1|g/h)", "s(t)", "s(t,4):g")),
    *({"formula": f"Surv({y}) ~ {{}}{rest}"} for y in ("w, b", "t, t + w, k > 0") for rest in ("", " + strata(g)")),
    *({"formula": f"y ~ {{}} + {rest}", "time": "t"} for rest in ("lag(y)", "diff(x)")),
    {"formula": "diff(y) ~ lag(x, 2) + {}", "time": "d", "panel": "g"},
    *(
        {"formula": f"{y} ~ {{}}{rest}", "loss": loss}
        for y, losses in {
            "y": ["absolute", "huber", {"kind": "quantile", "tau": 0.9}, {"kind": "custom", "expression": "r^4"}],
            "b": ["logistic", "probit", *({"kind": "logistic", "link": link} for link in ("cloglog", "log"))],
            "k": ["poisson", "quasipoisson", "negative_binomial", "tweedie", {"kind": "poisson", "link": "identity"}],
            "w": ["gamma", {"kind": "gamma", "link": "inverse"}],
            "cbind(k, b)": ["binomial", "quasibinomial"],
        }.items()
        for loss in losses
        for rest in ("", *([" | h", " + (1|h)", " + s(t, 4)"] if loss in ("logistic", "poisson", "gamma") else []))
    ),
    *({"formula": f"{y} ~ {{}}", "loss": loss} for y in "gk" for loss in ("multinomial", "ordinal")),
    {"formula": "b ~ {}", "loss": "logistic", "penalty": "firth"},
    *({"formula": "y ~ x"}, CURVE, CURVE | {"by": "g", "shared": ["r"]}),
]
FIT: list[Fields] = [
    *({name: column} for name in ("weights", "frequency", "sigma") for column in "wk"),
    *({name: column} for name in ("by", "cluster", "validate", "means") for column in "gh"),
    *({"include": [part]} for part in ("anova", "effects", "diagnostics", "notable_rows", "residuals", "covariance")),
    *({"std_errors": kind} for kind in ("hc1", "hc2", "hc3")),
    *({"penalty": kind} for kind in ("ridge", "lasso", {"kind": "elastic_net", "lambda": 0.1})),
    *({"margins": True}, {"margins": ["x"]}, {"means": "x", "at": [0, 1e300]}, {"interval_method": "profile"}),
    *({"tests": ["x = 0", "x = 1, x = 2"]}, {"tests": "x^2 = 1"}, {"derived": {"q": "1/x"}}, {"bounds": {"x": [0, 1]}}),
    *({"subset": "x > 0"}, {"missing_codes": [0, "a"]}, {"cluster": ["g", "h"]}, {"reml": False}, {"validate": 2}),
    *({"time": "t", "std_errors": "hac"}, {"time": "d", "validate": 2}, {"std_errors": "bootstrap", "resamples": 5}),
]
PREDICT: list[Fields] = [
    *({"interval": "confidence"}, {"interval": "prediction"}, {"untransform": "mean"}, {"times": [0, 1, 1e300]}),
    *({"strict": False}, {"strict": False}, {"unknown_levels": "average"}, {"keep": ["g", "d"]}),
    *({"include": ["contributions"]}, {"include": ["drift"]}),
]
PLOT: list[Fields] = [{"log_x": True}, {"log_y": True}, {"along": "x"}, {"along": "g"}, {"interval": "confidence"}]
EXPORTS = [{"format": "onnx"}, {"format": "sql"}, {"format": "sql", "dialect": "sqlite", "unknown_levels": "average"}]


def some(random: Random, choices: list[Fields], most: int) -> Fields:
    picked = random.sample(choices, random.randint(0, most))
    return {name: value for fields in picked for name, value in fields.items()}


def model(random: Random) -> Fields:
    fields = random.choice(MODELS) | some(random, FIT, random.choice([1, 2, 3]))
    terms = dict.fromkeys(["x"] * (random.random() < 0.7) + random.sample(TERMS.split(), random.randint(1, 2)))
    return fields | {"formula": fields["formula"].format(" + ".join(terms))}


def plot(random: Random, fields: Fields) -> Fields:
    """Mostly of a kind that suits the model."""
    clues = {"survival": "Surv", "smooths": "s(t", "effects": "|", "path": "penalty", "probabilities": "nomial"}
    suited = [kind for kind, clue in clues.items() if clue in json.dumps(fields)]
    return {"plot": random.choice([*get_args(PlotKind), *suited * 8])} | some(random, PLOT, random.choice([0, 1]))


def table(random: Random) -> dict[str, list[Any]]:
    """An ordinary table in which some columns are spoilt."""
    rows = range(random.choice([0, 1, 2, 3, 5, 8, 12, 20, 20, 30, 30, 30, 40, 40]))
    columns: dict[str, list[Any]] = {
        **{name: [round(random.gauss(0, 1), 2) for _ in rows] for name in ("x", "y", "z", "<i>$_^$'")},
        **{name: random.choices(pool, k=len(rows)) for name, pool in {"g": "abc", "h": "pqrst"}.items()},
        **{name: random.choices(range(count), k=len(rows)) for name, count in {"b": 2, "k": 4}.items()},
        "w": [round(random.uniform(0.1, 5), 1) for _ in rows],
        "t": list(rows),
        "d": [f"{2020 + row // 12}-{row % 12 + 1:02}-01" for row in rows],
    }
    for name in random.choices("xxxyyzwwkbtgghd", k=random.choice([0, 1, 1, 2, 3])):
        cells, odd = columns[name], LABELS if name in "ghd" else CELLS
        scale, cell = random.choice([1e-300, 1e-155, 1e-20, 1e20, 1e155, 1e300]), random.choice(odd)
        columns[name] = random.choice(
            [
                [cell] * len(rows),
                random.choices(odd, k=len(rows)),
                [cell, *cells[1:]][: len(rows)],
                [None if random.random() < 0.3 else each for each in cells],
                [row * scale for row in rows],
                columns[random.choice("xybkg")],
            ]
        )
    return columns

"""The shape of a fit's reply. It describes the reply in the schema; replies do not pass through it."""

from pydantic import BaseModel, ConfigDict, Field

from ..web.specs import Failure, ListOf

Number = float | None
Label = str | bool | float | None


class Result(BaseModel):
    """Undefined numbers are null. Some methods add fields of their own."""

    model_config = ConfigDict(extra="allow")


class Notice(BaseModel):
    """A warning about a result that is nonetheless right."""

    code: str
    detail: str


class Coefficient(Result):
    term: str
    estimate: Number = Field(description="Null for a redundant term.")
    std_error: Number = None
    statistic: Number = None
    p_value: Number = None
    lower: Number = None
    upper: Number = None
    df: Number = Field(None, description="With random effects: Satterthwaite's degrees of freedom.")
    ratio: Number = Field(None, description="With a log or logit link: exp of the estimate.")
    ratio_lower: Number = None
    ratio_upper: Number = None
    outcome: Label = Field(None, alias="class", description="With several classes: the one that this is about.")


class JointTest(Result):
    term: str
    statistic: Number
    df: Number = None
    df_denominator: Number = Field(None, description="Null for a chi-square test.")
    p_value: Number
    sum_of_squares: Number = None
    edf: Number = Field(None, description="A smooth's effective degrees of freedom.")


class AbsorbedTerm(Result):
    term: str
    levels: int


class RandomEffect(Result):
    group: str
    term: str
    sd: Number


class Effect(Coefficient):
    group: str | None = Field(None, description="For a random effect: its grouping, and its `level` there.")
    level: Label = None


class Correlation(Result):
    group: str
    terms: ListOf[str]
    value: Number


class Metrics(Result):
    n: int | None = None
    n_dropped: int | None = None
    df_residual: Number = None
    rss: Number = None
    sigma: Number = None
    mse: Number = None
    rmse: Number = None
    mae: Number = None
    msle: Number = None
    r2: Number = Field(None, description="Always about the mean.")
    r2_uncentered: Number = None
    adjusted_r2: Number = None
    f_statistic: Number = None
    f_p_value: Number = None
    log_likelihood: Number = None
    aic: Number = None
    bic: Number = None
    deviance: Number = None
    log_loss: Number = None
    accuracy: Number = None
    auc: Number = None
    aicc: Number = None
    null_deviance: Number = None
    pseudo_r2: Number = None
    lr_statistic: Number = None
    lr_p_value: Number = None
    dispersion: Number = None
    chi2: Number = None
    reduced_chi2: Number = None
    chi2_p_value: Number = None
    r2_within: Number = None
    icc: Number = None
    n_events: Number = None
    concordance: Number = None
    folds: int | None = None
    loss: Number = Field(None, description="In `validation`: the mean held-out loss.")
    strengths: ListOf[Number] | None = Field(None, alias="lambda", description="In `validation`: each fold's.")


class SolverReport(Result):
    method: str
    iterations: int | None = None
    objective: Number = Field(None, description="The cost at the optimum.")
    optimality: Number = Field(None, description="A unit-free distance from the optimum.")
    optimum: str | None = Field(None, description="`best_found` after a search, which cannot prove an optimum global.")
    rank: int | None = None
    condition_number: Number = None
    singular_values: ListOf[Number] | None = None


class PenaltyPath(Result):
    """From the largest lambda down."""

    strengths: ListOf[Number] = Field(alias="lambda")
    cv_error: ListOf[Number] | None = None
    cv_std_error: ListOf[Number] | None = None
    nonzero: ListOf[int] | None = None


class PenaltyReport(Result):
    kind: str
    strength: Number = Field(None, alias="lambda")
    l1_ratio: Number = None
    standardize: bool | None = None
    effective_df: Number = None
    folds: int | None = None
    rule: str | None = None
    path: PenaltyPath | None = None


class CoefficientPath(Result):
    strengths: ListOf[Number] = Field(alias="lambda")
    terms: ListOf[str]
    coefficients: ListOf[ListOf[Number]] = Field(description="One list for each lambda.")


class LossReport(Result):
    """The loss with its parameters, those found by the fit included."""

    kind: str


class StdErrorsReport(Result):
    kind: str
    cluster: str | ListOf[str] | None = None
    lags: int | None = None
    clusters: int | None = None
    resamples: int | None = None
    failed: int | None = None


class Covariance(Result):
    terms: ListOf[str]
    values: ListOf[ListOf[Number]]


class NotableRow(Result):
    row: int = Field(description="Counted from 1.")
    observed: Number
    predicted: Number
    residual: Number
    studentized: Number = None
    leverage: Number = None
    cooks_distance: Number = None
    flips: ListOf[str] | None = Field(None, description="The terms whose sign changes without this row.")


class VarianceInflation(Result):
    term: str
    value: Number


class ChiSquaredTest(Result):
    statistic: Number
    df: Number
    p_value: Number


class Diagnostics(Result):
    largest_errors: ListOf[NotableRow] = []
    most_influential: ListOf[NotableRow] = []
    highest_leverage: ListOf[NotableRow] = []
    vif: ListOf[VarianceInflation] = []
    durbin_watson: Number = None
    breusch_pagan: ChiSquaredTest | None = None
    proportional_hazards: ListOf[JointTest] | None = Field(None, description="Cox regression's only check.")


class SavedModel(BaseModel):
    name: str
    version: int


class RowValues(Result):
    """What a fit's predictions and a stored model's have in common."""

    predictions: ListOf[Number] | None = Field(None, description="One for each row; null where an input is missing.")
    lower: ListOf[Number] | None = None
    upper: ListOf[Number] | None = None
    classes: ListOf[Label] | None = None
    probabilities: dict[str, ListOf[Number]] | None = Field(None, description="With several classes, by label.")
    survival: ListOf[ListOf[Number] | None] | None = Field(None, description="For each row, at each of `times`.")


class FitParts(RowValues):
    coefficients: ListOf[Coefficient] | None = None
    level: Number = Field(None, description="The coverage of the intervals.")
    residuals: ListOf[Number] | None = None
    metrics: Metrics | None = None
    validation: Metrics | None = Field(None, description="Out-of-fold metrics.")
    penalty: PenaltyReport | None = None
    loss: LossReport | None = None
    std_errors: StdErrorsReport | None = None
    path: CoefficientPath | None = None
    covariance: Covariance | None = None
    diagnostics: Diagnostics | None = None
    solver: SolverReport | None = None
    baselines: dict[str, Label] | None = Field(None, description="The level that each category's others are against.")
    interval_method: str | None = Field(None, description="`profile` or `percentile`, where it is not Wald's.")
    survival_lower: ListOf[ListOf[Number] | None] | None = Field(None, description="With `interval`.")
    survival_upper: ListOf[ListOf[Number] | None] | None = Field(None, description="With `interval`.")
    thresholds: ListOf[Coefficient] | None = None
    derived: ListOf[Coefficient] | None = None
    margins: ListOf[Coefficient] | None = None
    means: ListOf[Coefficient] | None = None
    pairs: ListOf[Coefficient] | None = None
    tests: ListOf[JointTest] | None = None
    anova: ListOf[JointTest] | None = None
    smooths: ListOf[JointTest] | None = None
    first_stage: ListOf[JointTest] | None = None
    overidentification: JointTest | None = None
    endogeneity: JointTest | None = None
    effects: ListOf[Effect] | None = Field(None, description="Those of the absorbed or random levels.")
    absorbed: ListOf[AbsorbedTerm] | None = None
    random: ListOf[RandomEffect] | None = None
    correlations: ListOf[Correlation] | None = None


class GroupResult(FitParts):
    key: dict[str, Label]
    error: Failure | None = Field(None, description="In place of the estimates, where this group failed.")
    warnings: ListOf[Notice] | None = None


class FitResult(FitParts):
    formula: str
    by: ListOf[str] | None = None
    groups: ListOf[GroupResult] | None = Field(None, description="With `by`, in place of the estimates.")
    shared: ListOf[Coefficient] | None = Field(None, description="The parameters that all groups have in common.")
    model: SavedModel | None = None
    warnings: ListOf[Notice]

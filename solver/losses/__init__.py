"""The losses. A new one is one file and one entry here; the request's schema is built from this table."""

from collections.abc import Mapping
from typing import Any

from solver.losses.binomial import Binomial
from solver.losses.custom import Custom
from solver.losses.gamma import Gamma
from solver.losses.huber import Huber
from solver.losses.logistic import Logistic
from solver.losses.loss import Loss
from solver.losses.poisson import Poisson
from solver.losses.quantile import Absolute, Quantile
from solver.losses.squared import Squared
from solver.options import build_option

LOSSES: dict[str, type[Loss]] = {
    loss.kind: loss for loss in (Squared, Absolute, Quantile, Huber, Logistic, Binomial, Poisson, Gamma, Custom)
}


def loss_of(option: Loss | str | Mapping[str, Any]) -> Loss:
    return option if isinstance(option, Loss) else build_option("loss", option, LOSSES)

"""adelie for benchmarks/penalties.py, with the arguments and the answer of penalties.R."""

import json
import sys
import time

import adelie
import numpy as np


def answer(path: str, rows: str, columns: str, loss: str, share: str) -> dict[str, object]:
    values = np.fromfile(path).reshape(int(columns) + 1, int(rows))
    x, y = values[:-1].T, values[-1]
    model = adelie.glm.binomial(y) if loss == "logistic" else adelie.glm.gaussian(y)
    options = {"alpha": float(share), "progress_bar": False}
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1.5:
        start = time.perf_counter()
        search = adelie.cv_grpnet(
            x, model, n_folds=5, seed=1, min_ratio=1e-2 if len(x) <= len(x.T) else 1e-3, **options
        )
        fit = search.fit(x, model, **options)
        times.append(time.perf_counter() - start)
    coefficients = [float(fit.intercepts[-1]), *fit.betas[-1].toarray()[0].tolist()]
    return {"seconds": min(times), "lambda": float(fit.lmdas[-1]), "coefficients": coefficients}


if __name__ == "__main__":
    print(json.dumps(answer(*sys.argv[1:])))

"""Schemathesis over the whole schema: no 5xx, and no reply that the schema does not describe.

    python -m benchmarks.fuzz_api --requests 100000

A random formula almost never parses, so each generated JSON body is also sent in a form that gets further: a
working example with a few of the generated fields, and some plausible ones, laid over it.
"""

import argparse
import json
import random
import sys
from collections import Counter
from typing import Any

import hypothesis
import requests
import schemathesis
from schemathesis import GenerationMode, checks
from schemathesis.core.failures import FailureGroup

from benchmarks.serving import Server, regressd

CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
CARS = {"data": {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}, "formula": "y ~ x", "save_as": "cars"}
CELLS = [0, 0, 1, 1, 2, -1, 0.5, 3.25, 7, 1e-300, 1e300, -1e155, 1e9, None]
PLAUSIBLE: dict[str, list[Any]] = {
    "formula": [
        "y ~ .",
        "y ~ 1",
        "y ~ 0 + x",
        "log(y) ~ x*g",
        "y ~ poly(x, 3)",
        "y ~ spline(x, 3)",
        "g ~ x",
        "y ~ 1/x",
    ],
    "loss": ["absolute", "huber", "logistic", "poisson", "gamma", {"kind": "custom", "expression": "median(r^2)"}],
    "penalty": ["ridge", "lasso", {"kind": "elastic_net", "lambda": 0.1}, {"kind": "lasso", "folds": "g"}],
    "bounds": [{"x": [0, None]}, {"x": [1, 1]}],
    "std_errors": ["hc0", "hc3", "bootstrap"],
    "method": ["normal", "qr", "svd", "coordinate_descent", "minimize"],
    "include": [["residuals", "covariance", "diagnostics"], ["path"]],
    "interval": ["confidence", "prediction"],
    "validate": [2, "g"],
    "weights": ["x", "w"],
    "cluster": ["g"],
    "by": ["g", ["g", "x"]],
    "save_as": ["cars"],
}


class Fuzzer:
    def __init__(self, server: Server, seed: int) -> None:
        self.statuses: Counter[int] = Counter()
        self.faults: dict[tuple[str, str], str] = {}
        self._server, self._random = server, random.Random(seed)
        self._session = requests.Session()
        self._session.trust_env = False
        self._document = json.loads(server.call("/openapi.json")[1])
        self._schema = schemathesis.openapi.from_dict(self._document)

    def sweep(self, examples: int) -> None:
        """`examples` valid and as many invalid requests for each operation."""
        for result in self._schema.get_all_operations():
            self._server.call("/v1/fit", json.dumps(CARS).encode())
            for mode in GenerationMode:
                for case in self._generate(result.ok(), mode, examples):
                    self._send(case)
                    if (grounded := self._ground(case)) is not None:
                        self._send(grounded)

    def _generate(self, operation: Any, mode: GenerationMode, examples: int) -> list[Any]:
        cases: list[Any] = []

        @hypothesis.seed(self._random.getrandbits(32))
        @hypothesis.settings(
            max_examples=examples,
            phases=[hypothesis.Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode))
        def collect(case: Any) -> None:
            cases.append(case)

        # Any text is a valid path parameter, so only a query or a body can be invalid.
        if mode is GenerationMode.POSITIVE or len(operation.query) or len(operation.body):
            collect()
        return cases

    def _ground(self, case: Any) -> Any:
        definition = self._document["paths"][case.path][case.method.lower()]
        content = definition.get("requestBody", {}).get("content", {}).get("application/json")
        if not (content and content["examples"]):
            return None
        body = dict(self._random.choice(list(content["examples"].values()))["value"])
        if isinstance(case.body, dict) and case.media_type == "application/json":
            body |= self._some(case.body, 1)
        if "formula" in body:
            body |= {name: self._random.choice(values) for name, values in self._some(PLAUSIBLE, 3).items()}
        if "data" in body and self._random.random() < 0.7:
            body["data"] = self._table()
        parameters = (parameter for parameter in definition.get("parameters", []) if parameter["in"] == "path")
        path = {parameter["name"]: parameter["schema"].get("examples", ["x"])[0] for parameter in parameters}
        return case.operation.Case(path_parameters=path, body=body, media_type="application/json")

    def _some(self, fields: dict[str, Any], most: int) -> dict[str, Any]:
        return dict(self._random.sample(list(fields.items()), self._random.randint(0, min(most, len(fields)))))

    def _table(self) -> dict[str, list[Any]]:
        rows = self._random.choice([0, 1, 2, 3, 8, 8, 20, 20, 20])
        pools = {name: CELLS[: self._random.choice([2, 4, 5, 9, 9, 9, len(CELLS)])] for name in "xytw"}
        return {name: self._random.choices(pool, k=rows) for name, pool in (pools | {"g": ["a", "b"]}).items()}

    def _send(self, case: Any) -> None:
        response = case.call(base_url=self._server.url, session=self._session, timeout=120)
        self.statuses[response.status_code] += 1
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as failures:
            cause = self._logged_fault(response.headers["x-request-id"][0]) or str(failures.exceptions[0])[:300]
            self.faults.setdefault((case.operation.label, cause), f"{response.status_code} {case.body!r:.1500}")

    def _logged_fault(self, request_id: str) -> str | None:
        self._server.call("/healthz")  # The line is written after the reply, but before the next one.
        for line in self._server.log.read_text().splitlines():
            if line.startswith("{") and (entry := json.loads(line))["request_id"] == request_id:
                return f"{entry['fault']['type']} at {entry['fault']['frames'][-3:]}"
        return None


def fuzz(least_requests: int, examples: int, seed: int) -> Fuzzer:
    with regressd(log_requests=False) as server:
        fuzzer = Fuzzer(server, seed)
        while fuzzer.statuses.total() < least_requests:
            fuzzer.sweep(examples)
        return fuzzer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--examples", type=int, default=50, help="for each operation in one sweep")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    done = fuzz(arguments.requests, arguments.examples, arguments.seed)
    for (operation, cause), request in done.faults.items():
        print(f"{operation}: {cause}\n  {request}\n")
    print(f"{done.statuses.total():,} requests, {len(done.faults)} faults:", sorted(done.statuses.items()))
    sys.exit(bool(done.faults))

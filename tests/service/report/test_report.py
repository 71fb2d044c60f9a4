import html
import re

import pytest

HTML = {"Accept": "text/html"}
X = [1, 2, 3, 4, 5, 6]


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page)).split())


def test_the_report_is_whole_and_keeps_names_as_text(client):
    name = "<script>alert(1)</script>"
    request = {
        "data": {name: [1, 2, 3, 4, None], "y": [2.1, 3.9, 6.2, 7.8, 1]},
        "predict": {name: [10]},
        "save_as": "m",
    }
    page = client.post("/v1/fit", json=request, headers=HTML).text
    for words in (f"y = 0.15 + 1.94 · {name}", "R-squared 0.99566", "Left out 1 of 5 rows", "1 19.55", "Saved as m@1"):
        assert words in text_of(page)
    assert "<script" not in page
    assert [source[:19] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/svg+xml;"] * 4


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (
            {"data": {"x": [0, 0, 0, 1, 1, 1], "y": list("nnynyy")}, "loss": "logistic"},
            "logit(P(y = y)) = − 0.693147 + 1.38629 · x",
        ),
        (
            {"data": {"x": X, "y": [3 * 0.5**x for x in X]}, "formula": "y ~ a*b^x", "parameters": ["a", "b"]},
            "y = 3 · 0.5^x",
        ),
        ({"data": {"x": X, "g": list("aaaaab"), "y": [1, 3, 2, 5, 4, 6]}, "by": "g"}, "g = b Not fitted"),
    ],
)
def test_each_kind_of_model_is_written_out(client, request_, words):
    assert words in text_of(client.post("/v1/fit", json=request_, headers=HTML).text)

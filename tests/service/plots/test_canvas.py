from xml.etree import ElementTree

import numpy as np
import pytest

from regressd.service.plots.canvas import render
from regressd.service.plots.catalogue import draw
from regressd.service.plots.labels import label
from regressd.service.schemas.fit import PlotRequest
from regressd.service.web.replies import SVG
from regressd.solver.data.frames import as_source


def test_any_character_makes_a_label_that_xml_can_hold():
    text = label("".join(map(chr, range(0x110000))).translate(dict.fromkeys(b"<&")), 2**21)
    assert ElementTree.fromstring(f"<a>{text}</a>".encode()).text == text


@pytest.mark.parametrize("kind", ["fit", "coefficients", "correlation"])
def test_a_noncharacter_in_a_name_or_level_is_spelled_out(kind):
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    table = as_source({"x\ufffe": x, "g\uffff": ["a", "b\ufffe"] * 10, "y\ufffe": y})
    formula = {} if kind == "correlation" else {"formula": "`y\ufffe` ~ `x\ufffe` + `g\uffff`"}
    picture = render(draw(PlotRequest.of({"data": table, "plot": kind, **formula}), table), SVG)
    assert r"x\ufffe" in "".join(ElementTree.fromstring(picture).itertext())

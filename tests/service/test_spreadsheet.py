import csv
import io

import numpy as np
import pytest

from regressd.service.spreadsheet import as_text_cell, csv_text


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\tx", "\rx", "  =1", "＝1"])
def test_text_that_a_spreadsheet_would_run_is_marked_as_text(text):
    assert as_text_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["", "a=b", "-1", "+2.5"])
def test_harmless_text_is_unchanged(text):
    assert as_text_cell(text) == text


def test_cells_come_back_from_a_csv_reader():
    text = csv_text({"=name": ['a,"b"\n', None, True], "value": np.array([-0.1 - 0.2, np.nan, 1e300])})
    rows = [["'=name", "value"], ['a,"b"\n', "-0.30000000000000004"], ["", ""], ["true", "1e+300"]]
    assert list(csv.reader(io.StringIO(text))) == rows


def test_a_semicolon_starts_no_cell_and_a_missing_value_keeps_its_line():
    assert list(csv.reader(io.StringIO(csv_text({"x": ["a;=1", None]})), delimiter=";")) == [["x"], ["a;=1"], [""]]

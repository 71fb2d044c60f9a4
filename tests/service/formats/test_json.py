import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regressd.service.formats import (
    MalformedJson,
    ReadLimits,
    json_file,
    json_text,
    load_json,
    read_json_request,
)
from regressd.service.formats.json_arrays import ArrayReader
from regressd.solver.base.errors import InvalidRequest, NotANumber, RegressdError, TooLarge

TABLE = {
    "x": [1.5, None, -3e-7],
    "g": ['a "b"\\', "é],", None],
    "ok": [True, False, None],
    "day": ["2024-01-31", None, "1969-12-31"],
}
ROWS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
FORMS = {
    "columns": TABLE,
    "rows": ROWS,
    "sparse rows": [{name: cell for name, cell in row.items() if cell is not None} for row in ROWS],
    "reordered rows": [ROWS[0], dict(reversed(ROWS[1].items())), ROWS[2]],
    "split": {"columns": list(TABLE), "index": [0, 1, 2], "data": [list(row.values()) for row in ROWS]},
    "pandas": {name: dict(enumerate(cells)) for name, cells in TABLE.items()},
}
LONG = b" " * 4096  # Takes a body past the size at which arrays are read in bulk.


@pytest.fixture(params=[b"", LONG], ids=["short", "long"])
def post(request, read, monkeypatch):
    monkeypatch.setattr("regressd.service.formats.json_arrays._FEW_BYTES", 0)

    def table(data, **layout):
        text = data if isinstance(data, str) else json.dumps(data, **layout)
        return read(read_json_request(f'{{"data": {text}}}'.encode() + request.param)["data"])

    return table


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": (",", ":"), "ensure_ascii": False}])
def test_every_form_gives_the_same_table(post, form, layout):
    assert post(FORMS[form], **layout).columns() == TABLE


@pytest.mark.parametrize("form", ["rows", "split"])
def test_regular_arrays_are_read_in_bulk(form):
    rows = FORMS[form] if form == "rows" else FORMS[form]["data"]
    array, _ = ArrayReader(json.dumps(rows, indent=1).encode()).read(0)
    np.testing.assert_array_equal(array.numbers[0], [1.5, np.nan, -3e-7])
    assert [array.others[pick] for pick in array.picks[2, :2]] == [True, False]


def test_many_blocks_keep_every_digit_and_label(post):
    random = np.random.default_rng(0)
    x = (random.normal(size=40_000) * 10.0 ** random.integers(-300, 300, 40_000)).tolist()
    labels = random.choice(["a", "b", "c"], len(x)).tolist()
    file = post([{"x": value, "g": label} for value, label in zip(x, labels, strict=True)])
    assert (file.table.column("x").values.tolist(), file["g"]) == (x, labels)


def test_matrices(post):
    assert post({"X": [[1, 2], [3, None]]})["X"] == [[1, 2], [3, None]]
    assert post([{"X": [1, True]}, {"X": None}])["X"] == [[1, 1], [None, None]]
    rows = [{"a": 0, "X": [1, True], "g": "u"}, {"a": 1, "X": [None, 2.5], "g": "v"}]
    assert post(rows).columns() == {"a": [0, 1], "X": [[1, 1], [None, 2.5]], "g": ["u", "v"]}
    file = post([{"none": [], "x": 1}, {"none": [], "x": 2}])
    assert file["x"] == [1, 2]
    with pytest.raises(InvalidRequest, match="row 1"):
        file["none"]


def test_one_row_may_be_a_bare_object(post):
    assert post({"x": 1, "g": "a"}).columns() == {"x": [1], "g": ["a"]}


def test_long_integers_round_as_numbers_but_not_as_labels(post):
    for ids in ([2**53 + 1, 2**53], [10**30 + 1, 10**30]):
        for file in (post({"id": ids}), post([{"id": cell, "x": 1} for cell in ids])):
            assert file.table.column("id").values.tolist() == [float(ids[1])] * 2
            assert file.text("id") == list(map(str, ids))
    assert post('{"x": [1e999, -1' + "0" * 400 + "]}").table.column("x").values.tolist() == [np.inf, -np.inf]


def test_labels_match_however_they_are_typed(post):
    assert post({"g": [1, 2.0, "NA", True, None, " a"]}).text("g") == ["1", "2", "NA", "true", None, "a"]


@pytest.mark.parametrize(
    ("cells", "error"),
    [
        ([[1, 2], [3], [4, 5, 6]], InvalidRequest),
        ([1, [2, 3], 4], InvalidRequest),
        ([1, {"a": 2}, 3], InvalidRequest),
        ([[1], ["a"], [2]], NotANumber),
        ([1, "two", 3], NotANumber),
        ([1.5, True, 3], NotANumber),
    ],
)
def test_a_bad_column_fails_only_when_it_is_used(post, cells, error):
    file = post({"bad": cells, "x": [1, 2, 3]})
    assert file["x"] == [1, 2, 3]
    with pytest.raises(error, match=r"'bad'.*row 2"):
        file["bad"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'y' has 1 values"),
        ({"x": [1], "y": 2}, "'y' is not a list"),
        ([[1, 2]], "no column names"),
        ([{"x": 1}, 2], "Row 2"),
        ({"columns": ["x", "y"], "data": [[1, 2], [3]]}, "Row 2"),
        ({"columns": ["x", "y"], "data": [[1], [3]]}, "Row 1"),
        ({"columns": ["x", "x"], "data": [[1, 2]]}, "named 'x'"),
    ],
)
def test_misshapen_tables_are_refused(post, data, message):
    with pytest.raises(InvalidRequest, match=message):
        post(data)


@pytest.mark.parametrize(
    "text",
    ['{"x": [1], "x": [2]}', '[{"x": 1}, {"x": 1, "x": 2}]', '[{"x": 1, "\\u0078": 2}]', '{"x": [1, NaN]}',
     '{"x": [1], "y": NaN}', '{"y": Infinity, "x": [1]}', '{"x": [1,]}', '{"x": [1,,2]}', '{"x": [01]}',
     '{"x": [null, 1 2]}', '{"x": [null, nul]}', '[{"x": 1}, {"x": }]', '[{"x": "\\ud800"}]', '[{"x": "a\nb"}]',
     '{"x": [1]2}', '{"x": -[1]}', '[{"x": 1}, {"x": "a'],
)  # fmt: skip
def test_malformed_json_is_refused(post, text):
    with pytest.raises(MalformedJson):
        post(text)


@pytest.mark.parametrize("padding", [b"", LONG])
def test_a_fault_is_placed_in_the_text_as_it_was_sent(padding):
    with pytest.raises(MalformedJson, match="line 2, column 13") as caught:
        read_json_request(b'{"data": {"x": [1, 2, 3]},\n "formula": }' + padding)
    assert caught.value.facts["position"] == 39


def test_other_members_stay_plain():
    body = b'{"vary": {"data": [1, 2]}, "predict": false, "by": ["a"], "data": [{"x": 1}], "seed": [3]}'
    request = read_json_request(body + LONG)
    assert request.pop("data").names == ["x"]
    assert request == {"vary": {"data": [1, 2]}, "predict": False, "by": ["a"], "seed": [3]}


def test_only_lists_outside_regular_arrays_are_limited():
    limits = ReadLimits(max_json_lists=100)
    rows = [{"X": [1, 2], "y": 3}] * 500
    assert read_json_request(json.dumps({"data": rows}).encode(), limits)["data"].column("X").values.shape == (500, 2)
    with pytest.raises(TooLarge, match="REGRESSD_MAX_JSON_LISTS"):
        read_json_request(json.dumps({"data": {"x": [[]] * 1000}}).encode(), limits)


def test_a_stray_field_beside_a_wrapped_table_is_named(read):
    with pytest.raises(InvalidRequest, match="no field 'name'"):
        read('{"data": {"x": [1, 2]}, "name": "a"}')
    assert read('{"data": {"0": 1}, "y": {"0": 2}}').columns() == {"data": [1], "y": [2]}


def test_depth_is_limited():
    assert load_json(b"[[[1]], [[2]]]", ReadLimits(max_json_depth=3)) == [[[1]], [[2]]]
    for depth in (65, 100_000):
        with pytest.raises(TooLarge, match="REGRESSD_MAX_JSON_DEPTH"):
            read_json_request(b'{"data": ' + b"[" * depth + b"]" * depth + b"}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_files(read, encoding):
    lines = "\r\n\r\n".join(map(json.dumps, ROWS)) + "\n"
    for text in (lines, json.dumps(ROWS, indent=1), json.dumps(TABLE), json.dumps({"data": TABLE})):
        assert read(text.encode(encoding)).columns() == TABLE


def test_json_lines_on_disk_are_read_in_blocks_to_the_same_table(read, tmp_path, monkeypatch):
    monkeypatch.setattr(json_file, "_BLOCK_CHARACTERS", 3000)
    rows = [{"x": row / 7, "late": row, "id": 2**53 - 150 + row, "g": f"g{row % 3}"} for row in range(300)]
    rows[250] = {"late": "oops", "new": [1, 2]}
    path = tmp_path / "upload"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    file = read(path)
    assert (file["x"], file["g"]) == ([row.get("x") for row in rows], [row.get("g") for row in rows])
    assert (file.text("id")[151], file["new"][250]) == (str(2**53 + 1), [1, 2])
    with pytest.raises(NotANumber, match="row 251"):
        file["late"]
    path.write_text(path.read_text().replace('"oops"', "oops"))
    with pytest.raises(MalformedJson, match="line 251"):
        read(path)


def test_a_broken_line_is_named(read):
    with pytest.raises(MalformedJson, match="line 3"):
        read('{"x": 1}\n{"x": 2}\n{"x": }\n')


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(list(FORMS)), st.integers(0, 250), st.integers(0, 2), st.text('[]{}",:\\ 1-.en', max_size=2))
def test_the_bulk_reader_agrees_with_the_plain_one_on_damaged_bodies(read, form, at, removed, inserted):
    text = json.dumps({"data": FORMS[form]})
    body = (text[:at] + inserted + text[at + removed :]).encode()
    assert len(body) < json_file._SHORT_TEXT

    def outcome(body):
        try:
            return {
                key: read(value).columns() if key == "data" else value for key, value in read_json_request(body).items()
            }
        except RegressdError as error:
            return error.code

    assert outcome(body + LONG) == outcome(body)


def outcome(text):
    try:
        return repr(load_json(text.encode()))
    except MalformedJson as error:
        return error.facts.get("position", "repeated key")


@pytest.mark.parametrize("piece", [1, 7, 30])
def test_text_parsed_in_pieces_has_the_values_and_faults_of_the_whole(monkeypatch, piece):
    sound = r'{"a": [{"x": 1, "y": "é,\"]:"}, {"y": [2.5, {}], "z": null}, 12345678901234567890123], "b": {"": 1e999}}'
    places = range(len(sound))
    texts = [sound, *(sound[:at] for at in places), *(sound[:at] + sound[at + 1 :] for at in places)]
    texts += [sound[:at] + extra + sound[at:] for at in places for extra in ',]}[":']
    texts += [sound.replace(*pair) for pair in (('"x"', '"y"'), ('"z"', '"y"'), ('"b"', '"a"'), ("null", "NaN"))]
    whole = list(map(outcome, texts))
    monkeypatch.setattr(json_text, "_RUN_BYTES", piece)
    assert dict(zip(texts, map(outcome, texts), strict=True)) == dict(zip(texts, whole, strict=True))


@pytest.mark.parametrize("cells", ["[1]", "[[]]"])
def test_columns_are_counted_before_they_are_all_read(cells):
    members = ",".join(f'"x{k}": {cells}' for k in range(6000))
    with pytest.raises(TooLarge, match="MAX_COLUMNS"):  # Reading them all would reach the fault.
        read_json_request(f'{{"data": {{{members}, "y": ?}}}}'.encode(), ReadLimits(max_columns=5500))


def test_many_rows_with_differing_keys(read):
    rows = [{"x": k, "id": 2**60 + k, "late": 1} if k % 3 else {"y": k / 2} for k in range(700)] + [{"late": "?"}]
    file = read(read_json_request(json.dumps({"data": rows}).encode())["data"])
    assert (file["x"], file["y"]) == ([row.get("x") for row in rows], [row.get("y") for row in rows])
    assert file.text("id") == [str(row["id"]) if "id" in row else None for row in rows]
    with pytest.raises(NotANumber, match="row 701"):
        file["late"]


@pytest.mark.parametrize("end", ["]", ",]", ", ]", ",,1]", ",[1]]", ',"a,b"]', ",null]"])
def test_a_flat_array_reads_the_same_wherever_it_is_cut(monkeypatch, end):
    text = ("[1.5, -2,3e2,4" + end).encode()
    whole = ArrayReader(text).read(0)
    for size in range(1, len(text)):
        monkeypatch.setattr("regressd.service.formats.json_arrays._PIECE_BYTES", size)
        cut = ArrayReader(text).read(0)
        np.testing.assert_equal(cut and cut[0].numbers, whole and whole[0].numbers)
        assert end != "]" or cut[0].numbers.tolist() == [json.loads(text)]


def test_a_flat_array_keeps_its_quick_reader_however_long_it_is(monkeypatch):
    monkeypatch.setattr("regressd.service.formats.json_arrays._PIECE_BYTES", 20)
    monkeypatch.setattr("regressd.service.formats.json_arrays._MOST_BYTES_AT_ONCE", 100)
    monkeypatch.setattr(ArrayReader, "_regular", lambda *_: None)
    numbers = list(range(1000))
    assert ArrayReader(json.dumps(numbers).encode()).read(0)[0].numbers.tolist() == [numbers]
    assert ArrayReader(b"[1," + b" " * 200 + b"2]").read(0) is None  # One piece would hold the GIL too long.

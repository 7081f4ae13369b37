import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoexam.errors import InputError
from geoexam.io.tables import find_column, parse_degrees, parse_number, read_table

CLEAN = "name,lon,lat\nSão Paulo,-46.6,-23.5\nZürich,8.5,47.4\n"
ROWS = [{"name": "São Paulo", "lon": "-46.6", "lat": "-23.5"}, {"name": "Zürich", "lon": "8.5", "lat": "47.4"}]


@pytest.fixture
def table(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("known", [(), ("name", "lon")])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("name,lon,lat", '"Name", "LON","Lat "'),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our cities\n\n" + CLEAN,
        "Our cities, spring edition\n" + CLEAN,
        "Our cities, spring edition;;\n;;\n" + CLEAN.replace(",", ";"),
        "Exported,2024\n" + CLEAN,
        CLEAN + "Total,-38.1,23.9\n",
        "# a note, with, commas\n" + CLEAN,
        CLEAN.replace("Zürich", "name,lon,lat\nZürich"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, content, known):
    assert table(content, known=known) == ROWS


def test_decimal_commas_are_not_separators(table):
    assert table("name;lon;lat\nLagos;3,4;6,5\n") == [{"name": "Lagos", "lon": "3,4", "lat": "6,5"}]


@pytest.mark.parametrize(
    "content",
    ["1,forest\n2,water\n", "1;forest\n2;water", "Legend\n1\tforest\n2\twater\n", "My legend\n\n1,forest\n2,water"],
)
def test_a_table_with_no_header_keeps_its_first_row(table, content):
    assert table(content) == [{"1": "1", "2": "forest"}, {"1": "2", "2": "water"}]
    assert table(content, unnamed=("value", "class"))[0] == {"value": "1", "class": "forest"}


def test_the_other_separator_may_be_part_of_the_text(table):
    assert table("n,class\n1,forest; dense\n2,water; deep\n", known=["class"])[0]["class"] == "forest; dense"
    assert [row["2"] for row in table("1;forest, dense\n2;water, deep\n")] == ["forest, dense", "water, deep"]
    assert table("name\nParis, France\nLima, Peru\n", known=["name"])[0] == {"name": "Paris, France"}


def test_a_mark_for_seconds_is_not_an_open_quote(table):
    assert table("name,lat\nLagos,6°27'30\"N\n")[0]["lat"] == "6°27'30\"N"


def test_rows_have_every_column_and_know_their_line(table):
    rows = table('name,note\n\nA,"two\nlines"\nB\n')
    assert rows == [{"name": "A", "note": "two\nlines"}, {"name": "B", "note": ""}]
    assert rows[1].where.endswith("table.csv, line 5")


@pytest.mark.parametrize("content", ["", "\n,,\n", "name,lon\n"])
def test_no_rows(table, content):
    assert table(content) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,lon,lat\nLagos,3,4,6,5\n", "line 2 has 5 cells.*decimal comma"),
        ("name,lon,lat\nLagos,3,4,6,5\nLima,-77,1,-12,1\n", "line 2 has 5 cells"),
        ("name,Name\na,b\n", "2 columns called 'name'"),
        ('name,note\nA,"open\nB,b\n', "line 2 opens a quote"),
        ('name,note\nA,"Big" city\n', "line 2 opens a quote that does not end with its cell"),
        (b"\xef\xbb\xbfname\nZ\xfcrich\n", "mixes encodings"),
        (b"PK\x03\x04\x00\x00", "save it as CSV"),
    ],
)
def test_an_unclear_table_is_refused(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content)


def test_columns_are_found_whatever_their_case_or_unit():
    assert find_column(["x", "Longitude (deg)"], ["longitude", "x"]) == "Longitude (deg)"
    assert find_column(["City Name"], ["city_name"]) == "City Name"
    assert find_column(["name"], ["lat"]) is None


@pytest.mark.parametrize(
    ("text", "number"),
    {
        " 12 ": 12,
        "−3,5": -3.5,
        "0,125": 0.125,
        "1.234": 1.234,
        "1,5E-3": 0.0015,
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1\u00a0234,5": 1234.5,
        "1'234": 1234,
        "1,234,567": 1234567,
        '="7"': 7,
        "１１．５": 11.5,
    }.items(),
)
def test_numbers(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", "1_0", "1,2,3", "12 km"])
def test_what_is_not_a_number(text):
    with pytest.raises(InputError, match=r"line 3: .* is not a number"):
        parse_number(text, "line 3")


def test_a_comma_before_three_digits_is_not_guessed():
    with pytest.raises(InputError, match=r"1\.234 or 1234"):
        parse_number("1,234")


@pytest.mark.parametrize("text", ["-3.525", "-3,525", "3.525 W", "W 3,525°", "3°31'30\"W", "-3° 31.5′"])
def test_angles(text):
    assert parse_degrees(text, "longitude") == pytest.approx(-3.525)


@pytest.mark.parametrize(("text", "message"), [("6.5 N", "swapped"), ("-3 W", "not a longitude"), ("3°75'", "not a")])
def test_what_is_not_a_longitude(text, message):
    with pytest.raises(InputError, match=message):
        parse_degrees(text, "longitude")


@settings(deadline=None, max_examples=200)
@given(st.text(alphabet="a1.,;\t|\"\n #°-'", max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text(text, encoding="utf-8")
    for read in (
        lambda: read_table(path),
        lambda: read_table(path, known=["a"]),
        lambda: parse_number(text),
        lambda: parse_degrees(text, "latitude"),
    ):
        with contextlib.suppress(InputError):
            read()

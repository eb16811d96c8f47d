"""A CSV file as people save it gives what the clean one gives, or a message with the cause."""

import bz2
import csv
import gzip
import io
import os
import re
import zipfile

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, zipped
from tabular import contents, read

CLEAN = """\
id,name,day,price,sold,kind
1,"Zoë, ""Z"" A",2024-01-02,1234.5,true,cat
2,Bob,2024-02-13,-20.75,false,dog
3,Café,2024-03-04,,true,
"""
VALUES = {
    "id": ("int64", [1, 2, 3]),
    "name": ("text", ['Zoë, "Z" A', "Bob", "Café"]),
    "day": ("float64", [1704153600, 1707782400, 1709510400]),
    "price": ("float64", [1234.5, -20.75, None]),
    "sold": ("bool", [True, False, True]),
    "kind": ("text", ["cat", "dog", None]),
}
ROWS = list(csv.reader(CLEAN.splitlines()))


def written(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def with_days(*days):
    for old, new in zip(("2024-01-02", "2024-02-13", "2024-03-04"), days, strict=True):
        yield [new if cell == old else cell for cell in next(row for row in ROWS if old in row)]


def in_a_zip(*names):
    return zipped(dict.fromkeys(names, CLEAN), zipfile.ZIP_DEFLATED)


GERMAN = written(delimiter=";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons": written(delimiter=";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": written([[cell.replace(".", ",") for cell in row] for row in ROWS]),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "spaces": written(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "spaces in cells": written([[f" {cell} " for cell in row] for row in ROWS]),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": written(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "padded with NUL": CLEAN.replace("Bob", "Bob\0\0"),
    "sep line": "sep=;\r\n" + GERMAN,
    "title": "Sales, all shops\n\n" + CLEAN,
    "padded title": "Sales;;;;;\n;;;;;\nYear;2024;;;;\n" + GERMAN,
    "remarks": "# Exported: today\n# a, b, c, d, e, f\n" + CLEAN.replace("id", "# id"),
    "groups": "Who,,,What,,\n" + CLEAN,
    "rule": written([ROWS[0], ["--"] * 6, *ROWS[1:]]),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n,,\n"),
    "separators at the end": CLEAN.replace("\n", ",,\n"),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "separators after the data": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "row names": written([[name, *row] for name, row in zip(["", *"012"], ROWS, strict=True)]),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "thousands apostrophes": CLEAN.replace("1234", "1\u2019234"),
    "signs": CLEAN.replace("-20.75", "\u221220.75").replace("1234.5", "+1.2345E3"),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": in_a_zip("a/", "a/table.csv", "__MACOSX/a/._table.csv"),
    "bzip2": bz2.compress(CLEAN.encode()),
    **{f"gap {gap}": CLEAN.replace(",,true,", f",{gap},true,{gap}") for gap in ("NA", "?", "null")},
    **{f"gap {gap}": CLEAN.replace(",,true", f",{gap},true") for gap in ("-", "None", "NAN")},
    **{
        days[0]: written([ROWS[0], *with_days(*days)])
        for days in [
            ("02/01/2024", "13/02/2024", "04/03/2024"),
            ("1/2/24", "2/13/24", "3/4/24"),
            ("2.1.2024", "13.2.2024", "4.3.2024"),
            ("2024/01/02", "2024/2/13", "2024.03.04"),
            ("2 Jan 2024", "13-FEB-24", "March 4, 2024"),
            ("2024-01-02T00:00:00Z", "2024-02-13 05:30+05:30", "2024-03-03 7:00:00.0 PM -0500"),
        ]
    },
}


@pytest.fixture
def save(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same(save, way):
    assert list(contents(save(SAVED[way])).items()) == list(VALUES.items())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2.5,a\n7,?,b\n", {"0": [1, 7], "1": [2.5, None], "2": ["a", "b"]}),
        ("1,5;cat;x\n2,5;dog;y\n", {"0": [1.5, 2.5], "1": ["cat", "dog"], "2": ["x", "y"]}),
        ("1,a;b,5\n7,c;d,2\n", {"0": [1, 7], "1": ["a;b", "c;d"], "2": [5, 2]}),
        ("  1.5   20\n 22.5    3 \n", {"0": [1.5, 22.5], "1": [20, 3]}),
        ("1,2,3\n4,5,6\n", {"0": [1, 4], "1": [2, 5], "2": [3, 6]}),
        ("5,2,\n4,7,\n", {"0": [5, 4], "1": [2, 7]}),
        ("0,1\n0.5,1.5\n", {"0": [0.5], "1": [1.5]}),
        ("land,2019,2020\nPeru,5,3\n", {"land": ["Peru"], "2019": [5], "2020": [3]}),
        (
            "a,a,a.1,,b,\n1,2,3,4,5,6\n",
            {"a": [1], "a.2": [2], "a.1": [3], "3": [4], "b": [5], "5": [6]},
        ),
        ('x\n1.5\n""\n\n2\n', {"x": [1.5, None, 2]}),
        ("a, b\nx,u\ny,u\n", {"a": ["x", "y"], "b": ["u", "u"]}),
        ("a, b\nx,1\ny,2\n", {"a": ["x", "y"], "b": [1, 2]}),
        ('a,b\n"(0, 2]",[0-9]\n', {"a": ["(0, 2]"], "b": ["[0-9]"]}),
        ("name\nAnn Lee\nBo Li\n", {"name": ["Ann Lee", "Bo Li"]}),
        (
            'a,b\n"two\r\nlines",5" disk\nNone,-\n',
            {"a": ["two\r\nlines", "None"], "b": ['5" disk', "-"]},
        ),
        ("a;b\n1.500;0,25\n2.000;1,125\n", {"a": [1500, 2000], "b": [0.25, 1.125]}),
        ("a;b\n1.500;0.25\n", {"a": [1.5], "b": [0.25]}),
        ('a\n"1,234,567"\n"1,500"\n', {"a": [1234567, 1500]}),
        ("host,n\n10.100.200.250,1\n", {"host": ["10.100.200.250"], "n": [1]}),
        ("a,b\n18446744073709551615,+7\n", {"a": [2**64 - 1], "b": [7]}),
        ("a,b\n1,true\n2,\n", {"a": [1, 2], "b": [1, None]}),
        ("a,b\n1,1969-12-31 23:59:59.25\n2,\n", {"a": [1, 2], "b": [-0.75, None]}),
        ("a\n1\n2\n3\n4\n5\nA\nB\nC\nD\n", {"a": list("12345ABCD")}),
    ],
)
def test_what_can_be_worked_out(save, text, expected):
    assert {name: rows for name, (_, rows) in contents(save(text)).items()} == expected


@pytest.mark.parametrize(
    ("text", "phrases", "options", "expected"),
    [
        ("a;b\n1.500;1\n", ["line 2", "'1.500'", 'decimal=","'], {"decimal": ","}, [1500]),
        ('a\n7\n"1,500"\n', ["line 3", "'1,500'", 'decimal="."'], {"decimal": "."}, [7, 1500]),
        ("a\n1,5\n2,25\n", ["line 1", "separator="], {"separator": ";"}, [1.5, 2.25]),
        (
            "a\n1/1/70\n\n2/1/70\n",
            ["line 4", "'2/1/70'", "day_first="],
            {"day_first": True},
            [0, 86400],
        ),
        (
            "a\n1\n2\nunknown\n",
            ["line 4", "'unknown'", "missing="],
            {"missing": "unknown"},
            [1, 2, None],
        ),
        ("a\n1\n2\n3+\n", ["line 4", "'3+'", "text=['a']"], {"text": ["A"]}, ["1", "2", "3+"]),
        ("a\n5%\n", ["line 2", "'5%'", "no unit"], {"text": "a"}, ["5%"]),
        ("a\nDE\nNA\n", ["line 3", "Namibia", "missing=[]"], {"missing": []}, ["DE", "NA"]),
        (f"a\n1\n{'9' * 20}\n", ["line 3", "64 bits"], {"text": "a"}, ["1", "9" * 20]),
        ("a,b\nx,1\nTotal,1\n", ["line 3", "'Total'", "footer=1"], {"footer": 1}, ["x"]),
        ("a,b\nx,1\nsum,1\n", ["line 3", "footer=0"], {"footer": 0}, ["x", "sum"]),
        ("a,b\n1,2\n3,4\nSource: us\n", ["line 4", "footer=1"], {"footer": 1}, [1, 3]),
        ('a,b\nx,1\n"y,2\nz,3\n', ["line 3", 'quote=""'], {"quote": ""}, ["x", '"y', "z"]),
        ('a,b\n"x,1\n"y",2\n', ["line 2", 'quote=""'], {"quote": ""}, ['"x', '"y"']),
        ("p,x\ne,x\np,y\n", ["line 1", "header=False"], {"header": False}, ["p", "e", "p"]),
        (".4,.5,.7,.8,.9\n5,3,4,1,1\n", ["line 1", "header=True"], {"header": True}, [5]),
        ("0,1,2\n5,3,4\n", ["line 1", "header=True"], {"header": True}, [5]),
        ("a, b\nx,u\ny,v\n", ["line 1", "skip=1", "skip=0"], {"skip": 0}, ["x", "y"]),
        *(
            (f'a,b\n"{cell}",1\n', ["line 2", "list of numbers", "text="], {"text": "a"}, [cell])
            for cell in ("[0.1, 0.2]", "[[1. 2.] [3e-05 nan]]", "{1,2}", "tensor([1, -2])")
        ),
        ("Notes\n5,3\n7,1\n", ["line 1", "'Notes'", "skip=1"], {"skip": 1}, [5, 7]),
        (
            b"a\nx\ncaf\xe9\n",
            ["line 3", r"\xe9", "encoding="],
            {"encoding": "cp1252"},
            ["x", "café"],
        ),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(save, text, phrases, options, expected):
    path = save(text)
    with pytest.raises(gpufeed.DataError) as caught:
        read(path)
    assert_says(caught, path, *phrases)
    assert next(iter(contents(path, **options).values()))[1] == expected


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("", ["no rows"]),
        ("a,b\n\n", ["no rows below the header"]),
        ('a,b\n"x\ny",2\n3\n4,5\n', ["line 4", "'3'", "2 columns"]),
        ("a,b\n1,2\n3,4,5\n6,7\n", ["line 3", "'3,4,5'", "2 columns"]),
        ("a,b,\n1,2,\n3,4,5,\n6,7,\n", ["line 3", "2 columns"]),
        ("a,b\nx,1,2\ny,3,4\n", ["line 1", "a name for each column"]),
        ("a,b\n$,kg\n1,2\n3,4\n", ["line 2", "'$'", "not a number"]),
        ("a,b\n1,2\n3,4\na,b\n5,6\n", ["line 4", "not a number"]),
        ("a;b\n1,5;1\n2.5;2\n3,5;3\n", ["line 3", "decimal mark"]),
        ("a\n13/01/2024\n01/13/2024\n", ["line 3", "no date"]),
        ("a\n2023-02-28\n2023-02-29\n", ["line 3", "'2023-02-29'", "no date"]),
        ("a\n2023-02-28 25:00\n", ["line 2", "hour"]),
        ("a\n2023-02-27\n2023-02-28\nsoon\n", ["line 4", "'soon'", "not a date"]),
        (f"a,b\n{2**53 + 1},1\n,2\n", ["'a'", "would round"]),
        (b"PK\3\4....", ["Excel workbook"]),
        pytest.param(in_a_zip("a.csv", "b.csv"), ["zip file", "unpack"], id="two in a zip"),
        pytest.param(in_a_zip("a").replace(b"PK\1\2", b"PK\1\0"), ["damaged"], id="bad zip"),
        (b"\x93NUMPY\1\0", ["not text", "label="]),
        ("\n<!DOCTYPE html>\n<p>Sign in\n", ["web page"]),
        pytest.param(gzip.compress(CLEAN.encode())[:-20], ["damaged"], id="cut-off"),
    ],
)
def test_a_fault_is_named(save, text, phrases):
    path = save(text)
    with pytest.raises(gpufeed.DataError) as caught:
        read(path)
    assert_says(caught, path, *phrases)


@pytest.mark.parametrize("body", ["a.jpg,cat\nb.jpg,dog\n", "a.jpg,0\nb.jpg,1\n", "5,2\n3,7\n"])
@pytest.mark.parametrize(
    "title",
    [
        "Survey results, 2024\n",
        "Survey results,2024\n",
        "Survey results, by lab\n\n",
        "# exported 2024, by lab\n",
        "#exported,today\n",
        "Report\nSurvey results, 2024\nBy lab, Paris\n",
    ],
)
def test_a_title_that_fits_the_columns_is_not_the_header(save, title, body):
    clean = contents(save("image,label\n" + body))
    path = save(title + "image,label\n" + body)
    with pytest.raises(gpufeed.DataError, match="skip=") as caught:
        read(path)
    assert contents(path, skip=int(re.search(r"skip=(\d+)", str(caught.value))[1])) == clean


@pytest.mark.parametrize("options", [{}, {"skip": 1}, {"skip": 1, "header": True}])
def test_the_advice_passes_all_titles(save, options):
    path = save("Report,,\nYear,2024,\na,b,c\n1,2,3\n4,5,6\n")
    with pytest.raises(gpufeed.DataError, match="pass skip=2 "):
        read(path, **options)
    assert contents(path, skip=2)["c"] == ("int64", [3, 6])


def test_a_footer_is_advised_only_if_it_takes_no_good_row(save):
    with pytest.raises(gpufeed.DataError, match=r"line 4 .*mend the line") as caught:
        read(save("a,b,c\n1,2,3\n1,2,3\n4,5\n6,7,8\n"))
    assert "footer=" not in str(caught.value)
    with pytest.raises(gpufeed.DataError, match=r"line 5 .*footer=2"):
        read(save("a,b,c\n1,2,3\n1,2,3\n6,7,8\nSource: us\nIn kg, net\n"))


def test_a_number_may_mark_gaps(save):
    path = save("a,b\n-999,1.5\n 7, -999.0\nNA,NA\n")
    assert contents(path, missing=[-999, "NA"]) == {
        "a": ("float64", [None, 7, None]),
        "b": ("float64", [1.5, None, None]),
    }


def test_types_come_from_all_rows(save):
    path = save("a,b,c\n" + "".join(f"{n},{n},{n}\n" for n in range(2000)) + "0.5,7,oops\n")
    assert contents(path, ["a", "b"]) == {
        "a": ("float64", [*range(2000), 0.5]),
        "b": ("int64", [*range(2000), 7]),
    }
    with pytest.raises(gpufeed.DataError, match="line 2002: 'oops' in column 'c'"):
        read(path)


@pytest.mark.parametrize("seed", range(12))
def test_what_pandas_writes_is_read_back(tmp_path, seed):
    import pandas as pd

    random = np.random.default_rng(seed)
    rows = random.integers(5, 300)
    words = ["a b", 'say "hi"', "x,y", "x;y", "two\nlines", "größe", "a\tb", "1 2 3 go"]
    frame = pd.DataFrame(
        {
            "whole": random.integers(-(2**63), 2**63, rows),
            "real": random.normal(size=rows) * 10.0 ** random.integers(-30, 30, rows),
            "gaps": np.where(random.random(rows) < 0.3, np.nan, random.normal(size=rows)),
            "flag": random.random(rows) < 0.5,
            "word": random.choice(words, rows),
            "time": random.integers(-(2**31), 2**32, rows).astype("datetime64[s]"),
        }
    ).sample(frac=1, axis=1, random_state=seed)
    separator = ",;\t"[seed % 3]
    frame.to_csv(
        tmp_path / "frame.csv",
        sep=separator,
        decimal=str(random.choice([".", ","])),
        index=bool(random.integers(2)),
        quoting=int(random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=str(random.choice(["\n", "\r\n"])),
        encoding=str(random.choice(["utf-8", "utf-8-sig", "utf-16"])),
        na_rep=str(random.choice(["", "NA", "?"])),
    )
    fields = read(tmp_path / "frame.csv")
    assert list(fields) == list(frame)
    for name in ("whole", "real", "gaps", "flag"):
        assert_same(fields[name], frame[name].to_numpy(), name)
    assert_same(fields["time"], frame["time"].to_numpy().astype(np.int64).astype(np.float64))
    assert fields["word"].classes == tuple(sorted(set(frame["word"])))
    assert [fields["word"].classes[code] for code in fields["word"].codes] == list(frame["word"])


def test_several_files_are_typed_together(save):
    first = save("a,b\n1,y\n", "1.csv")
    second = save("b\ta\nx\t0.5\n", "2.TSV")
    assert contents([first, second]) == {"a": ("float64", [1, 0.5]), "b": ("text", ["y", "x"])}
    with pytest.raises(gpufeed.DataError, match=r"3\.csv: line 3: 'x'"):
        read([first, save("a,b\n2,y\nx,y\n", "3.csv")])
    with pytest.raises(gpufeed.DataError, match="has the columns 'b', 'c'"):
        read([first, save("a,c\n2,y\n", "4.csv")])


def test_names_match_in_any_case_unless_that_is_ambiguous(save):
    path = save("Size,AB,Ab,KIND\n1,2,3,x\n")
    assert contents(path, ["size", "Ab"]) == {"size": ("int64", [1]), "Ab": ("int64", [3])}
    assert contents(path, label="kind")["features"] == ("float32", [[1, 2, 3]])
    with pytest.raises(gpufeed.FieldError, match="no column 'ab'; it has 'Size', 'AB'"):
        read(path, ["ab"])


def test_classes_that_differ_only_in_case_bring_a_warning(save):
    with pytest.warns(UserWarning, match="'kind' has both 'Cat' and 'cat'"):
        assert read(save("kind\ncat\nCat\n"))["kind"].classes == ("Cat", "cat")


def test_a_long_document_is_one_cell(save):
    document = "word " * 100_000 + "end"
    limit = csv.field_size_limit()
    assert contents(save(f"n,text\n1,{document}\n"))["text"] == ("text", [document])
    assert csv.field_size_limit() == limit


def test_limits(save, monkeypatch):
    from gpufeed._tables import records, text

    path = save("")
    os.truncate(path, 257 << 30)
    with pytest.raises(gpufeed.DataError, match="may take 256 GiB, but this takes 257"):
        read(path)
    monkeypatch.setattr(text, "EXPANSION_EXEMPT_BYTES", 1000)
    with pytest.raises(gpufeed.DataError, match="expands more than 1100 times"):
        read(save(bz2.compress(b"0\n" * 200_000)))
    monkeypatch.setattr(records, "CELL_LETTERS_MAX", 1000)
    with pytest.raises(gpufeed.DataError, match=r"line 2: .*limit \(1000\)"):
        read(save("a\n" + "x" * 1001))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": ";"}, "no option 'sep'; it has label, classes, .*separator"),
        ({"separator": "::"}, "separator must be one ASCII character"),
        ({"decimal": ";"}, "decimal must be"),
        ({"header": 0}, "header must be True or False, not 0"),
        ({"skip": -1}, "skip must be at least 0"),
        ({"classes": ["a", "a"]}, "each only once"),
        ({"encoding": "utf-9"}, "no encoding 'utf-9'"),
        ({"text": ["nome"]}, "no column 'nome'"),
    ],
)
def test_bad_options(save, options, message):
    with pytest.raises(gpufeed.ArgumentError, match=message):
        read(save(CLEAN), **options)


@pytest.mark.parametrize(
    "names",
    [
        [*range(20), 0],
        [4000.5, 3996.5, 3992.5, 3988.5, 3984.5],
        [2023, 2022, 2021, 2020, "country"],
        [1990, 2000, 2010, 2015, "country"],
        [2010, 2020, "country"],
    ],
    ids=str,
)
def test_a_header_of_numbers_is_not_taken_for_data(save, names):
    numbers = np.random.default_rng(0).random((50, len(names)))
    body = [[*row[:-1], f"c{row[-1]}" if "country" in names else row[-1]] for row in numbers]
    path = save(written([names, *body]))
    with pytest.raises(gpufeed.DataError, match=r"line 1 .* may be names or data.*header=True"):
        read(path)
    assert_same(read(path, header=True)[str(names[0])], numbers[:, 0])


def test_years_above_counts_are_not_taken_for_data(save):
    path = save("2010,2020\n51000,60000\n700,900\n81000,83000\n")
    with pytest.raises(gpufeed.DataError, match="may be names or data"):
        read(path)


def test_a_first_row_of_zeros_is_data(save):
    path = save("0,0,0\n" + "0.5,1.5,0.25\n" * 4)
    assert contents(path)["1"] == ("float64", [0, 1.5, 1.5, 1.5, 1.5])


def test_dates_above_numbers_are_their_names(save):
    path = save("country,1/22/20,1/23/20\nChad,1,2\nPeru,3,4\n")
    assert contents(path)["1/23/20"] == ("int64", [2, 4])


def test_a_short_year_that_programs_read_differently_is_pointed_out(save):
    path = save("born\n14/01/85\n13/01/55\n")
    with pytest.warns(UserWarning, match="'13/01/55' is taken to be in 2055; if 1955"):
        read(path)


def test_xz_is_named(save):
    path = save(b"\xfd7zXZ\0" + bytes(20), "a.csv.xz")
    with pytest.raises(gpufeed.DataError, match=r"compressed with xz.*use gzip"):
        gpufeed.open(path)

"""Files as people have them."""

import bz2
import gzip
import lzma
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootcover import BootcoverError
from bootcover.design import build_design
from bootcover.tables.reading import read_table

CLEAN = "id,x,ok,day\n007,1.5,TRUE,2020-01-13\n7,-2.25,FALSE,2020-02-01\nNA,,TRUE,2020-03-01\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "7", "NA"],
        "x": [1.5, -2.25, None],
        "ok": [True, False, True],
        "day": pd.to_datetime(["2020-01-13", "2020-02-01", "2020-03-01"]),
    }
)
LINES = CLEAN.splitlines()
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Trial of x, by id\nExported 2020,,,\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "row names": "\n".join(f'"{row or ""}",{line}' for row, line in enumerate(LINES)),
    "write.table": "\n".join(
        (f'"{row}" ' if row else "") + line.replace(",,", ",NA,").replace(",", " ")
        for row, line in enumerate(LINES)
    ),
    "aligned right": "\n".join("".join(f"{cell or 'NA':>12}" for cell in line.split(",")) for line in LINES),
    "aligned left": "\n".join("".join(f"{cell or 'NA':12}" for cell in line.split(",")) for line in LINES),
    "printed with row names": EXPECTED.to_string(),
    "single spaces, and an empty cell": CLEAN.replace(",", " "),
    "two unnamed columns": ",," + "\np,q,".join(LINES),
    "unnamed columns, then an empty row": ",," + "\n\np,q,".join(LINES),
    "unnamed columns under a title": "Trial\n,,,,," + "\np,q,1,r,s,".join(LINES),
    "unnamed columns at the end": LINES[0] + ",,,\n" + ",p,q,r\n".join(LINES[1:]) + ",p,q,r",
    "a title that spans the table": "Trial,,,Draft\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",",
    "trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in LINES),
    "upper-case header": CLEAN.replace(LINES[0], LINES[0].upper()),
    "NA": CLEAN.replace(",,", ",NA,"),
    "truth values": CLEAN.replace("TRUE", "yes", 1).replace("FALSE", "false"),
    "signs": CLEAN.replace("1.5", "+15E-1").replace("-2.25", "−2.25"),
    "day first": CLEAN.replace("2020-01-13", "13.01.2020").replace("2020-02-01", "1.2.2020"),
    "month first": CLEAN.replace("2020-01-13", "1/13/2020").replace("2020-02-01", "2/1/20"),
    "month named": CLEAN.replace("2020-01-13", "13-Jan-2020").replace("2020-02-01", '"February 1, 2020"'),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def assert_expected(path, **options):
    table = read_table(path, columns=list(EXPECTED), text=["id"], **options)
    pd.testing.assert_frame_equal(table, EXPECTED, check_dtype=False)


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_as_the_clean_file(form, write):
    assert_expected(write(FORMS[form]))


@pytest.mark.parametrize("form", FORMS)
def test_the_header_is_found_with_no_names_to_go_by(form, write):
    table = read_table(write(FORMS[form])).rename(columns=str.lower)
    pd.testing.assert_frame_equal(table[:2], EXPECTED[:2], check_dtype=False)


def test_parquet_and_workbooks(tmp_path):
    EXPECTED.to_parquet(tmp_path / "table.parquet")
    assert_expected(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="notes")
        EXPECTED.to_excel(book, sheet_name="data", startrow=2)
    assert_expected(tmp_path / "table.xlsx")
    assert_expected(tmp_path / "table.xlsx", sheet="data")
    with pytest.raises(BootcoverError, match="several sheets"):
        read_table(tmp_path / "table.xlsx")
    with pytest.raises(BootcoverError, match="Did you mean 'data'"):
        read_table(tmp_path / "table.xlsx", sheet="dat")


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        ('a,x\n1,"1,234"\n2,5\n', {"decimal": "."}, 1234),
        ('a,x\n0.5,"1,234"\n2,5\n', {"decimal": ","}, 1.234),
        ('a,x\n1,"1,234"\n2,5.5\n', {"decimal": "."}, 1234),
        ("a;x\n1;1.234\n2;5\n", {"decimal": ","}, 1234),
        ("a\tx\n0,5\t1.234\n2\t5\n", {"decimal": "."}, 1.234),
        ("a,x\n1,03/04/2020\n", {"dayfirst": True}, pd.Timestamp("2020-04-03")),
        ("a,x\n1,03/04/2020\n", {"dayfirst": False}, pd.Timestamp("2020-03-04")),
        ("a,x\n1,Zoë\n".encode("cp1252"), {"encoding": "cp1252"}, "Zoë"),
        ("a,x\n1,Zoë\n".encode("utf-16"), {"encoding": "utf-16"}, "Zoë"),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(content, option, expected, write):
    with pytest.raises(BootcoverError, match=f"--{next(iter(option))}"):
        read_table(write(content), columns=["x"])
    assert read_table(write(content), columns=["x"], **option).x[0] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;x\n0,5;1,234\n", 1.234),
        ('a,x\n1,"1,234.5"\n', 1234.5),
        ("a;x\n1;1.234,5\n", 1234.5),
        ("a;x\n1;1 234,5\n", 1234.5),
        ("a,x\n1,1.234\n", 1.234),
        ("a,x\n1,2010-11\n", "2010-11"),
        ('a,x\n"1,234",09\n', 9),
        ("a,x\n1,9007199254740993\n", 9007199254740993),
    ],
)
def test_numbers_that_the_file_settles(content, expected, write):
    assert read_table(write(content), columns=["x"]).x[0] == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,x\n", "t.csv", "no rows"),
        ("a,xx\n1,2\n", "t.csv", "Did you mean 'xx'"),
        ("a,x\n1,2\n\n3,4,5\n6,7\n", "t.csv", "Line 4 .* 3 cells"),
        ("a,x,b\n1,2,3\n3,4\n", "t.csv", "Line 3 .* 2 cells"),
        ("a,x\n1,2,5\n3,4,5\n", "t.csv", "header .* 2 cells"),
        ('a,x\n1,"2\n3,4\n', "t.csv", "never closed"),
        ('a,x\n1,2\n"3,4\n5,6\n', "t.csv", "Line 3 .* close every quote"),
        ("a,x\np,1\nq,2\nTotal,3\n", "t.csv", "sum of the others"),
        ("a,x,b\np,1,1\nq,2,5\nr,4,3\nAll,7,3\n", "t.csv", "sum of the others"),
        ("a,x\np,1\nq,2\nAll,3\n", "t.csv", "sum of the others"),
        ("a,x\np,u\nq,#REF!\n", "t.csv", "error '#REF!' in row 2"),
        ("             day  x\n2020-01-01 10:00  1\n2020-01-02 10:00  2\n", "t.txt", "header .* 2 cells"),
        ("a,x\n1,2\n", "t.csv.gz", "Not a gzipped"),
        (gzip.compress(b"a,x\n1,2\n", mtime=0)[:-9], "t.csv.gz", "cut short"),
        ("a,x\n1,2\n", "t.csv.xz", "damaged"),
        ("a,x\n1,2\n", "t.xlsx.gz", "Unpack"),
        ("a,x\n1,2\n", "t.dta", "not a readable Stata"),
        ("a,x\n1,2\n", "t.sav", "not a readable SPSS"),
        ("a,x\n1,2\n", "t.rds", "not a readable R"),
        ('a,"b\n1,2\n', "t.csv", "no column 'x'. Choose from: a, b 1,2"),
        ("x,x\n1,2\n", "t.csv", "More than one column"),
        ("a,x\n1,13/01/2020\n2,01/13/2020\n", "t.csv", "same order"),
        ("a,x\n1,2\n", "t.xlsx", "not a readable"),
        ("a,x\n1,2\n", "t.parquet", "not a readable"),
        ("a,x\n1,2\n", "t.xls", "not supported"),
    ],
)
def test_broken_files(content, name, message, write):
    with pytest.raises(BootcoverError, match=message):
        read_table(write(content, name), columns=["x"])


def test_what_is_no_file(tmp_path):
    for source in (tmp_path / "absent.csv", tmp_path, 3):
        with pytest.raises(BootcoverError, match=r"Cannot read|must be a pandas DataFrame"):
            read_table(source)


def test_labels_keep_their_zeros_from_file_to_new_rows(write):
    built = build_design(
        "y ~ factor(code) + (1 | g)",
        write("y,code,g,zip\n1,007,01,01\n2,7,1,1\n3,x,NA,1\n4,x,b,1\n"),
        family="poisson",
    )
    assert built.terms[0].levels.tolist() == ["01", "1", "b", "NA"]
    assert built.rows.table.zip.tolist() == ["01", "1", "1", "1"]
    rows = built.new_rows(write("CODE,G,area\n007,NA,NA\n", "new.csv"), by=["area"])
    assert (rows.x.tolist(), rows.terms[0].cluster.tolist(), rows.table.area[0]) == ([[1, 0, 0]], [3], "NA")


def test_a_column_may_be_both_covariate_and_id(write):
    built = build_design("y ~ t + (1 | t)", write("y;t\n1;0,5\n2;1,5\n"), family="poisson")
    rows = built.new_rows(write("t;y\n1,5;\n", "new.csv"), by=["t"])
    assert (rows.x.tolist(), rows.terms[0].cluster.tolist()) == ([[1, 1.5]], [1])


@pytest.mark.parametrize(("suffix", "codec"), [("csv.gz", gzip), ("tsv.BZ2", bz2), ("xz", lzma)])
def test_compressed_text(suffix, codec, write):
    assert_expected(write(codec.compress(FORMS["tabs"].encode()), f"table.{suffix}"))


def test_aligned_labels_keep_the_spaces_in_their_quotes(write):
    table = read_table(write('  place      x\n "New  York"  1\n  Rome       2\n'))
    assert table.to_dict("list") == {"place": ["New  York", "Rome"], "x": [1, 2]}


def test_a_header_of_years_is_no_row_of_data(write):
    table = read_table(write("Claims,,,\nid,2019,2020,2021\na,1,2,3\nb,4,5,6\n"))
    assert list(table) == ["id", "2019", "2020", "2021"]


@pytest.mark.parametrize("rows", ["p,1,a,1.5\nq,0,a,2\nall,1,b,5", "p,1,a,1\nq,1,a,2\nOverall,2,b,3"])
def test_a_last_row_may_be_of_the_kind_all(rows, write):
    assert len(read_table(write(f"kind,flag,g,y\n{rows}\n"))) == 3


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.save(path)
    return path


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "#DIV/0!"), ("#N/A", "#N/A"), ("=1+1", "never calculated")]
)
def test_a_cell_without_a_value_is_not_a_missing_value(column, cell, message, tmp_path):
    rows = [["y", "f", "g"], [1, "a", 1], [2, "b", 2], [3, "a", 2]]
    rows[2][column] = cell
    path = workbook(tmp_path / "t.xlsx", rows)
    with pytest.raises(BootcoverError, match=f"{message}' in row 2"):
        build_design("y ~ f + (1 | g)", path, family="poisson")
    assert len(read_table(path, columns=[rows[0][column - 1]])) == 3


def test_a_formula_gives_its_stored_result(tmp_path):
    path = workbook(tmp_path / "draft.xlsx", [["a", "x"], [1, "=1+1"], [2, '=""']])
    with zipfile.ZipFile(path) as draft, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as calculated:
        for name in draft.namelist():
            part = re.sub(r"<f>1\+1</f><v.*?</c>", "<f>1+1</f><v>2</v></c>", draft.read(name).decode())
            calculated.writestr(name, part.replace('<c r="B3"', '<c r="B3" t="str"'))
    assert read_table(tmp_path / "t.xlsx", columns=["x"]).x.fillna(-1).tolist() == [2, -1]


def test_a_merged_cell_holds_in_each_of_its_rows(tmp_path):
    rows = [["Title"], ["g", "y"], ["a", 1], [None, 2], ["b", 3], [None, 4]]
    table = read_table(workbook(tmp_path / "t.xlsx", rows, ["A1:B1", "A3:A4"]))
    assert table.g.fillna("").tolist() == ["a", "a", "b", ""]


def test_a_row_of_units_does_not_turn_numbers_into_a_factor(write):
    path = write("y,dose,g\n,mg,\n" + "1,5,a\n2,10,a\n3,20,b\n" * 4)
    with pytest.raises(BootcoverError, match="'dose' looks numeric, but has 'mg' in row 1"):
        build_design("y ~ dose + (1 | g)", path, family="poisson")


def test_characters_that_cannot_be_seen_make_no_new_cluster(write):
    path = write("y,g\n1,North A\n2,North\u00a0A\n3,b\n4,\u200bb\n5,b\0\0\n6,\x1b[32mb\x1b[0m\n")
    assert build_design("y ~ (1 | g)", path, family="poisson").terms[0].levels.tolist() == ["b", "North A"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.text("abc", min_size=1, max_size=9), st.integers(-(10**9), 10**9)), min_size=1),
    st.booleans(),
    st.sampled_from(["left", "right", "center"]),
)
def test_any_printed_table_reads_back(tmp_path_factory, rows, index, justify):
    frame, path = pd.DataFrame(rows, columns=["site", "n"]), tmp_path_factory.getbasetemp() / "printed.txt"
    path.write_text(frame.to_string(index=index, justify=justify))
    assert read_table(path).to_dict("list") == frame.to_dict("list")


def test_a_cell_may_be_long_and_a_table_wide(write):
    polygon, more = "1 2," * 50_000, ",7" * 3_000
    table = read_table(write(f'x,shape{more}\n1,"{polygon}"{more}\n2,{more}\n'), columns=["x"])
    assert (table.x.tolist(), table["shape"][0]) == ([1, 2], polygon)


def test_a_quoted_separator_after_a_space_stays_in_its_cell(write):
    assert read_table(write('x, place\n1, "Bath, Avon"\n')).place[0] == "Bath, Avon"

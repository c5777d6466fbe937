"""`import` and `export`, in a shell within this process."""

import csv
import json
import os
import re
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from linda_client import Record, Unavailable
from linda_shell.completion import suggest
from linda_shell.files import cells, exporting
from linda_shell.output import Output
from linda_shell.session import Session
from linda_shell.source import Passage
from linda_shell.terminal import TerminalOutput


@pytest.fixture
def session(server, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Session(server.url, name, Output())) as session:
        yield session


@pytest.fixture
def run(session, capsys):
    """Run statements, giving their complaints."""

    def run(text):
        session.execute(Passage(text))
        printed = capsys.readouterr()
        assert printed.out == ""
        return printed.err

    return run


def stored(space):
    """As text, since 1 == 1.0 == True."""
    return repr([tuple(match) for match in space.rd_many(...)])


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


PLAIN = "code,town,n,price\n007,Köln,1,2.5\n12,Oslo,2,3\n"
SAVED = {
    "plain": PLAIN,
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "utf-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "windows-1252": PLAIN.encode("cp1252"),
    "decimal comma": PLAIN.replace(",", ";").replace(".", ","),
    "sep line": "sep=|\n" + PLAIN.replace(",", "|"),
    "title": "Sales, by town\n\n" + PLAIN.replace(",", ";"),
    "padded title": "Sales,,,\n,,,\n" + PLAIN,
    "empty rows": "\n" + PLAIN.replace("\n", "\n,,,\n\n"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "spaces": PLAIN.replace(",", ", "),
    "no header": PLAIN.partition("\n")[2],
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_csv_reads_the_same_however_it_was_saved(run, space, content):
    save("a.csv", content)
    assert "error" not in run('import a.csv as "sale"')
    assert stored(space) == repr([("sale", "007", "Köln", 1, 2.5), ("sale", "12", "Oslo", 2, 3.0)])


@pytest.mark.parametrize(
    ("content", "clauses", "tuples"),
    [
        ("n;x\n1;1.234\n2;1.234.567\n", "", [(1, 1234), (2, 1234567)]),
        ("n;x\n1,5;1.234\n", "", [(1.5, 1234)]),
        ("n,x\n1,1.234\n", "", [(1, 1.234)]),
        ("n;x\n1;1.234\n", 'decimal "."', [(1, 1.234)]),
        ("d,ok\n01/02/2024,TRUE\n13/02/2024,\n", "", [(date(2024, 2, 1), True), (date(2024, 2, 13), None)]),
        ("d\n01/02/2024 1:05 PM\n", "dates mdy", [(datetime(2024, 1, 2, 13, 5),)]),
        ('s,n\n"a\r\nb",1\n\'tis,2\n,3\n', "", [("a\r\nb", 1), ("'tis", 2), ("", 3)]),
        ('d\n15-Jan-2024\n"March 2, 2024"\n', "", [(date(2024, 1, 15),), (date(2024, 3, 2),)]),
        ('s, t, n\nx, "a, b", 1\n', "", [("x", "a, b", 1)]),
        ("tel,n\n+4930,1\n", "", [("+4930", 1)]),
        ("a,b\nc,d\n", "header true", [("c", "d")]),
        ("job,a\njob,b\n", "", [("job", "a"), ("job", "b")]),
        ("007,1,1.10\n", "as row(?int, 0, ?str, ?:Decimal)", [("row", 7, 0, "1", Decimal("1.10"))]),
        ("Town,x,Unit price\nOslo,y,2\n", "as (?unit_price:float, ?town)", [(2.0, "Oslo")]),
        ("1,,[1]\n", "as (?int, ?n:int|None, ?list)", [(1, None, [1])]),
        ("", "", []),
    ],
)
def test_columns_get_their_types(run, space, content, clauses, tuples):
    save("a.csv", content)
    assert re.fullmatch(r"(warning: line 1, .* is taken as (the header|data); .*\n)?", run(f"import a.csv {clauses}"))
    assert stored(space) == repr(tuples)


@pytest.mark.parametrize(
    ("content", "clauses", "told", "count"),
    [
        (
            "Alice,n/a\nBob,12\n",
            "",
            ['"n/a"], is taken as the header; if it is not, add `header false`'],
            1,
        ),
        ("town,2023\nOslo,1\n", "", ['line 1, ["town", "2023"], is taken as data; if it is not, add `header true`'], 2),
        ("kind,x\nkind,y\n", "", ["is taken as data"], 2),
        ("Al,,\nBo,n/a,-\nCy,1,2\n", "", ["line 2, ", "the text above line 2 is skipped as a title"], 1),
        ("Sales\nn,m\n1,2\n", "header true", ["the text above line 2 is skipped as a title"], 1),
        ("Sales\nn,m\n1,2\n", "header true skip 1", [], 1),
        ("Alice,1\nBob,12\n", "header false", [], 2),
        ("name,n\nBob,12\n", "as (?name, ?n)", [], 1),
    ],
)
def test_a_guess_about_the_first_rows_is_told(run, space, content, clauses, told, count):
    save("a.csv", content)
    warnings = run(f"import a.csv {clauses}").splitlines()
    assert all(part in warning for part, warning in zip(told, warnings, strict=True))
    assert space.count(...) == count


@pytest.mark.parametrize(
    ("template", "complaint", "tuples"),
    [
        ("sale(?quantity:int, ?price:int)", 'error: a.csv: column "Price" would fill ?quantity, not ?price;', []),
        ("(?int, ?price)", 'error: a.csv: column "Price" would fill another formal, not ?price;', []),
        ("(?qty, ?price, ...)", 'error: a.csv: column "qty" would fill ?price, not ?qty;', []),
        ("(?price, ?quantity)", "warning: the header does not have ?quantity at its position", [(20, 3)]),
        ("(?qty, ...)", "warning: the header does not have ?qty at its position", [(20, 3)]),
        ("(?qty, ?price)", "", [(3, 20)]),
        ("(?price, ?int)", "", [(20, 3)]),
        ("(?a, ?b)", "", [(20, 3)]),
    ],
)
def test_a_header_that_names_only_some_formals_is_not_ignored(run, space, template, complaint, tuples):
    save("a.csv", "Price,qty\n20,3\n")
    said = run(f"import a.csv as {template} header true")
    assert said.startswith(complaint) and bool(said) == bool(complaint)
    assert stored(space) == repr(tuples)


def test_a_row_of_totals_is_pointed_out(run):
    save("a.csv", "town,n\nOslo,1\nTotal,1\n")
    assert "line 3 looks like a row of totals" in run("import a.csv")


def test_the_last_row_counts_towards_a_type(run, space):
    save("a.csv", "n,m\n" + "1,1\n" * 600 + "n/a,0.5\n")
    assert 'column "n" is read as text, because of "n/a" on line 602' in run("import a.csv")
    assert repr(tuple(space.rdp(...))) == repr(("1", 1.0))


@pytest.mark.parametrize(
    ("statement", "content", "complaint"),
    [
        ("a.csv", "n;x\n1;1.234\n", 'line 2: "1.234" in column "x" could be 1.234 or 1234; add `decimal "."` or'),
        ("a.csv", "d\n01/02/2024\n", 'could be 2024-02-01 or 2024-01-02; add `dates "dmy"` or `dates "mdy"`'),
        ("a.csv", "a,b\nc,d\n", "could be a header or data; add `header true` or `header false`"),
        ("a.csv", "price\n1,5\n2,5\n", '`separator ";"` if the file has one column'),
        ("a.csv", 'a,n\n"x\ny",1\nz,2,3\n', "line 4: expected 2 cells"),
        ("a.csv", "a,n\nx,1\ny\n", "line 3: expected 2 cells"),
        ("a.csv", 'a,n\nx,1\n"y,2\nz,3\n', "line 3: this is not CSV"),
        ("a.csv encoding 'utf-8'", "a,n\né,1\n".encode() + b"\xff,2\n", "line 3: this is not utf-8"),
        ("a.csv as (?a, ?n:int)", "a,n\nx,1\ny,1.5\n", 'line 3: "1.5" in column "n" is not int'),
        ("a.csv", b"PK\x03\x04", "save it as CSV"),
        ("a.csv encoding nope", "1", "there is no encoding nope"),
        ("a.jsonl", '["a"]\n\n["b",\n', "line 3: malformed JSON"),
        ("a.jsonl", '["a"]\n{"b": 1}\n', "line 2: expected an array"),
        ("a.jsonl", '["a"]\n[]\n', "line 2: "),
        ("a.jsonl", '["Seen", 1]\n["Seen", "x"]\n', "line 2: "),
        ("a.jsonl as (?int)", '[1]\n["x"]\n', "line 2: field 0 is the str"),
        ("a.txt", "1", "must end in .jsonl"),
    ],
)
def test_a_bad_or_ambiguous_file_is_named_and_stores_nothing(run, space, statement, content, complaint):
    save(statement.split()[0], content)
    assert complaint in run(f"advertise Seen(n:int); import {statement}")
    assert space.count(...) == 0


def test_json_lines_lose_nothing(run, space):
    scalars = (None, True, 2**70, 1.0, float("inf"), "\x1b\u2028", b"\0", Decimal("1.10"), UUID(int=1), timedelta(1))
    space.out_many([scalars, ([(1,)], {1: {2}}, {"$int": 1}, Record("P", {"x": 1}), datetime(2000, 1, 1, tzinfo=UTC))])
    before = stored(space)
    assert run('export "a b.jsonl"') == ""
    space.drop()
    assert run('import "a b.jsonl"') == ""
    assert stored(space) == before


@pytest.mark.parametrize("file", ["2024-in(1).csv", "./a.tsv"])
def test_exported_cells_are_no_formulas_and_come_back(run, space, file):
    texts = ["=1+1", "+1", "-x", "@a", "\t=1", " =1", "'=1", "'", "", "007", "12", "TRUE", 'a;"b"\r\nc', "2024-01-02"]
    space.out_many([*(("t", text) for text in texts), ("n", -5, 1.234, None, date(2024, 1, 2), False), ("x",)])
    before = stored(space)
    assert run(f"export {file}") == ""
    with open(file, encoding="utf-8-sig", newline="") as lines:
        written = [cell for row in csv.reader(lines, delimiter=",\t"["tsv" in file]) for cell in row]
    assert [cell for cell in written if cell.lstrip().startswith(tuple("=+-@"))] == ["-5"]
    space.drop()
    assert run(f"import {file}") == ""
    assert stored(space) == before


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("'=-1.,e \t\ra"))
@example("\uff1d1")
def test_any_text_comes_back_from_its_cell(text):
    cell = cells.written(text)
    assert cells.is_text(cell) and cell.lstrip()[0] not in "=+-@\uff1d"
    assert cells.unguarded(cell) == text


def test_export_pages_through_the_matches_of_a_template_and_guard(run, space):
    space.out_many([("other",), *(("n", n) for n in range(6000))])
    assert run('low = 10; export a.csv ("n", ?n) where n >= low') == ""
    lines = Path("a.csv").read_text("utf-8-sig").splitlines()
    assert lines == ['"field 0","n"', *(f'"n",{n}' for n in range(10, 6000))]


def test_a_failed_export_leaves_the_old_file(run, space, monkeypatch):
    def fail_after_one(*_):
        yield ("a",)
        raise Unavailable("the server went away")

    monkeypatch.setattr(exporting, "_matches", fail_after_one)
    save("a.jsonl", "old")
    assert "went away" in run("export a.jsonl")
    assert (os.listdir(), Path("a.jsonl").read_text()) == (["a.jsonl"], "old")


@pytest.mark.parametrize("statement", ["import no.csv", "export no/a.csv"])
def test_a_missing_file_is_the_statements_error(run, statement):
    assert run(statement).startswith(f"error: {Path(statement.split()[1])}: No such file")


def test_an_abort_undoes_an_import(run, space):
    save("a.jsonl", "[1]\n")
    assert run("begin; import a.jsonl; abort") == ""
    assert space.count(...) == 0


def test_tab_completes_a_files_name(session):
    save("prices.csv", "")
    assert suggest("import prices.c", session) == ("prices.c", [("prices.csv", "")])


def test_a_terminal_shows_progress(server, name, session, monkeypatch, capsys):
    for variable, value in {"FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(variable, value)
    save("a.jsonl", "[1]\n")
    with closing(Session(server.url, name, TerminalOutput())) as shell:
        shell.execute(Passage("import a.jsonl; export b.csv"))
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("checking", "storing", "writing", "100%", "imported 1 tuple"))


def test_a_jsonl_file_has_an_array_a_line_and_may_be_given_a_label(run, space):
    space.out_many([("a", 1), (2.5,)])
    assert run("export a.jsonl") == ""
    assert [json.loads(line) for line in Path("a.jsonl").read_text("utf-8").splitlines()] == [["a", 1], [2.5]]
    space.drop()
    assert run('import a.jsonl as "row"') == ""
    assert stored(space) == repr([("row", "a", 1), ("row", 2.5)])

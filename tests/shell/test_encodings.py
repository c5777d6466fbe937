"""A file's bytes give the same text in each encoding that `import` finds by itself, however short or odd the file."""

import pytest

from linda_shell.files.formats import BadLine
from linda_shell.files.text import TextFile
from linda_shell.output import Output

UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
WESTERN = ["", "7", "12\n", "76;ß", "é", "a,n\r\nKöln,€5\r\n\x1a", "GIF89a,é\n", '<meta charset="cp1251">,é\n']
WESTERN += ["a,1\n" * 60_000 + "x,é"]
OTHERS = ["a," + "日本語" * 500, "a,Москва\n", "a," + "🙂" * 500]


def read(folder, data):
    (folder / "a.csv").write_bytes(data)
    return "".join(TextFile(folder / "a.csv", None, Output(), lambda _: None).lines())


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_read_without_a_word(tmp_path, capsys, encoding, mark):
    for text in WESTERN + OTHERS:
        assert read(tmp_path, (mark + text).encode(encoding)) == text
    assert capsys.readouterr().err == ""


def test_windows_1252_is_read_with_a_warning(tmp_path, capsys):
    for text in WESTERN:
        assert read(tmp_path, text.encode("cp1252")) == text
        assert ("read as Windows-1252" in capsys.readouterr().err) != text.isascii()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("é\n".encode() + b"\xff", "UTF-8 (line 2: byte 0xff, invalid start byte)"),
        ("a\n\né".encode("utf-8-sig")[:-1], "UTF-8 (line 3: byte 0xc3, unexpected end of data)"),
        ("\ufeffa\nb".encode("utf-16-le")[:-1], "UTF-16 (line 2: byte 0x62, truncated data)"),
    ],
)
def test_a_damaged_file_is_read_with_a_warning_that_says_where(tmp_path, capsys, data, cause):
    assert read(tmp_path, data) == data.decode("cp1252")
    assert f"is damaged or is not {cause}, so it is read as Windows-1252" in capsys.readouterr().err


def test_a_file_that_no_encoding_fits_is_refused_at_its_line(tmp_path, caplog):
    with pytest.raises(BadLine, match="line 2: this is not utf-8"):
        read(tmp_path, "Á\n".encode() + b"\xff")  # Windows-1252 lacks the second byte of Á
    assert not caplog.records

"""A file's bytes give the same text in each encoding that `import` finds by itself, however short or odd the file."""

import pytest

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


def test_damaged_utf_8_is_read_as_windows_1252_with_a_warning(tmp_path, capsys):
    assert read(tmp_path, "é,".encode() + b"\xff") == "Ã©,ÿ"
    assert "read as Windows-1252" in capsys.readouterr().err

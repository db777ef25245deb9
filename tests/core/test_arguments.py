import pytest

from ferrule.core.arguments import split_gnu, split_windows


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"a b c" d\te\r\n', ["a b c", "d", "e"]),
        (r'"ab\"c" "\\" d', ['ab"c', "\\", "d"]),
        (r'a\\\b d"e f"g h', [r"a\\\b", "de fg", "h"]),
        (r"a\\\"b c", [r"a\"b", "c"]),
        (r'a\\\\"b c" d', [r"a\\b c", "d"]),
        ('a"b"" c d', ['ab" c d']),
        ('"" x ""', ["", "x", ""]),
        ('"a" "b"\n"c"', ["a", "b", "c"]),
        ("no\u00a0break", ["no\u00a0break"]),
    ],
)
def test_windows_quoting(text, words):
    assert split_windows(text) == words


@pytest.mark.parametrize(
    ("text", "words"),
    [(r"a\ b c", ["a b", "c"]), (r'"a\\b c.o"', [r"a\b c.o"]), ("'it is' x\"y z\"\n", ["it is", "xy z"])],
)
def test_gnu_quoting(text, words):
    assert split_gnu(text) == words

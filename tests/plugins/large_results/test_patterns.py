import sys

import pytest

from kota_core import ToolError
from kota_large_results._excerpts import matches

TEXT = "first\n\n" + "é " * 3000 + "Needle 42" + " x" * 3000 + "\nlast needle\n" + "a" * 500


@pytest.mark.parametrize("pattern", ["needle", r"needle \d+", "^last", "^$", "(a+)+b"])
def test_grep_finds_the_same_where_re2_has_no_wheel(monkeypatch, pattern):
    def lines():
        return [(each["line"], "needle" in each["text"].lower()) for each in matches(TEXT, pattern, 0, 5000)["matches"]]

    expected = lines()
    monkeypatch.setitem(sys.modules, "re2", None)
    assert lines() == expected
    with pytest.raises(ToolError, match="RE2 syntax"):
        matches(TEXT, "(", 0, 5000)

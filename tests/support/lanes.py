"""The quick lane, which plain `pytest` runs, and the slower ones, each named by a marker and a nox session."""

SLOWER = {"slow", "install", "replicas", "windows", "clients"}

in_quick_lane = False
"""Whether the running test is. conftest.py sets it."""


def refuse_in_quick_lane(what):
    assert not in_quick_lane, f"This test needs {what}. Mark it with @pytest.mark.slow."

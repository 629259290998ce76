"""How a project's files stand against what the home keeps of them."""

from collections.abc import Callable, Iterable
from pathlib import Path

from kota_core import JSON, ConfigError
from kota_projects._places import FILE_NAME, LOCK_NAME, Place, has_file
from kota_projects._project import Project, RuleTables
from kota_projects._reading import MOST_FILE_BYTES, MOST_LOCK_BYTES, MOST_RULES, parse, read_text, rules_in
from kota_projects._records import Records

# For a project whose rules are lost.
_NOTHING_RUNS = RuleTables([{"name": "until `kota trust` has been run again", "then": "deny"}], True)


def project_at(place: Place, records: Records, warn: Callable[[str], None]) -> Project | None:
    holder = next(filter(has_file, dict.fromkeys(place)), None)
    if holder is None and not any(map(records.knows, dict.fromkeys(place))):
        return None
    file, text, problem, written = (holder or place.root) / FILE_NAME, None, None, []
    try:
        text = read_text(file, MOST_FILE_BYTES) if holder else None
        written = rules_in(parse(text or ""))
    except (ConfigError, OSError) as error:
        problem = _without_path(error, file)
    try:
        return _judged(place, file, text, problem, written, records, warn)
    except (ConfigError, KeyError) as error:
        problem = str(error) if isinstance(error, ConfigError) else "what KOTA keeps of it is damaged."
        return Project(root=place.root, main=place.main, file=file, text=text, problem=problem, rules=[_NOTHING_RUNS])


def _judged(
    place: Place,
    file: Path,
    text: str | None,
    problem: str | None,
    written: list[JSON],
    records: Records,
    warn: Callable[[str], None],
) -> Project:
    seen = records.seen(place.root)
    # A worktree whose link has been cut keeps the rules of its main checkout, and none of the trust.
    former_main = Path(seen.get("main", place.main)) if place.main == place.root else place.main
    own = records.accepted(place.root)
    mains = records.accepted(former_main) if former_main != place.root else None
    candidates = [each for each in (own, mains if former_main == place.main else None) if each and each.text == text]
    try:
        lock = read_text(file.with_name(LOCK_NAME), MOST_LOCK_BYTES) if candidates else None
    except (ConfigError, OSError) as error:
        lock, candidates, problem = None, [], _without_path(error, file)
    match = next((each for each in candidates if each.lock == lock), None)
    trusted = rules_in(accepted.document) if (accepted := own or mains) else []
    trusted = _joined(trusted, rules_in(match.document) if match else [])
    held = _joined(seen.get("rules", []), (each for each in written if each not in trusted))[: 2 * MOST_RULES]
    if held != seen.get("rules", []) or (place.main != place.root and not seen):
        try:
            records.note_seen(place.root, held, former_main)
        except ConfigError as error:
            warn(f"A project's rules could not be kept for later sessions. {error}")
    inherited = records.seen(former_main).get("rules", []) if former_main != place.root and not own else []
    others = [each for each in _joined(written, held, inherited) if each not in trusted]
    return Project(
        root=place.root,
        main=place.main,
        file=file,
        text=text,
        problem=problem,
        accepted=match or accepted,
        is_trusted=match is not None,
        rules=[each for each in (RuleTables(trusted, True), RuleTables(others, False)) if each.tables],
    )


def _joined(*lists: Iterable[JSON]) -> list[JSON]:
    return list({repr(rule): rule for each in lists for rule in each}.values())


def _without_path(error: Exception, file: Path) -> str:
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror}). Check its mode."
    return str(error).removeprefix(f"{file}: ").removeprefix(f"{file.name}: ")

"""A description's operations: from the cache while its files are unchanged, and else from the parsing process."""

import asyncio
import contextlib
import sys
from pathlib import Path

from attrs import asdict, frozen

from kota_core import JSON, ConfigError, KotaError, TextFile, decode_json, encode_json
from kota_openapi._description.sources import Job, Sources, Unreachable, Unusable, digest


@frozen
class Loaded:
    facts: JSON
    operations: dict[str, JSON]


async def load(job: Job, cache_dir: Path) -> Loaded:
    """Raises `ConfigError`."""
    path, loaded = await asyncio.to_thread(_cached, job, cache_dir)
    if loaded is None:
        output = await _parse_elsewhere(job)
        loaded = await asyncio.to_thread(_decoded, output)
        await asyncio.to_thread(_keep, path, output)
    if not loaded.operations:
        raise ConfigError(
            " ".join(["openapi: the description has no usable operation.", *loaded.facts["warnings"][:3]])
        )
    return loaded


def _cached(job: Job, cache_dir: Path) -> tuple[Path, Loaded | None]:
    # What other code made of the description is of no use.
    code = [digest(file.read_bytes()) for file in sorted(Path(__file__).parent.glob("*.py"))]
    path = cache_dir / "openapi" / f"{digest(encode_json([code, job.location, job.fixed]))[:32]}.jsonl"
    try:
        loaded = _decoded(path.read_bytes())
        is_whole = len(loaded.operations) == loaded.facts["count"]
        return path, loaded if is_whole and _is_current(job, loaded.facts["digests"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return path, None


def _is_current(job: Job, digests: dict[str, str | None]) -> bool:
    with contextlib.closing(Sources(job)) as sources:
        for name in digests:
            try:
                sources.read(name)
            except Unreachable:  # the API may be up though its description is not
                return True
            except Unusable:
                pass
        return sources.digests == digests


def _decoded(output: bytes) -> Loaded:
    """Line by line, which lets other threads run."""
    facts, *operations = map(decode_json, output.split(b"\n"))
    if "error" in facts:
        raise ConfigError(f"openapi: {facts['error'].rstrip('.')}. Check the description and its address.")
    return Loaded(facts, {each["tool"]["name"]: each for each in operations})


def _keep(path: Path, output: bytes) -> None:
    with contextlib.suppress(OSError, KotaError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        TextFile(path).update_text(lambda _: output.decode())


async def _parse_elsewhere(job: Job) -> bytes:
    pipe = asyncio.subprocess.PIPE
    command = [sys.executable, "-P", "-m", "kota_openapi._description"]
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, complaint = await process.communicate(encode_json(asdict(job)))
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        said = complaint.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise ConfigError(f"openapi: the description is malformed, or needs too much memory ({said}). Check it.")
    return output

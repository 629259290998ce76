"""The conversation of `kota add --registry` and `kota add --mcpb`."""

import shlex
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from attrs import frozen

from kota_core import JSON, Gateway, KotaError, ask_yes_or_no, printable
from kota_registry._api import Registry, objects
from kota_registry._archive import Archive, download
from kota_registry._entries import program_entry, remote_entry
from kota_registry._inputs import Inputs, Unfit, ask
from kota_registry._manifests import bundle_entry, refuse_another_platform
from kota_secrets import WritableSecrets

BY_HAND = "Add it by hand as its README says, with `kota add NAME -- COMMAND` or `kota add NAME URL`."
MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


@frozen
class _Form:
    """One way to run a server."""

    entry: Callable[[Inputs], JSON]
    archive: Archive | None = None


def listed_entry(gateway: Gateway, arguments: Namespace, name: str) -> JSON:
    listed, _, version = arguments.registry.partition("@")
    server, is_deprecated = gateway.service(Registry).listing(listed, version or "latest")
    heading = f"{listed} {server.get('version')}" + (", which is deprecated," if is_deprecated else "")
    refusals: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        for kind, prepare in forms_of(gateway, server, Path(scratch, "download")):
            try:
                if arguments.via in (None, kind):
                    (form := prepare()).entry(_inputs(arguments, name, asks=False))
                    _tell(*refusals)
                    break
            except (Unfit, *MALFORMED) as error:
                refusals.append(f"Its {kind[:20]} form cannot be used: {reason_of(error)}.")
        else:
            lacking = f"It has no {arguments.via or 'npm, pypi, oci, mcpb or remote'} form."
            other = ["Leave out --via to try the others."] if arguments.via else []
            raise KotaError(printable(" ".join([*(dict.fromkeys(refusals) or [lacking]), *other, BY_HAND])))
        return _agreed(gateway, arguments, name, form, heading, server.get("description"))


def bundled_entry(gateway: Gateway, arguments: Namespace, name: str) -> JSON:
    try:
        form = _of_archive(archive := Archive(Path(arguments.mcpb).expanduser(), gateway.home))
        form.entry(_inputs(arguments, name, asks=False))
    except (Unfit, *MALFORMED) as error:
        raise KotaError(printable(f"{arguments.mcpb} cannot be used: {reason_of(error)}. {BY_HAND}")) from None
    manifest = archive.manifest
    heading = f"{manifest.get('name')} {manifest.get('version')}"
    return _agreed(gateway, arguments, name, form, heading, manifest.get("description"))


def reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, Unfit) else f"it is malformed ({error})"


def forms_of(gateway: Gateway, server: JSON, target: Path) -> Iterator[tuple[str, Callable[[], _Form]]]:
    """Bundles come last, since one must be downloaded before it can be judged."""
    packages = objects(server.get("packages"))
    for package in (each for each in packages if each.get("registryType") != "mcpb"):
        yield str(package.get("registryType")), partial(_Form, partial(program_entry, package))
    for remote in objects(server.get("remotes")):
        yield "remote", partial(_Form, partial(remote_entry, remote))
    for package in (each for each in packages if each.get("registryType") == "mcpb"):
        yield "mcpb", partial(_downloaded, gateway, package, target)


def _downloaded(gateway: Gateway, package: JSON, target: Path) -> _Form:
    refuse_another_platform(package["identifier"])
    if not package.get("fileSha256"):
        raise Unfit("it has no fileSha256 to check the download by")
    download(gateway, package["identifier"], target)
    if (archive := Archive(target, gateway.home)).digest != package["fileSha256"].lower():
        raise Unfit("the download is not the file that the listing names by its fileSha256")
    return _of_archive(archive)


def _of_archive(archive: Archive) -> _Form:
    return _Form(partial(bundle_entry, archive.manifest, archive.folder), archive)


def _inputs(arguments: Namespace, name: str, *, asks: bool) -> Inputs:
    given = {key: value.strip() for key, value in [*(arguments.env or ()), *(arguments.header or ())]}
    return Inputs(name, given, arguments.merged, asks=asks)


def _tell(*lines: str) -> None:
    for line in dict.fromkeys(lines):
        print(printable(line), file=sys.stderr)


def _agreed(gateway: Gateway, arguments: Namespace, name: str, form: _Form, heading: str, about: object) -> JSON:
    try:
        entry = form.entry(inputs := _inputs(arguments, name, asks=True))
    except Unfit as error:
        raise KotaError(f"Nothing was written: {error}. {BY_HAND}") from None
    if "url" in entry:
        for key in inputs.unused.keys() & dict(arguments.env or ()).keys():
            raise KotaError(f"Its remote form has no value named {key}. For a header of your own, use --header.")
        entry["headers"] |= inputs.rest()
    merged = arguments.merged(entry)
    _tell(heading, *_described(entry, merged, inputs))
    sandbox = merged.get("sandbox")
    if not arguments.yes:
        if not ask_yes_or_no("Add it?"):
            raise KotaError("Nothing was written. To add it without a question, give --yes.")
        can_be_confined = entry.get("command") not in (None, "docker") and "sandbox" not in merged
        if can_be_confined and ask_yes_or_no("Run it in a sandbox?"):
            hosts = (ask("Which hosts may it reach? Enter for none:") or "").replace(",", " ").split()
            arguments.sandbox, arguments.network, sandbox = True, hosts, True
    if archive := form.archive:
        archive.unpack(entry["command"])
        if sandbox:  # it must read its own files, and no longer those of an earlier version
            read = sandbox.get("read", ()) if isinstance(sandbox, dict) else ()
            arguments.read = [
                *(each for each in read if Path(each).parent != archive.folder.parent),
                str(archive.folder),
            ]
    for key, value in inputs.secrets.items():
        gateway.service(WritableSecrets).set(key, value)
    return entry | {"description": summary_of(about)}


def summary_of(description: object) -> str:
    return printable(str(description or ""))[:200].replace("${", "$ {")


def _described(entry: JSON, merged: JSON, inputs: Inputs) -> Iterator[str]:
    yield f"  is at {entry['url']}" if "url" in entry else f"  runs {shlex.join([entry['command'], *entry['args']])}"
    for key, value in (merged.get("env") or merged.get("headers") or {}).items():
        # The value of one that is kept may be a secret in plain text.
        yield f"  with {key} as before" if key in inputs.kept_names else f"  with {key}={value}"
    if optional := [name + " (secret)" * is_secret for name, is_secret in inputs.left_out.items()]:
        yield f"  without the optional {', '.join(optional)}. To be asked for one, add --env NAME="

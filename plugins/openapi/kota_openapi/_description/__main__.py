"""Reads a `Job` on stdin, and prints lines of JSON: the facts of the description, and then each operation."""

import contextlib
import gc
import sys

from kota_core import KotaError, decode_json, encode_json
from kota_openapi._description.documents import Documents
from kota_openapi._description.operations import Description
from kota_openapi._description.sources import Job, Sources

_MOST_MEMORY = 2 << 30


def main() -> None:
    gc.disable()  # nearly all that is made stays until the end
    if sys.platform == "linux":  # a few lines of YAML aliases can stand for gigabytes
        import resource

        with contextlib.suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    job = Job(**decode_json(sys.stdin.buffer.read()))
    sources = Sources(job)
    try:
        description = Description(Documents(sources), job.fixed)
        operations = [encode_json(each) for each in description.operations()]
    except KotaError as error:
        sys.stdout.buffer.write(encode_json({"error": str(error)}))
        return
    facts = {
        "digests": sources.digests,
        "servers": description.servers,
        "token_url": description.token_url(),
        "keys": description.keys,
        "fixed": sorted(description.fixed),
        "warnings": description.warnings,
        "count": len(operations),
    }
    sys.stdout.buffer.write(b"\n".join([encode_json(facts), *operations]))


if __name__ == "__main__":
    main()

"""The bytes of a description, and of the files that it refers to."""

import hashlib
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urljoin

import httpx2
from attrs import frozen

from kota_core import KotaError, http_client_options
from kota_openapi._addresses import origin, same_origin
from kota_openapi._entry import is_url

_MOST_BYTES = 64 << 20
_MOST_FILES = 5000
_MOST_REDIRECTS = 5
_ENDINGS = (".json", ".yaml", ".yml")


class Unusable(KotaError):
    """A fault of the description, or of one operation."""


class Unreachable(Unusable):
    """Its server did not give it, though it may later."""


@frozen(kw_only=True, repr=False)
class Job:
    """What to read, and how."""

    location: str
    home: str
    environ: dict[str, str]
    headers: dict[str, str]
    query: dict[str, str]
    """These two are sent only if the description's server refuses without them."""
    fixed: list[str]
    """The parameters that the entry sets, each as `header:name`, `query:name` or `cookie:name`, in lower case."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Sources:
    """A file is named by its address relative to the description, which is itself ""."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._bytes_left = _MOST_BYTES
        self.digests: dict[str, str | None] = {}
        """Of each file that was asked for; None if it could not be read."""

    def read(self, name: str) -> bytes:
        if len(self.digests) >= _MOST_FILES:
            raise Unusable(f"the description has more than {_MOST_FILES:,} files")
        self.digests[name] = None
        data = self._download(name) if is_url(self._job.location) else self._open(name)
        self._check_size(len(data))
        self._bytes_left -= len(data)
        self.digests[name] = digest(data)
        return data

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def _check_size(self, size: int) -> None:
        if size > self._bytes_left:
            raise Unusable(f"the description is larger than {_MOST_BYTES >> 20} MB")

    def _open(self, name: str) -> bytes:
        path = Path(self._job.location)
        try:
            if name:
                folder, home = path.parent.resolve(), Path(self._job.home).resolve()
                path = (folder / unquote(name)).resolve()
                if is_url(name) or not path.is_relative_to(folder):
                    raise Unusable(f"{name} is outside the description's folder, and is not read")
                is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
                if is_hidden or path.suffix.lower() not in _ENDINGS:
                    raise Unusable(f"{name} is hidden, or not named as JSON or YAML, and is not read")
                if path.is_relative_to(home) and home.is_relative_to(folder):
                    raise Unusable(f"{name} is among KOTA's files. Give the description a folder of its own")
            if not path.is_file():
                raise Unusable(f"{path} is not a file")
            self._check_size(path.stat().st_size)
            return path.read_bytes()
        except OSError as error:
            raise Unusable(f"{path} cannot be read: {error.strerror}") from None

    @cached_property
    def _client(self) -> httpx2.Client:
        return httpx2.Client(timeout=20, **http_client_options(self._job.environ, self._job.location))

    def _download(self, name: str) -> bytes:
        job, signs_in = self._job, False
        if not origin(job.location):
            raise Unusable("it is neither a file nor an http(s) address")
        url = urljoin(job.location, name)
        for _ in range(_MOST_REDIRECTS + 2):
            if not same_origin(url, job.location):
                raise Unusable(f"it leads to {url.partition('?')[0]}, on another host, which is not read")
            try:
                address = httpx2.URL(url).copy_merge_params(job.query) if signs_in and job.query else url
                with self._client.stream("GET", address, headers=job.headers if signs_in else {}) as response:
                    if response.is_success:
                        data = bytearray()
                        for chunk in response.iter_bytes():
                            data += chunk
                            self._check_size(len(data))
                        return bytes(data)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise Unreachable(f"{name or 'it'} cannot be fetched: {error or type(error).__name__}") from None
            if response.has_redirect_location:
                url = urljoin(url, response.headers["location"])
            elif response.status_code in (401, 403, 404) and not signs_in and (job.headers or job.query):
                signs_in = True
            else:
                fault = Unreachable if response.status_code >= 429 else Unusable
                raise fault(f"the request for {name or 'it'} got HTTP {response.status_code}")
        raise Unusable(f"{name or 'it'} redirects too often")

"""`kota add NAME --openapi`."""

import os
from argparse import ArgumentParser, Namespace

from kota_core import JSON, Gateway, KotaError
from kota_openapi._entry import is_url


class FromDescription:
    flag = "--openapi"

    def configure(self, parser: ArgumentParser) -> None:
        parser.add_argument(self.flag, metavar="URL|FILE", help="add the REST API that has this description")
        parser.add_argument("--base-url", metavar="URL", help="where that API is, if not where its description says")

    def default_name(self, arguments: Namespace) -> None:
        return None

    def entry(self, gateway: Gateway, arguments: Namespace, name: str) -> JSON:
        location = arguments.openapi
        if arguments.env:
            raise KotaError("--env is for a program. For a REST API's token, use --header.")
        if not is_url(location) and "${" not in location:
            location = os.path.abspath(os.path.expanduser(location))
            if not os.path.isfile(location):
                raise KotaError(f"{location}: no such file. Give the description's file, or its URL with https://.")
        headers = {header: value.strip() for header, value in arguments.header or ()}
        return {"openapi": location, "baseUrl": arguments.base_url, "headers": headers}

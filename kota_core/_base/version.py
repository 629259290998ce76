"""The core's version."""

from importlib import metadata

VERSION = metadata.version("kota-core")

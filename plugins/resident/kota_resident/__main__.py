"""The resident's process, as a stub starts it."""

import os
import sys

if sys.platform != "win32":
    if os.fork():  # as it exits, opencode ends every descendant of its servers
        os._exit(0)
    os.setsid()
    # What its starter's client has left open is not the resident's to keep.
    for descriptor in [number for number in map(int, os.listdir("/dev/fd")) if number > 2]:
        os.closerange(descriptor, descriptor + 1)

from kota_resident._launch import launch

launch()

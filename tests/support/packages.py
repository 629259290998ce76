"""Plugins laid out as pip leaves them, in a folder that a test puts on PYTHONPATH."""

import textwrap


def install_plugin(site, key, source, *, package=None, keywords="", requires=()):
    """The module records its import in `site / "imported"`."""
    package = package or f"test-{key}"
    module = package.replace("-", "_")
    info = site / f"{module}-1.0.dist-info"
    info.mkdir(parents=True)
    fields = [f"Name: {package}", "Version: 1.0", f"Summary: About {key}", f"Keywords: {keywords}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requires]
    (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.4", *fields, ""]))
    (info / "entry_points.txt").write_text(f"[kota]\n{key} = {module}\n")
    record = f"with open({str(site / 'imported')!r}, 'a') as file: file.write({key!r} + ' ')"
    (site / f"{module}.py").write_text(f"{record}\nfrom kota_core import *\n{textwrap.dedent(source)}")


def imported(site):
    return set((site / "imported").read_text().split()) if (site / "imported").exists() else set()


PING = '''
def ping() -> str:
    """Answer."""
    return "pong"

@hookimpl
def kota_register(bundle):
    bundle.add_tool(ping, read_only=True)
'''

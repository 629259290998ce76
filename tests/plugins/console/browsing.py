"""Chromium on the console."""

import contextlib
import os

from playwright.sync_api import expect, sync_playwright
from support.servers import DOWNLOADS, QUIET_CHROMIUM, download_once, need


@contextlib.contextmanager
def browsing(url, **options):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            args=QUIET_CHROMIUM, executable_path=need("chromium"), chromium_sandbox=os.geteuid() != 0
        ).new_page(**options)
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(url.partition("/ui")[0]) or problems.append(request.url)
        )
        page.goto(url)
        yield page
        assert not problems and not page.locator("img[src=x]").count()


def go(page, title):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def inspect(page, name):
    """It passes axe-core, and does not scroll sideways. CONSOLE_SCREENSHOTS names a folder for its picture."""
    folder = DOWNLOADS / "axe"
    download_once("axe", [need("npm"), "install", "--silent", "--prefix", str(folder), "axe-core@4"])
    if pictures := os.environ.get("CONSOLE_SCREENSHOTS"):
        page.screenshot(path=f"{pictures}/{name}.png")
    if not page.evaluate("'axe' in window"):
        page.evaluate((folder / "node_modules/axe-core/axe.min.js").read_text())
    violations = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
    assert not violations, [
        (each["id"], each["nodes"][0]["failureSummary"], each["nodes"][0]["html"]) for each in violations
    ]
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

"""A real Chromium that can reach nothing but the page."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def opened(path, **options):
    """The page, and a list that collects its errors and its requests."""
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, events = browser.new_page(offline=True, **options), []
        page.on("pageerror", events.append)
        page.on("console", events.append)
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        yield page, events
        browser.close()

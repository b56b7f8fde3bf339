"""A headless Chromium for Playwright."""

import os
import shutil

# The headless shell draws no window of its own, and so takes half the time to open a page.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)


def find_browser():
    """The path in UPGATE_BROWSER or of a system Chromium. None leaves the choice to Playwright."""
    return os.environ.get("UPGATE_BROWSER") or next(filter(None, map(shutil.which, NAMES)), None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_browser(), args=QUIET)

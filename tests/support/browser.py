"""Opening a page in Chromium."""

import os
import shutil
import subprocess

import pytest


def dump_page_dom(path):
    """The document after its scripts have run. Skips the test without the browser."""
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={path.parent}/profile"]
    flags += ["--window-size=1100,900", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    return subprocess.run(
        [browser, *flags, path.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()

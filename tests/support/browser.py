"""Headless Chromium, kept off the network."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,950""".split()


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        no_hosts = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in (*FLAGS, no_hosts, f"--user-data-dir={profile}", *as_root):
            options.add_argument(flag)
        driver = shutil.which("chromedriver")
        assert driver, "chromedriver is not installed"  # without one, selenium would download its own
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield browser


def settle(browser):
    WebDriverWait(browser, 60, 0.05).until(lambda _: browser.execute_script("return document.body.ariaBusy") == "false")


def visit(browser, path, place=""):
    browser.get("about:blank")
    browser.get(Path(path).resolve().as_uri() + place)
    settle(browser)

from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.support import windows
from tests.support.browser import chromium, settle, visit
from tests.support.commands import run, write

MARKUP = "</script><img src=x onerror=document.title='run'><b>%{id}&amp;$x$"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def program(out, **sizes):
    """A symbol whose name is `X...` is renamed to MARKUP, which no assembler would take."""
    data = "".join(f'.globl "{name}"\n"{name}": .fill {size}, 1, 1\n' for name, size in sizes.items())
    name = windows.assemble("main", f"{windows.START}.data\n{data}")
    write(name, Path(name).read_bytes().replace(b"X" * len(MARKUP), MARKUP.encode()))
    windows.link(name, *windows.BARE, "/debug", out=out)
    return out


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def click(browser, selector, text):
    element = next(
        each
        for each in browser.find_elements("css selector", selector)
        if each.get_attribute("textContent").startswith(text)
    )
    ActionChains(browser).move_to_element(element).click().perform()
    settle(browser)


def test_zooming_and_searching(browser):
    run(
        "ferrule",
        "size",
        program("app.exe", _ZN3net4http5cacheE=9000, _ZN3net3dnsE=3000, _ZN2ui5iconsE=6000),
        "--html",
        "app.html",
    )
    visit(browser, "app.html")
    assert texts(browser, "#rows .name")[:2] == ["net", "ui"] and texts(browser, "#rows .size")[:2] == [
        "12.0 kB",
        "6.0 kB",
    ]
    click(browser, "#map .slicetext", "net")
    assert texts(browser, "#trail button") == ["Everything", "net"] and texts(browser, "#rows .name") == [
        "http",
        "dns",
    ]
    assert not any("icons" in label for label in texts(browser, "#map .slicetext"))
    browser.back()
    settle(browser)
    assert any("icons" in label for label in texts(browser, "#map .slicetext"))
    click(browser, "#views button", "Section")
    assert texts(browser, "#rows .name")[0] == ".data"
    click(browser, "#lists button", "Largest symbols")
    ActionChains(browser).send_keys("/").send_keys("NET dns").perform()
    settle(browser)
    assert texts(browser, "#rows .name") == ["net::dns"] and texts(browser, "#total")[0].startswith("3.0 kB")
    ActionChains(browser).send_keys("zz", Keys.ENTER).perform()
    settle(browser)
    assert browser.find_element("id", "empty").text == "Nothing matches."
    assert (
        browser.get_log("browser") == []
        and browser.execute_script("return performance.getEntriesByType('resource')") == []
    )
    assert "Permission is hereby granted" in texts(browser, "details pre")[0]


def test_names_stay_text(browser):
    binary = program("<i>&$data.exe", **{"X" * len(MARKUP): 50000})
    run("ferrule", "size", binary, "--html", "app.html")
    visit(browser, "app.html", "#view=section&list=symbols")
    click(browser, "#map .slicetext", "</script>")
    assert texts(browser, "#rows .name")[0] == texts(browser, "#detail code")[0] == MARKUP
    assert any(label.startswith(MARKUP) for label in texts(browser, "#map .slicetext"))
    assert browser.title.startswith(binary) and texts(browser, "body img, body b, body i, #map a") == []
    assert browser.get_log("browser") == []


def test_the_page_of_a_comparison(browser):
    old, new = program("old.exe", same=512, grows=512, goes=1024), program("new.exe", same=512, grows=4608)
    run("ferrule", "size", old, new, "--html", "changes.html")
    visit(browser, "changes.html", "#list=symbols")
    assert texts(browser, "#rows .name") == ["grows", "goes"] and texts(browser, "#total") == ["+3.1 kB"]
    assert texts(browser, "#rows .grew") == ["+4.1 kB"] and texts(browser, "#rows .shrank") == ["\N{MINUS SIGN}1.0 kB"]

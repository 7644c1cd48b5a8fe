"""What the tests of the HTML page share."""

import pytest

from tests.paths import CORPORA

expect = pytest.importorskip("playwright.sync_api").expect

REPORTS = CORPORA / "reports"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
HOSTILE = """</script><img/src=x/onerror=alert(1)><!--[bold]{{7*7}}${alert(2)}&amp;'"\\N\x1bc\u202e"""
SPELLED = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


def column(tab, key, rows="#rows"):
    return tab.locator(f"{rows} td.{key}").all_inner_texts()


def open_kernel(tab, name):
    tab.locator("#rows a", has_text=name).first.click()
    expect(tab.locator("#kernel-name")).to_contain_text(name)


def cursor(tab):
    return tab.locator("#listing .cursor")


def scrolled(tab):
    return tab.evaluate("scrollY")


def listing(functions):
    """In cuobjdump's dialect."""
    lines = ["\tcode for sm_80"]
    for name, texts in functions.items():
        lines.append(f"\t\tFunction : {name}")
        lines += (f"        /*{16 * at:04x}*/    {text} ;" for at, text in enumerate(texts))
    return "\n".join(lines) + "\n"

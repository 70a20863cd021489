"""The built book in headless Chromium, with no network. `make test` builds it."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import sync_playwright

from repro.book.sources import pages, template

HTML = template() / "_build" / "check" / "_build" / "html"
CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH"),
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page at a phone's width, and fails on any error or request that leaves the book."""
    page, problems = (
        browser.new_context(offline=True, viewport={"width": 390, "height": 800}).new_page(),
        [],
    )
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("requestfailed", lambda request: problems.append(request.url))

    def visit(name):
        page.goto((HTML / name).with_suffix(".html").as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        return page

    yield visit
    page.context.close()
    assert problems == []


@pytest.mark.parametrize("name", pages(template()), ids=str)
def test_a_page_is_whole(visit, name):
    page = visit(name)
    assert page.evaluate(
        "[...document.querySelectorAll('article img')].every(i => i.naturalWidth && i.alt)"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert page.locator("mjx-merror").count() == 0
    assert page.locator(".math").count() == page.locator(".math mjx-container").count()
    page.evaluate(
        "document.querySelectorAll('article :is(pre, code, script)').forEach(e => e.remove())"
    )
    assert not re.search(r"\\[a-zA-Z(\[]|\$|\{cite", page.locator("article").first.inner_text())
    for link in map(urlparse, page.evaluate("[...document.links].map(a => a.href)")):
        if link.scheme == "file":
            target = Path(unquote(link.path))
            assert target.exists()
            assert not link.fragment or f'id="{link.fragment}"' in target.read_text(
                encoding="utf-8"
            )


CONTRASTS = """[...document.querySelectorAll('.repro-table td, .repro-caption')].map(cell => {
    const lightness = css => css.match(/[\\d.]+/g).slice(0, 3).reduce((s, v) => s + +v, 0) / 765;
    const paper = element => getComputedStyle(element).backgroundColor;
    let behind = cell;
    while (paper(behind) == 'rgba(0, 0, 0, 0)') behind = behind.parentNode;
    return Math.abs(lightness(getComputedStyle(cell).color) - lightness(paper(behind)));
})"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_generated_text_stands_out_from_its_background(visit, theme):
    page = visit("notebooks/table1")
    page.evaluate(f"document.documentElement.dataset.theme = '{theme}'")
    assert min(page.evaluate(CONTRASTS)) > 0.4


def test_the_explorer_answers_its_controls(visit):
    page = visit("notebooks/explorer")

    def changes(chart, act):
        drawing = page.locator(f".repro-{chart} svg")
        before = drawing.inner_html()
        act(page.locator(f".repro-{chart}"))
        page.wait_for_function(
            "([chart, old]) => document.querySelector(`.repro-${chart} svg`).innerHTML != old",
            arg=[chart, before],
        )
        return drawing.locator("path").count()

    assert (
        changes("results", lambda chart: chart.locator("select[name=method]").select_option("LA*"))
        > 40
    )
    if page.locator("select[name=pair] option").count() > 1:
        assert (
            changes(
                "results", lambda chart: chart.locator("select[name=pair]").select_option(index=1)
            )
            > 40
        )
    assert changes("prior", lambda chart: chart.locator("select").select_option("full")) > 961
    assert changes("prior", lambda chart: chart.locator("input").fill("-2")) > 961

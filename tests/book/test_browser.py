"""The built book in headless Chromium, with no network.

`make test` builds it, on a profile whose numbers mean nothing. Tests of the published numbers read
the small book of `conftest.py`, or the book of `make report`.
"""

import base64
import csv
import functools
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

import nbformat
import pytest
from playwright.sync_api import expect

import repro
from repro.book.sources import pages, read_notebook, read_yaml, template
from repro.report import Facts
from repro.runs.record import Record, published_benchmark

HTML = Path(os.environ.get("REPRO_TEST_HTML") or template() / "_build/check/_build/html").absolute()
pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser):
    """Opens a page at a phone's width, and fails on any error or request that leaves the book."""
    page, problems = (
        browser.new_context(
            offline=True, has_touch=True, viewport={"width": 390, "height": 800}
        ).new_page(),
        [],
    )
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("requestfailed", lambda request: problems.append(request.url))

    def visit(name, width=390, book=HTML):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((book / name).with_suffix(".html").as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        return page

    yield visit
    page.context.close()
    assert problems == []


@functools.cache
def ids_in(path):
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return set(re.findall(r' id="([^"]+)"', text))


OPEN_ALL = "document.querySelectorAll('article details').forEach(each => each.open = true)"
# Whatever reaches past the screen, or past a box around it that scrolls or clips.
CLIPPED = """selector => [...document.querySelectorAll(selector)].filter(element => {
    const {left, right, width} = element.getBoundingClientRect();
    if (!width) return false;
    for (let box = element.parentElement; box; box = box.parentElement) {
        const edges = box.getBoundingClientRect();
        const clips = !box.parentElement || getComputedStyle(box).overflowX != 'visible';
        if (clips && (left < edges.left - 1 || right > edges.right + 1)) return true;
    }
}).map(element => element.textContent.slice(0, 80))"""


def assert_nothing_is_clipped(page):
    """No verdict or formula at 390 px, and no table or formula at 1280 px."""
    page.evaluate(OPEN_ALL)
    assert page.evaluate(CLIPPED, "article :is(.repro-verdict, mjx-math)") == []
    page.set_viewport_size({"width": 1280, "height": 800})
    page.add_style_tag(content="* { transition: none !important }")
    assert page.evaluate(CLIPPED, "article :is(table, mjx-math)") == []


@pytest.mark.parametrize("name", pages(template()), ids=str)
def test_a_page_is_whole_and_unclipped(visit, name):
    page = visit(name)
    assert page.evaluate(
        "[...document.querySelectorAll('article img')].every(i => i.naturalWidth && i.alt)"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert page.locator("mjx-merror").count() == 0
    assert page.locator(".math").count() == page.locator(".math mjx-container").count()
    assert_nothing_is_clipped(page)
    page.evaluate(
        "document.querySelectorAll('article :is(pre, code, script)').forEach(e => e.remove())"
    )
    assert not re.search(r"\\[a-zA-Z(\[]|\$|\{cite", page.locator("article").first.inner_text())
    links = page.evaluate("[...document.links].filter(a => a.protocol == 'file:').map(a => a.href)")
    for link in map(urlparse, set(links)):
        target = Path(unquote(link.path))
        assert target.exists()
        assert not link.fragment or link.fragment in ids_in(target)


def test_clipping_would_be_noticed(visit):
    page = visit("notebooks/ledger", 390)
    assert page.locator(".repro-verdict:visible").count() > 40
    page.add_style_tag(content=".repro-table table { min-width: 2000px } td { min-width: 400px }")
    assert page.evaluate(CLIPPED, ".repro-verdict") and page.evaluate(CLIPPED, "article table")


def test_a_reader_of_the_report_sees_no_code_but_exercises(visit):
    (part, *_) = read_yaml(template() / "_toc.yml")["parts"]
    for name in ["notebooks/overview", *(chapter["file"] for chapter in part["chapters"])]:
        assert (
            not visit(name).locator(".cell:not(.tag_exercise, .tag_solution) .cell_input").count()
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

    one = changes("results", lambda chart: chart.locator("[name=method]").select_option("LA*"))
    assert one > 40
    assert changes("prior", lambda chart: chart.locator("select").select_option("full")) > 961
    assert changes("prior", lambda chart: chart.locator("input").fill("-2")) > 961


def test_the_explorer_compares_with_the_tables_numbers_and_survives_back(visit):
    rows = visit("notebooks/table1").locator(".repro-published tbody").first.locator("tr").all()
    cells = [row.locator("td").all_text_contents() for row in rows]
    confidence = {method: ours for method, _, ours, *_ in cells}

    page = visit("notebooks/explorer")
    chart = page.locator(".repro-results")
    chart.locator("[name=method]").select_option("LA*")
    chart.locator("[name=other]").select_option("DE")
    for _ in ("as chosen", "after Back"):
        for method in ("LA*", "DE"):
            text = rf"{re.escape(method)}[\w-]+ confidence \(%\): {confidence[method]}"
            expect(chart.locator("svg")).to_contain_text(re.compile(text))
        expect(chart.locator("svg")).not_to_contain_text("MAP")
        assert chart.locator(".mark-line path").count() == 2 * 3 + 1
        assert [each.input_value() for each in chart.locator("select").all()[:2]] == ["LA*", "DE"]
        visit("book/rules").go_back()
    chart.locator(".mark-symbol path").nth(30).tap(force=True)
    expect(page.locator("#vg-tooltip-element.visible")).to_contain_text("share of rows")


@pytest.mark.parametrize("width", [390, 1280])
def test_the_menu_and_the_contents_open(visit, width):
    page = visit("notebooks/laplace", width)
    chapter = page.locator("nav.bd-links").get_by_role("link", name="Deep ensembles")
    section = page.get_by_role("navigation", name="Contents").get_by_text("The idea", exact=True)
    assert page.locator(".search-button__button:visible").count() <= 1
    if width == 1280:  # both are open, and the button folds the menu away
        expect(section).to_be_in_viewport()
        expect(chapter).to_be_in_viewport()
        page.locator(".primary-toggle:visible").click()
        expect(chapter).not_to_be_in_viewport()
    else:
        page.locator(".secondary-toggle:visible").click()
        expect(section).to_be_in_viewport()
        page.keyboard.press("Escape")
        expect(chapter).not_to_be_in_viewport()
    page.locator(".primary-toggle:visible").click()
    chapter.click()
    expect(page).to_have_url(re.compile("ensembles.html"))


def test_a_cell_opens_its_record_and_an_id_its_evidence(visit):
    page = visit("notebooks/table1")
    page.locator(".repro-published tr", has_text="LA*").first.locator("button").first.click()
    panel = page.locator(":popover-open")
    expect(panel).to_be_in_viewport()
    key = re.search(r"la_star-\w+", panel.inner_text())[0]
    record = Record.read(HTML.parents[1] / "store/runs" / key / "record.json")
    for fact in (record.provenance["hardware"], record.provenance["commit"] or "unknown", "= ef"):
        expect(panel).to_contain_text(fact)

    visit("notebooks/ledger").get_by_role("link", name="O1", exact=True).first.click()
    expect(page).to_have_url(re.compile(r"(?<!ledger)\.html#."))
    expect(page.locator("section:target > :is(h2, h3)")).to_be_in_viewport()


def downloaded(page, link, folder):
    with page.expect_download() as download:
        link.click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_a_tables_downloads_hold_its_numbers(visit, tmp_path):
    table = (page := visit("notebooks/table1")).locator(".repro-published").first
    as_csv, as_latex = (downloaded(page, table.get_by_text(n), tmp_path) for n in ("CSV", "LaTeX"))
    shown = table.locator("button").first.inner_text().split()[0]
    rows = list(csv.reader(as_csv.read_text(encoding="utf-8-sig").splitlines()))
    assert f"{float(rows[1][2]):.1f}" == shown and shown in as_latex.read_text(encoding="utf-8")


UNNUMBERED = 'class="repro-records"|class="repro-rerun '  # tables that are part of something else


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_every_table_has_downloads_and_its_latex_compiles(tmp_path):
    tables = set()
    for path in HTML.glob("notebooks/*.html"):
        text = path.read_text(encoding="utf-8")
        found = re.findall(r'\.tex" href="data:[^,]+,([^"]+)"', text)
        assert len(found) == text.count('"repro-scroll"') - len(re.findall(UNNUMBERED, text))
        tables |= {base64.b64decode(each).decode() for each in found}
    assert len(tables) > 50 and all(r"\label{" in table for table in tables)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    body = "\\clearpage\n".join(tables)
    (tmp_path / "all.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, re.findall(r"^!.*", done.stdout, re.MULTILINE)


def test_a_downloaded_notebook_runs_with_the_readers_parameters(visit, tiny, tmp_path):
    link = visit("notebooks/ensembles").locator(".btn-download-source-button")
    path = Path(unquote(urlparse(link.evaluate("a => a.href")).path))
    text, notebook = path.read_text(encoding="utf-8"), read_notebook(path)
    assert "{cite" not in text and "(Lakshminarayanan et al., 2017)" in text
    assert str(template()) not in text and not any(c.get("outputs") for c in notebook.cells)
    (cell,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", []))
    cell.source += f"\nprofile, seeds = {str(tiny)!r}, 77"
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    command = [Path(sys.executable).with_name("jupyter-execute"), "--inplace", "mine.ipynb"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    executed = (tmp_path / "mine.ipynb").read_text(encoding="utf-8")
    assert "Seed 77." in executed and "What the standings mean" in executed
    assert not re.search(r'<a href=\\"(?!https:)', executed)


def test_the_explorer_offers_each_network_by_name(visit, small_book):
    chart = visit("notebooks/results", book=small_book).locator(".repro-results")
    chart.locator("[name=method]").select_option("MAP")
    chart.locator("[name=other]").select_option("LA*")
    wide = Facts(repro.Study()).on("cifar10")
    chart.locator("[name=pair]").select_option("CIFAR-10 (WRN-16-4): CIFAR-100")
    for run in ("map", "la_star"):
        number = f"confidence (%): {wide.mean(run, eval_set='cifar100'):.1f}"
        expect(chart.locator("svg")).to_contain_text(number)
    chart.locator("[name=pair]").select_option("CIFAR-10 (WRN-16-1): CIFAR-100")
    expect(chart.locator("svg")).not_to_contain_text(number)


@pytest.mark.parametrize("width", [320, 390, 530])
def test_on_a_phone_each_source_has_a_line_with_its_verdict(visit, small_book, width):
    page = visit("notebooks/results", width, small_book)
    row = page.locator("#beside-the-sources tr", has_text="LA*").first
    tops = [cell.bounding_box()["y"] for cell in row.locator("td").all()]
    ours, paper, papers_verdict, blog, blogs_verdict = tops[-5:]
    assert ours < paper == papers_verdict < blog == blogs_verdict


def test_on_a_phone_code_scrolls_and_does_not_wrap(visit):
    listings = visit("notebooks/laplace").locator(".cell_input pre:visible")
    sizes = listings.evaluate_all("""all => all.map(pre => {
        const style = getComputedStyle(pre), lines = pre.textContent.trimEnd().split("\\n").length;
        const text = pre.clientHeight - parseFloat(style.paddingTop) * 2;
        pre.scrollLeft = 20;
        return [Math.round(text / parseFloat(style.lineHeight)) - lines, pre.scrollLeft];
    })""")
    assert not any(wrapped for wrapped, _ in sizes) and any(scrolled for _, scrolled in sizes)


@pytest.mark.parametrize("width", [390, 1280])
def test_an_enlarged_figure_fits_and_closes(visit, width):
    page = visit("notebooks/table1", width)
    figure, zoom = page.locator(".repro-figure img").first, page.locator(".repro-zoom")
    for close in (lambda: page.keyboard.press("Escape"), zoom.get_by_role("button").click):
        figure.click()
        expect(zoom.locator("img")).to_be_in_viewport(ratio=1)
        assert zoom.locator("img").get_attribute("src") == figure.evaluate("i => i.currentSrc")
        close()
        expect(zoom).to_be_hidden()
    figure.press("Enter")
    zoom.evaluate("zoom => zoom.focus()")  # away from the button, where Sphinx takes Escape
    expect(zoom).to_be_visible()
    page.keyboard.press("Escape")
    expect(zoom).to_be_hidden()


def test_a_superscript_is_not_cut_off(visit, small_book):
    """At the edge of the box that clips it, rounding to pixels takes the bar off a transpose."""
    formula = visit("book/notes", 1280, small_book).locator("div.math mjx-container")
    transpose = formula.locator(".mjx-c22A4").first
    assert transpose.bounding_box()["y"] - formula.bounding_box()["y"] >= 2


def search(page, book, words):
    """Each result's page and excerpt. The book gets an address, since excerpts are fetched."""

    def serve(route):
        route.fulfill(path=book / unquote(urlparse(route.request.url).path).lstrip("/"))

    page.route("http://book.test/**", serve)
    page.goto(f"http://book.test/search.html?q={words}")
    expect(page.locator(".search-summary")).to_contain_text(re.compile("finished|did not match"))
    results = page.locator("ul.search li")
    expect(results.locator(".context")).to_have_count(results.count(), timeout=60_000)
    return results.locator(".context").all_inner_texts()


def test_search_finds_and_quotes_only_prose(visit, small_book):
    page = visit("book/notes", book=small_book)
    for hidden in ("Commit", "earlier", "pelican", "Download", "aardvark", "otimes", "quagga"):
        assert search(page, small_book, hidden) == [], hidden
    for prose in ("wombat", "axolotl", "narwhal"):  # in a finding, a caption and a dropdown
        (excerpt,) = search(page, small_book, prose)
        assert prose in excerpt and not re.search(r"Commit|checks|Download|aardvark|\\", excerpt)
    excerpts = search(page, HTML, "BatchNorm")
    assert excerpts and all("batchnorm" in each.lower() for each in excerpts)
    assert not [each for each in excerpts if re.search(r"\w+-[0-9a-f]{12}|\w+_\w+ = ", each)]
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


# A cell that starts with a decimal number or a count of failures, outside the sources' columns.
UNRECORDED = r"""[...document.querySelectorAll('article .repro-table')]
    .filter(table => !table.closest('[popover], .repro-rerun, .repro-ledger, .repro-checks'))
    .filter(table => [...table.querySelectorAll(':scope > .repro-scroll td + td')].some(cell =>
        /^([−+-]?[\d,]+\.\d(?!\d* (s|min|h)$)|\w+×\d)/.test(cell.textContent)
        && !/^(the )?(paper|blog|target)|, (the )?(paper|blog)$/i.test(cell.dataset.label)
        && !cell.querySelector('.repro-cell')))
    .map(table => table.querySelector(':scope > .repro-caption').textContent.slice(0, 70))"""


def test_every_number_of_ours_opens_its_records(visit):
    notebooks = [page for page in pages(template()) if page.suffix == ".ipynb"]
    found = {page.stem: visit(page).evaluate(UNRECORDED) for page in notebooks}
    del found["audit"]  # an audit stores no records
    closed = [f"{name}: {table}" for name, tables in found.items() for table in tables]
    assert not closed, "\n".join(["These need `with_records`:", *closed])


def test_a_timing_and_a_tuned_value_open_their_records(visit, small_book):
    page = visit("notebooks/results", book=small_book)
    measured = published_benchmark("costs")["provenance"]
    for section, facts in {
        "timings": (measured["hardware"], measured["commit"], measured["date"][:10]),
        "tuned-values": ("la-", "Commit"),
    }.items():
        page.locator(f"#{section} .repro-cell").first.click()
        for fact in facts:
            expect(page.locator(":popover-open")).to_contain_text(fact)
        page.locator(":popover-open .repro-caption").click()
        page.keyboard.press("Escape")
        expect(page.locator(":popover-open")).to_have_count(0)
    assert [each[:9] for each in page.evaluate(UNRECORDED) if "Made up" in each] == ["Table 1.1"]


def test_a_timing_has_one_value(visit, small_book):
    page = visit("notebooks/results", 1280, small_book)
    page.evaluate(OPEN_ALL)
    ratios = page.locator("#ratios .repro-table").first.locator("tr", has_text="SWAG").first
    checks = page.locator("#ratios .repro-checks tr", has_text=re.compile("prediction.*SWAG"))
    in_the_table = float(ratios.locator("td").nth(3).inner_text())
    assert (
        checks.first.locator("[data-label=Found]").inner_text().split()[0] == f"{in_the_table:.3g}"
    )


def test_a_download_is_named_for_its_table(visit, small_book, tmp_path):
    page = visit("notebooks/results", book=small_book)
    path = downloaded(page, page.locator("#beside-the-sources").get_by_text("CSV"), tmp_path)
    assert path.name == "table-1.2-cifar10-cifar-100-confidence-beside-paper-and-blog.csv"
    names, ambiguous = [], []
    for path in HTML.glob("notebooks/*.html"):
        text = path.read_text(encoding="utf-8")
        for name, content in re.findall(r'download="([^"]+\.csv)" href="[^,]+,([^"]+)"', text):
            head = next(csv.reader(io.StringIO(base64.b64decode(content).decode())))
            ambiguous += [name] if len(set(head)) < len(head) else []
            assert re.fullmatch(r"(\w+-)?table-[A-Z\d.]+(-[a-z\d]+)+\.csv", name)
            names.append(name)
    assert len(set(names)) == len(names) > 50
    assert not ambiguous, f"These have two columns of one name: {ambiguous}"


def prose_of(download):
    """A downloaded chapter's Markdown, without the code that it shows."""
    text = download.read_text(encoding="utf-8")
    if download.suffix == ".ipynb":
        cells = read_notebook(download).cells
        prose = (c for c in cells if c.cell_type == "markdown" or c.source.startswith("%%finding"))
        text = "\n".join(cell.source for cell in prose)
    text = re.sub(r"(?ms)^(```+)\w*\n.*?^\1$", "", text)
    assert not re.search(r"(:::|```)\{|(?<!`)\{[a-z:]+\}`\w", text), download
    return re.sub(r"(?s)`[^`]+`|\{\{.*?\}\}|\$\$.*?\$\$", "", text)


def test_a_downloaded_chapter_has_no_dead_link_or_directive(visit, small_book):
    for download in (HTML / "_sources").rglob("*.*"):
        assert not re.findall(r"\]\((?!https?:|#)[^)\s]*\)", prose_of(download)), download
    button = visit("notebooks/results", book=small_book).locator(".btn-download-source-button")
    text = prose_of(Path(unquote(urlparse(button.evaluate("a => a.href")).path)))
    assert f"[the notes]({CODE}/blob/HEAD/book/notes.md#formulas)" in text
    assert "(#Tuned-values)" in text and "**A written table.**" in text


def test_choosing_a_section_closes_the_drawer(visit):
    page = visit("notebooks/laplace")
    page.locator(".secondary-toggle:visible").click()
    link = page.locator("dialog[open] .toc-h2 > a").nth(2)
    section = link.get_attribute("href")
    link.click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator(f"{section} > h2")).to_be_in_viewport()


CODE = "https://github.com/owner/name"


@pytest.mark.parametrize("name", ["front", "notebooks/results", "book/manual/install"])
def test_a_page_leads_to_the_code(visit, small_book, name):
    page = visit(name, book=small_book)
    line = page.locator(".repro-repository")
    expect(line).to_be_visible()
    expect(line).to_contain_text(f"git clone {CODE}.git")
    links = line.locator("a").evaluate_all("links => links.map(a => a.href)")
    assert links == [CODE, f"{CODE}/tree/HEAD/assignments"]
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def test_the_remotes_credentials_are_nowhere_in_the_book(small_book):
    files = (path for path in small_book.parent.rglob("*") if path.is_file())
    assert not [path for path in files if b"made-up-token" in path.read_bytes()]


def test_a_set_that_some_runs_have_is_not_called_unavailable(visit, small_book):
    page = visit("notebooks/results", book=small_book)
    page.evaluate(OPEN_ALL)
    note = page.locator("#partly-scored .repro-provenance")
    expect(note).to_contain_text("Only some of the runs have results on KMNIST.")
    expect(note).not_to_contain_text("Not available")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_findings_checks_are_a_quiet_link_and_a_rerun_is_legible(visit, small_book, theme):
    page = visit("notebooks/results", book=small_book)
    page.evaluate(f"document.documentElement.dataset.theme = '{theme}'")
    link, paragraph = page.locator(".repro-grounds").first, page.locator(".repro-passage p").first
    expect(link).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(link).to_have_css("border-top-width", "0px")
    sizes = [e.evaluate("e => parseFloat(getComputedStyle(e).fontSize)") for e in (link, paragraph)]
    assert sizes[0] < sizes[1]
    link.click()
    expect(page.locator(":popover-open")).to_be_in_viewport(ratio=1)
    expect(page.locator(":popover-open")).to_contain_text("aardvark")
    expect(page.locator(".repro-rerun")).to_have_css("border-left-width", "3px")
    parts = ".repro-grounds, :popover-open li, .repro-rerun :is(p, td)"
    assert min(page.evaluate(CONTRASTS.replace(".repro-table td, .repro-caption", parts))) > 0.4


def test_a_number_that_its_link_does_not_show_would_be_noticed(small_book, unprinted_numbers):
    assert [number for number, _ in unprinted_numbers(small_book, "front")] == ["4.25", "77.75"]


def test_every_verdict_in_the_ledger_leads_to_an_anchor(visit):
    links = visit("notebooks/ledger").locator(".repro-ledger td[data-label=Id] a")
    targets = links.evaluate_all("links => links.map(a => [a.textContent, a.href])")
    assert len(targets) > 40
    dead = {
        f"{claim}: {Path(link.path).name}#{link.fragment}"
        for claim, address in targets
        if ((link := urlparse(address)).fragment or "main-content")
        not in ids_in(Path(unquote(link.path)))
    }
    assert not dead, "\n".join(sorted(dead))

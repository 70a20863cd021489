"""What a page shows where a re-run does not bear out the book's words: both sets of numbers."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from repro.core.progress import counted
from repro.report.export import Table, to_html
from repro.report.passages import Passage
from repro.report.prose import listed
from repro.report.quantities import Quantity
from repro.runs.results import Results

MOST_ROWS, MOST_DEPARTURES = 8, 6
SAME, OPPOSITE, SMALL = "the same", "opposite", "too small to have one"


class Row(NamedTuple):
    label: str
    published: str
    yours: str
    direction: str  # empty for a number that is no difference


def _prints_as_zero(difference: float) -> bool:
    return not re.search("[1-9]", f"{difference}")


def _direction(published: float, yours: float, margin: float) -> str:
    is_small = [abs(each) < margin or _prints_as_zero(each) for each in (published, yours)]
    if all(is_small):
        return SAME
    if any(is_small):
        return "level in the book, and not for you" if is_small[0] else SMALL
    return SAME if published * yours > 0 else OPPOSITE


def rows_of(quantities: Iterable[Quantity]) -> list[Row]:
    """A row for each quantity that the user has on record, with the differences first."""
    rows: dict[str, Row] = {}
    for each in quantities:
        reverse = re.sub(r"(.*) minus (.*?): ", r"\2 minus \1: ", each.label)
        if math.isnan(each.value) or each.label in rows or reverse in rows:
            continue
        published = each.read(each.facts.as_published())
        if math.isnan(published):
            rows[each.label] = Row(each.label, "not run", f"{each.value}", "")
        else:
            direction = (
                "" if each.margin is None else _direction(published, each.value, each.margin)
            )
            rows[each.label] = Row(each.label, f"{published}", f"{each.value}", direction)
    differences = [row for row in rows.values() if row.direction][: MOST_ROWS - 3]
    return [*differences, *(row for row in rows.values() if not row.direction)][:MOST_ROWS]


def how_the_runs_differ(results: Results) -> str:
    """A few sentences on how the user's protocol differs from the book's."""
    plain = results.select("map") or results
    changes = list(dict.fromkeys(each for result in plain for each in result.departures))
    more = [f"{len(changes) - MOST_DEPARTURES} more"] if len(changes) > MOST_DEPARTURES + 1 else []
    changes = [*changes[:MOST_DEPARTURES], *more] if more else changes
    seeds = list(dict.fromkeys(result.seed for result in results))
    return (
        f"Your runs have the profile {results.first.profile} and {counted(len(seeds), 'seed')}. "
        + (
            f"Their networks differ from the paper's protocol in {listed(changes)}. "
            if changes
            else ""
        )
        + (
            "One seed gives no interval, so it confirms and refutes nothing. "
            if len(seeds) == 1
            else ""
        )
        + "Where they do not support the book's own words, this page compares the numbers."
    )


@dataclasses.dataclass(repr=False)
class Rerun(Passage):
    """A finding that the user's runs do not bear out, as its question and a table of numbers."""

    question: str = ""
    rows: Sequence[Row] = ()
    protocol: str = ""  # only a page's first such finding has it

    @property
    def answer(self) -> str:
        directions = [row.direction for row in self.rows if row.direction]
        if not directions:
            return "Here are your numbers, beside the book's."
        same, count = directions.count(SAME), len(directions)
        if same == count:
            return "Your runs point the same way as the book's."
        if not same:
            return "Your runs do not point the same way as the book's."
        return f"Your runs point the same way as the book's in {same} of {count} comparisons."

    def _table(self) -> Table:
        width = 3 + any(row.direction for row in self.rows)
        columns = ["Quantity", "The book", "Your runs", "Direction"][:width]
        return Table(columns, [row[:width] for row in self.rows], self.protocol)

    def __repr__(self) -> str:
        return f"{self.question} {self.answer}\n\n{self._table()}" if self.rows else ""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if not self.rows:  # the user did not ask for these runs
            return {"text/html": ""}
        lead = f"<p>{to_html(self.question)} <b>{to_html(self.answer)}</b></p>"
        shown = lead + self._table().unnumbered_html()
        return {"text/html": f'<div class="repro-rerun mathjax_ignore">{shown}</div>'}

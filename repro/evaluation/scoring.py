"""Score class probabilities from a CSV file, however a spreadsheet or another tool saved it."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from repro.core.errors import InputError
from repro.core.files import read_text
from repro.core.lazy import np, pd
from repro.evaluation import metrics

MAX_BYTES = 2**29
HEADER_WITHIN_LINES = 100
_SEPARATORS = ",;\t| "
_ROW_NAMES = re.compile(r"|id|index|row|unnamed: ?\d+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


class Sheet(NamedTuple):
    """The cells under a header, by column, with the line that each row came from."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]

    def probabilities(self, classes: list[str]) -> np.ndarray:
        values = [
            [
                self._number(cell, line, name)
                for cell, line in zip(self.columns[name], self.lines, strict=True)
            ]
            for name in classes
        ]
        try:
            return metrics.as_probabilities(np.array(values).T)
        except InputError as error:
            raise InputError(f"{self.path}, columns {', '.join(classes[:12])}: {error}") from None

    def _number(self, cell: str, line: int, column: str) -> float:
        if (value := _parse(cell)) is not None:
            return value
        fix = "Write per cent as fractions." if "%" in cell else "Put a probability there."
        raise InputError(
            f"{self.path}, line {line}, column {column}: {cell!r} is not a number. {fix}"
        )


def _parse(cell: str) -> float | None:
    # No probability has a thousands separator, so a comma can only be a decimal one.
    text = cell.replace(",", ".").replace("−", "-")
    return float(text) if _NUMBER.fullmatch(text) else None


def _cleaned(cell: str) -> str:
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).strip("\ufeff\u200b")
    return cell.strip().lstrip("'").casefold()


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [_cleaned(cell) for cell in row]):
            yield reader.line_num, cells


def _read(path: Path, is_header: Callable[[list[str]], bool], header_needs: str) -> Sheet:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than 512 MB. Score it in Python with repro.metrics.")
    text = read_text(path)
    try:
        for separator in _SEPARATORS:
            rows = _rows(text, separator)
            for line, cells in rows:
                if line > HEADER_WITHIN_LINES:
                    break
                cells[0] = cells[0].removeprefix("#").strip()  # numpy's savetxt
                if is_header(cells):
                    return _sheet(path, cells, [row for row in rows if row[1] != cells])
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}. Check its quotes.") from error
    raise InputError(f"{path} has no header row with {header_needs}. Add one.")


def _sheet(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> Sheet:
    rows = [(line, cells) for line, cells in rows if not cells[0].startswith("#")]
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    named = {index: name for index, name in enumerate(header) if not _ROW_NAMES.fullmatch(name)}
    if len(set(named.values())) < len(named):
        raise InputError(f"{path} has two columns of one name. Give each class its own.")
    for line, cells in rows:
        if any(cells[len(header) :]) or len(cells) <= max(named):
            raise InputError(
                f"{path}, line {line}, has {len(cells)} cells, and the header has {len(header)}. "
                "Remove notes and totals; with decimal commas, separate cells by semicolons."
            )
    columns = {name: [cells[index] for _, cells in rows] for index, name in named.items()}
    return Sheet(path, columns, [line for line, _ in rows])


def _class_indices(sheet: Sheet, classes: list[str]) -> list[int]:
    """A label is a class column's name, the number that ends one (`p3`), or else its place."""
    numbers = [int(found[1]) for name in classes if (found := re.search(r"(\d{1,9})$", name))]
    if len(set(numbers)) < len(classes):
        numbers = list(range(len(classes)))
    by_number: dict[float | None, int] = {n: i for i, n in enumerate(numbers)}
    by_name = {name: index for index, name in enumerate(classes)}
    indices = []
    for line, label in zip(sheet.lines, sheet.columns["label"], strict=True):
        index = by_name.get(label, by_number.get(_parse(label)))
        if index is None:
            raise InputError(
                f"{sheet.path}, line {line}: the label {label!r} is no class. Use a class column's "
                f"name, or a number from {min(numbers)} to {max(numbers)}."
            )
        indices.append(index)
    return indices


def score_files(predictions: Path, ood: list[Path], bins: int = 15) -> pd.DataFrame:
    """Every metric, as fractions: of the labelled file as `test`, and of each OOD file."""
    sheet = _read(
        predictions,
        lambda cells: "label" in cells and sum(map(bool, cells)) > 2,
        "a `label` column and a column for each of two or more classes",
    )
    # A column without any number is a note. Were it a class, the rows would not sum to 1.
    classes = [
        name
        for name, cells in sheet.columns.items()
        if name != "label" and any(_parse(cell.rstrip("% ")) is not None for cell in cells)
    ]
    if len(classes) < 2:
        raise InputError(f"{predictions} needs probabilities in two or more class columns.")
    probs, labels = sheet.probabilities(classes), _class_indices(sheet, classes)
    scores = [
        (
            "test",
            metrics.labelled_metrics(probs, labels) | {"ece": metrics.ece(probs, labels, bins)},
        )
    ]
    for path in ood:
        other = _read(path, set(classes).issubset, f"the class columns of {predictions.name}")
        outside = other.probabilities(classes).max(1)
        scores.append(
            (path.stem if len(ood) > 1 else "ood", metrics.ood_metrics(probs.max(1), outside))
        )
    rows = [(name, metric, value) for name, values in scores for metric, value in values.items()]
    return pd.DataFrame(rows, columns=["eval_set", "metric", "value"])

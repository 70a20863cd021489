"""Tables of results."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

from repro.claims.intervals import Interval, standard_error
from repro.claims.reference import MARGINS, NEAR, compare, find_published, run_of_source, set_caveat
from repro.core.errors import unknown
from repro.core.lazy import pd
from repro.core.settings import as_list
from repro.data.catalog import DATASETS, TRAINING_NORMALISATION
from repro.report.export import Blocks, Estimate, Folded, Table
from repro.report.prose import (
    NOT_IN_PROFILE,
    data_and_network,
    listed,
    protocol,
    remarks,
    title,
    tuning_remark,
)
from repro.report.record_panels import records_of, with_records
from repro.report.verdicts import badge
from repro.runs.profiles.protocol import Standing
from repro.runs.results import OOD_MEAN, Results
from repro.runs.vocabulary import (
    decimals,
    default_set,
    in_units,
    label_of,
    metric_name,
    set_name,
)

Column = str | tuple[str, str]  # a metric on its usual set, or (metric, evaluation set)

NOT_AVAILABLE = "not available"
SETTING_NAMES = {"tau": "τ", "kl": "KL", "n_mc": "passes", "lr": "learning rate"}
STANDARD_COLUMNS: tuple[Column, ...] = (
    *("confidence", "auroc", ("confidence", "test")),
    *("accuracy", "nll", "ece"),
)


def metric_and_set(column: Column) -> tuple[str, str]:
    return (column, default_set(column)) if isinstance(column, str) else column


def estimate(results: Results, run: str, metric: str, eval_set: str) -> Estimate | None:
    """A metric's mean and standard error over seeds, in the tables' units; `None` if absent."""
    values = [in_units(value, metric) for value in results.values(run, metric, eval_set).values()]
    if not values:
        return None
    records = records_of(results.select(run))
    return Estimate(statistics.fmean(values), standard_error(values), decimals(metric), records)


def caption(results: Results, lead: str | None = None, shows_ood_mean: bool = True) -> str:
    if not results:
        return NOT_IN_PROFILE
    if lead is None:
        has_seeds = any(len(run) > 1 for part in results.by_dataset() for run in part.by_run())
        lead = "Mean ± standard error over seeds." * has_seeds
    meanings = [
        f"OOD for {part.first.spec.data.title} is {'the mean over ' if len(sets) > 1 else ''}"
        f"{listed(map(set_name, sets))}."
        for part in results.by_dataset()
        if shows_ood_mean and (sets := part.ood_sets(part.first.dataset))
    ]
    said = [remark for part in results.by_dataset() for remark in remarks(part)]
    return " ".join([lead, protocol(results), *meanings, *said]).lstrip()


def run_table(
    results: Results,
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    text: str,
    subject: str = "",
    style: str = "",
) -> Table:
    """A table of runs, from rows that start with the data set, the method and its standing.

    The data set is dropped where there is only one, and the standing where the caption says it all.
    """
    rows = list(rows)
    is_mixed = len({(row[0], row[2]) for row in rows}) > len({row[0] for row in rows})
    shown = [len(results.datasets) > 1, True, is_mixed, *[True] * len(columns)]
    head, *body = (
        list(itertools.compress(row, shown))
        for row in [["Data", "Method", "Standing", *columns], *rows]
    )
    subject = subject and " ".join([*results.datasets, subject])
    return Table(list(map(str, head)), body, text, style, subject)


def row_start(run: Results) -> list[object]:
    """A run's data set, label and standing. A single ensemble is not called one network."""
    standing = run.standing_of(run.first.run)
    is_one_ensemble = standing is Standing.ONE_NETWORK and len(run.first.spec.networks) > 1
    return [
        data_and_network(run),
        label_of(run.first),
        "one ensemble" if is_one_ensemble else standing,
    ]


def _setting(value: object) -> str:
    return listed(f"{each:g}" if isinstance(each, float) else each for each in as_list(value))


def metrics_table(results: Results, *columns: Column, settings: Sequence[str] = ()) -> Table:
    """Make a table with one row for each run, and each metric's mean ± standard error over seeds.

    The default columns are OOD confidence and AUROC, then test confidence, accuracy, NLL and ECE.
    A metric without a set is on the OOD mean if it is confidence or an OOD score such as AUROC, and
    otherwise on the test set.

    Parameters
    ----------
    results
        The runs to show.
    columns
        Each is a metric such as `"nll"`, or a metric and a set such as `("auroc", "fmnist")`.
    settings
        The names of settings to show in columns of their own, such as `["epochs"]`.
    """
    pairs = [metric_and_set(column) for column in columns or STANDARD_COLUMNS]
    known = {name for result in results for name in result.spec.settings}
    for name in set(settings) - known if known else ():
        raise unknown("setting", name, known)
    rows = [
        [
            *row_start(run),
            *with_records(run, *(_setting(run.first.spec.settings.get(n, "")) for n in settings)),
            len(run),
            *(estimate(part, run.first.run, *pair) or NOT_AVAILABLE for pair in pairs),
        ]
        for part in results.by_dataset()
        for run in part.by_run()
    ]
    names = [metric_name(*pair, unit=True) for pair in pairs]
    setting_names = [SETTING_NAMES.get(name, name.replace("_", " ")) for name in settings]
    subject = " ".join(dict.fromkeys([*settings, *(metric for metric, _ in pairs)]))
    text = caption(results, shows_ood_mean=any(name == OOD_MEAN for _, name in pairs))
    return run_table(results, [*setting_names, "n", *names], rows, text, subject)


def per_set_tables(results: Results, *metrics: str) -> Blocks:
    """Make one table for each data set, with a column for each metric on each OOD set.

    An OOD set that is not available keeps its columns, which say so.

    Parameters
    ----------
    results
        The runs to show, one in each row.
    metrics
        The metrics' names. By default, confidence and AUROC.
    """
    tables = Blocks()
    for part in results.by_dataset():
        names = [n for r in part for n, scores in r.evaluations.items() if scores["role"] == "ood"]
        sets = dict.fromkeys([*part.first.spec.data.ood, *names])
        columns = [(metric, name) for metric in metrics or MARGINS for name in sets]
        tables.append(metrics_table(part, *columns))
    return tables or Blocks([metrics_table(results)])


def normalisation_table(results: Results) -> Table:
    """A table of OOD confidence under the released code's and the training set's normalisation."""
    sets = results.first.spec.data.ood if results else ()
    columns = [("confidence", name + end) for name in sets for end in ("", TRAINING_NORMALISATION)]
    return metrics_table(results, *columns)


def _sources(eval_set: str, metric: str) -> list[str]:
    return [
        source
        for source in ("paper", "blog")
        if any(find_published(source, name, "map", eval_set, metric) for name in DATASETS)
    ]


def _as_published(eval_set: str, metric: str) -> str:
    """`eval_set` if a source reports it, or else the published set that is nearest to it."""
    return eval_set if _sources(eval_set, metric) else NEAR.get(eval_set, eval_set)


def _beside(source: str, results: Results, run: str, eval_set: str, metric: str) -> list[object]:
    """A source's number for a run, and the verdict that this very run gives it."""
    dataset, method = results.first.dataset, run.partition("/")[0]
    their_run = run_of_source(source, dataset, method)[0]
    theirs = find_published(source, dataset, method, eval_set, metric)
    if not theirs or run not in (method, their_run):
        return ["", ""]
    judged = results.select(*(each for each in results.runs if each != their_run or each == run))
    return [Estimate(theirs.mean, theirs.error), badge(compare(theirs, judged).verdict)]


def published_table(
    results: Results, metric: str = "confidence", eval_set: str = OOD_MEAN
) -> Table:
    """Make a table of each run's mean beside the paper's and the blog's, with a verdict on each.

    Parameters
    ----------
    results
        The runs to show, one in each row.
    metric
        The metric to compare, such as `confidence` or `auroc`.
    eval_set
        The set that it is measured on, such as `fmnist`. By default, the mean over the OOD sets.
    """
    their_set = _as_published(eval_set, metric)
    sources, rows = _sources(their_set, metric), []
    for part in results.by_dataset():
        for run in part.by_run():
            ours = estimate(part, run.first.run, metric, eval_set)
            row = [*row_start(run), len(run), ours or NOT_AVAILABLE]
            for source in sources:
                row += _beside(source, part, run.first.run, their_set, metric)
            rows.append(row)
    theirs_named = ((source.capitalize(), f"Verdict on the {source}") for source in sources)
    columns = ["n", "Ours", *itertools.chain(*theirs_named)]
    lead = "A ± gives the standard error of a mean, and n is our number of seeds."
    if their_set != eval_set:
        lead += f" The published numbers are on {set_name(their_set)} itself."
    for part in results.by_dataset() if eval_set == OOD_MEAN else []:
        if differences := [text for source in sources if (text := set_caveat(part, source))]:
            lead += f" On {part.first.spec.data.title}, {differences[0]}."
    subject = f"{metric_name(metric, eval_set)} beside {listed(sources)}"
    is_on_one_set = results and eval_set != OOD_MEAN
    text = f"{lead} {protocol(results)}" if is_on_one_set else caption(results, lead)
    text = f"The metric is {metric_name(metric, eval_set, unit=True)}. {text}" if results else text
    return run_table(results, columns, rows, text, subject, "repro-published")


def blog_set_tables(results: Results) -> Blocks:
    """A folded `published_table` for each metric and OOD set that the paper or the blog reports."""
    return Blocks(
        Folded(f"{title(part)}: {metric_name(metric, name)}", published_table(part, metric, name))
        for part in results.by_dataset()
        for metric in MARGINS
        for name in part.ood_sets(part.first.dataset)
        if any(
            find_published(source, part.first.dataset, "map", _as_published(name, metric), metric)
            for source in ("paper", "blog")
        )
    )


def tuning_table(results: Results, note: str = "prior_precision") -> Table:
    """Make a table of the value that each run tuned: its median, least and greatest over seeds.

    A remark says if a search ended at the edge of its range, or did not converge.

    Parameters
    ----------
    results
        The runs to show. Those that did not note the value are left out.
    note
        The tuned value: `prior_precision`, `temperature` or `dropout`.
    """
    noted = {name for result in results for name in result.record.notes}
    if note not in noted | {"prior_precision", "temperature", "dropout"}:
        raise unknown("note", note, noted)
    rows = []
    for run in results.by_run():
        if values := [result.record.notes[note] for result in run if note in result.record.notes]:
            figures = (statistics.median(values), min(values), max(values))
            cells = with_records(run, *(f"{value:,.5g}" for value in figures))
            rows.append([*row_start(run), *cells, tuning_remark(run)])
    lead = f"The {note.replace('_', ' ')} that each fit chose."
    columns = ["Median", "Least", "Greatest", "Remark"]
    return run_table(results, columns, rows, f"{lead} {protocol(results)}", f"tuned {note}")


NO_RUNS = Table([], [], NOT_IN_PROFILE)


def table(frame: pd.DataFrame, caption: str) -> Table:
    """Show a data frame of your own as the book shows its tables, numbered and captioned.

    Parameters
    ----------
    frame
        Its numbers are shown as they are, so round them first. A named index is shown too.
    caption
        Plain text, which follows the table's number.
    """
    frame = frame.reset_index() if any(frame.index.names) else frame
    rows = [list(row) for row in frame.itertuples(index=False)]
    return Table(list(map(str, frame.columns)), rows, " ".join(caption.split()))


def difference_cell(found: Interval, metric: str, run: Results) -> Estimate:
    """A table cell with a difference ± half of its interval, which opens the run's records."""
    half = (found.high - found.low) / 2 if math.isfinite(found.low) else None
    return Estimate(found.estimate, half, decimals(metric), records_of(run))

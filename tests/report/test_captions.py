"""A caption explains what its table or figure has, and nothing else."""

import repro
from repro import report


def test_a_caption_speaks_of_seeds_and_the_ood_mean_only_where_the_table_has_them():
    five = repro.Study(read_only=True).run("map", "mnist")
    whole = report.metrics_table(five).to_markdown()
    assert "standard error over seeds" in whole and "OOD for MNIST" in whole
    assert "OOD for" not in report.metrics_table(five, "nll", ("auroc", "fmnist")).to_markdown()
    one = repro.Study(seeds=[6], read_only=True).run("map", "mnist")
    assert "standard error" not in report.metrics_table(one).to_markdown()


def test_a_figure_speaks_of_error_bars_only_where_a_run_has_several_seeds():
    one, two = (repro.Study(seeds=s, read_only=True).run("map", "mnist") for s in ([6], [6, 12]))
    for draw in (report.dots, report.trade_off, report.learning_curves):
        assert "standard error" in draw(two).caption
        assert draw(one).caption.startswith("MNIST: 1 seed")


def test_a_table_does_not_call_a_single_ensemble_one_network():
    table1 = repro.Study("evidence", read_only=True).experiment("table1", dataset="cifar10")
    rows = report.metrics_table(table1.select("map", "de", "vb")).rows
    assert [str(row[1]) for row in rows] == ["full protocol", "one ensemble", "one network"]

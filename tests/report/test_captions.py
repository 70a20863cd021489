"""A table's caption explains what the table has, and nothing else."""

import repro
from repro import report


def test_a_caption_speaks_of_seeds_and_the_ood_mean_only_where_the_table_has_them():
    five = repro.Study(read_only=True).run("map", "mnist")
    whole = report.metrics_table(five).to_markdown()
    assert "standard error over seeds" in whole and "OOD for MNIST" in whole
    assert "OOD for" not in report.metrics_table(five, "nll", ("auroc", "fmnist")).to_markdown()
    one = repro.Study(seeds=[6], read_only=True).run("map", "mnist")
    assert "standard error" not in report.metrics_table(one).to_markdown()

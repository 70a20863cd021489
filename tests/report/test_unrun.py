"""Each training that the report lacks names a command that would do it, and its cost."""

import shlex

import repro
from repro.chapters.evidence import unrun_table
from repro.cli import main
from repro.core.progress import duration
from repro.course.readings import fastest_epochs


def test_each_row_names_a_command_for_the_seeds_that_have_no_record(capsys):
    (table,) = unrun_table(repro.Study())
    evidence = repro.Study("evidence", datasets="cifar10", read_only=True)
    commands = {command[2]: command[3:] for command in (shlex.split(row[-1]) for row in table.rows)}
    assert {"vb", "csghmc", "swag", "map/long", "vb/blog"} <= commands.keys()
    for run, options in commands.items():
        method, _, variant = run.partition("/")
        recorded = {result.seed for result in evidence.run(method, variant=variant or "default")}
        assert not recorded & set(map(int, options[-1].split(",")))
    assert main(["plan", "csghmc", *commands["csghmc"]]) == 0
    (line,) = (x for x in capsys.readouterr().out.splitlines() if x.split()[1:2] == ["csghmc"])
    assert "4 runs" in line and "not on record" in line


def test_a_cost_is_the_missing_epochs_at_each_machines_rate():
    (table,) = unrun_table(repro.Study())
    rates = fastest_epochs(repro.Study("evidence", read_only=True).run("map", "cifar10"))
    (row,) = (row for row in table.rows if row[0] == "CSGHMC")
    assert len(rates) == 2 and row[1:-1] == [duration(4 * 200 * each) for each in rates.values()]


def test_there_is_no_table_without_a_network_to_take_the_rate_from():
    assert not unrun_table(repro.Study(seeds=[7]))

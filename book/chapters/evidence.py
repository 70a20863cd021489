# %% tags=["header"]
experiments = []

# %% [markdown]
"""
# The costly runs

The paper's networks for CIFAR-10 and CivilComments take hours to train on a CPU. This page shows
which of these costly runs are on record, and gives their results.
"""

# %% tags=["remove-cell"]
from repro.chapters.evidence import priority_reading, priority_table, unrun_table
from repro.runs.evidence import on_record_in

evidence = on_record_in("evidence", study)
images = evidence.experiment("table1", dataset="cifar10")
comments = evidence.experiment("figure6", dataset="civilcomments")

# %% tags=["remove-input"]
priority_reading(evidence)

# %% [markdown]
"""
The default profile, `published`, uses [a small network](small_network.ipynb) on CIFAR-10, and trains
for only one epoch on CivilComments. The profile `evidence` defines the costly runs:

- On CIFAR-10, it trains the paper's network, WRN-16-4, with the paper's protocol.
- On CivilComments, it trains DistilBERT for five epochs, as the WILDS benchmark does. It uses
  [our subset of the comments](../book/protocol.md#data-sets), and cuts them to 128 tokens where WILDS
  allows 300. The runs for the paper's Figure 6 keep the best epoch of each seed. A separate run
  [scores one DistilBERT after every epoch](civilcomments.ipynb#when-the-network-is-overconfident).
- It also holds the other experiments that take hours on a CPU, which have their own chapters.

Where the records of `evidence` are closer to the paper's protocol than those of `published`,
[the ledger](ledger.ipynb) uses them for its verdicts.

This page computes nothing. It reads both the published records and any records of your own.
[Half an hour of a GPU](../book/manual/pooling.md) explains how you can add runs.
"""

# %% tags=["remove-input"]
priority_table(evidence).captioned("The costly runs, with the most informative first.")

# %% tags=["remove-input"]
unrun_table(study).captioned("The CIFAR-10 runs that we lack, and the commands that compute them.")

# %% tags=["remove-input"]
report.Blocks(
    [
        report.provenance(images),
        report.metrics_table(images).captioned(
            "Table 1's methods on CIFAR-10. The results on SVHN vary much between seeds, so rows "
            "with different numbers of seeds also differ by chance."
        ),
        *(report.published_table(images, metric) for metric in ("confidence", "auroc")),
    ]
    if images
    else []
)

# %% tags=["remove-input"]
columns = "nll", "ece", ("nll", "ood_mean"), ("ece", "ood_mean")
report.Blocks(
    [
        report.provenance(comments),
        report.metrics_table(comments, *columns).captioned("Figure 6's methods on CivilComments."),
    ]
    if comments
    else []
)

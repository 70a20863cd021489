# %% tags=["header"]
experiments = []

# %% [markdown]
"""
# The published records

A *record* holds the results of one method with one seed. This page shows the records that come with
the package, **even if you build the book with another profile or other seeds**. You can therefore
compare your own runs with it. The command `repro claims --details` prints each verdict for these
records.
"""

# %% tags=["remove-cell"]
from repro.chapters.records import record_list, total_compute
from repro.runs.evidence import as_published, on_record_in

# %% tags=["remove-input"]
published = as_published()
results = report.Facts(published).strongest(published.experiment("table1"))
report.provenance(results)

# %% [markdown]
"""
## Beside the paper and the blog

The MNIST rows come from the profile `published`, and the CIFAR-10 rows from [the costly runs](evidence.ipynb)
of the profile `evidence`. The blog trained a different CIFAR-10 network, so these rows cannot test its numbers. The count of verdicts in the next section also includes
our run of [the blog's own network](laplace.ipynb#the-blogs-cifar-10-network). Our SWAG has no BatchNorm bug, whereas the verdict on the paper's
CIFAR-10 SWAG uses [the variant with that bug](swag.ipynb#whose-batchnorm-statistics). The first table
shows the mean confidence on out-of-distribution (OOD) images. The second shows the AUROC, which
measures how well confidence separates familiar images from OOD images.
"""

# %% tags=["remove-input"]
report.published_table(results, "confidence").captioned(
    "Our OOD confidence, beside the values in the paper and the blog."
)

# %% tags=["remove-input"]
report.published_table(results, "auroc").captioned(
    "Our AUROC, beside the values in the paper and the blog."
)

# %% [markdown]
"""
## The ledger

This table counts the verdicts that [the ledger](ledger.ipynb) gives for the published records.
"""

# %% tags=["remove-input"]
report.scoreboard(published)

# %% [markdown]
"""
## Computing time
"""

# %% tags=["remove-input"]
costly = on_record_in("evidence", published)
report.Blocks(
    [
        total_compute(published).captioned("Computing time of the profile published."),
        total_compute(costly).captioned(
            "Computing time of the profile evidence. Some runs are in both profiles."
        ),
    ]
)

# %% [markdown]
"""
## Every record

Click one of our results in a table of this book to open the records behind it. The lists below show
the runs that the profile `published` names. The counts above are higher, because they also include
the runs that these runs build on.
"""

# %% tags=["remove-input"]
record_list(published)

# %% [markdown]
"""
The next lists show the runs of the profile `evidence`.
"""

# %% tags=["remove-input"]
record_list(costly)

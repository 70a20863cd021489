# %% tags=["header"]
experiments = ["quickstart"]

# %% tags=["parameters"]
profile = "quick"  # quick, published, paper, or the path of a TOML file

# %% tags=["set-up", "hide-cell"]
import repro
from repro import report

# %load_ext repro.report.findings
study = repro.Study.from_parameters(globals())

# %% [markdown]
"""
# Quickstart

This page runs one small experiment from start to finish. It trains a network, adds a Laplace
approximation, and compares the network's confidence before and after. It uses a sample of real
digits that is bundled with the package, so it needs no download. With the default seeds, the page
shows **recorded runs**. If you choose other seeds or set `recompute = True`, it trains the
networks, which takes under a minute.
"""

# %% [markdown]
"""
## The task

We train a network to classify handwritten digits, and then show it pictures of clothes. The clothes
are *out of distribution* (OOD), which means that they are unlike the training data. No digit is the
right answer for a shoe, so a good model should have a low confidence on the clothes.
"""

# %%
report.sample_images()

# %% [markdown]
r"""
## Train, then add uncertainty

The experiment has three runs. The run `map` trains LeNet, a small convolutional network, in the
ordinary way, which gives the *maximum a posteriori* (MAP) estimate of the weights. The runs `la`
and `la_star` add the two versions of the Laplace approximation, LA and LA\*, to that same network.
"""

# %%
sample = study.on_sample()
results = sample.experiment("quickstart")
report.provenance(results)

# %% [markdown]
"""
A good method has a low OOD confidence and keeps a high confidence on the test digits. AUROC, the
area under the receiver operating characteristic curve, measures how well the confidence separates
digits from clothes: 50 is chance level, and 100 is perfect. The
[primer](primer.ipynb#how-uncertainty-is-scored) defines all the metrics.
"""

# %%
report.metrics_table(results, "confidence", "auroc", ("confidence", "test"), "accuracy")

# %% [markdown]
"""
Read the three measures together. A method that lowers its confidence on digits as much as on clothes
has not learnt to tell them apart, and its AUROC then does not rise.

`report.compare` describes the difference between runs in words, and the histograms show the
confidences behind the means.
"""

# %%
report.compare(results, ["la", "la_star"], "map", "confidence")

# %%
report.confidence_histograms(results)

# %% [markdown]
"""
## The numbers behind it

The same results are available as a pandas data frame with one row for each number. Its values are
fractions, where the tables above show percentages.
"""

# %%
results.table.head()

# %% [markdown]
"""
Outside a notebook, you can run one method with
`repro.run("la_star", dataset="mnist", profile="quick", seeds=[7, 8])`. The
[next chapters](map.ipynb) explain each method, and evaluate it in the same way.
"""

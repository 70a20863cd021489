# %% tags=["header"]
experiments = [
    "table1",
    "upright_letters",
    "paper_sets",
    "normalisation",
    "swag_batchnorm",
    "transposed_digits",
]

# %% [markdown]
"""
# Table 1: unfamiliar images
"""

# %% tags=["remove-cell"]
from repro.benchmarks import published_costs
from repro.chapters.evidence import unrun_table
from repro.chapters.forest import forest_plot
from repro.chapters.table1 import (
    cost_against_paper,
    cost_against_quality,
    cost_ratio_table,
    gap_reading,
    gap_table,
    gaps,
    letters_against_digits,
    size_table,
)

results = study.experiment("table1")
checks = study.experiment("upright_letters", "paper_sets", "normalisation", "swag_batchnorm")
digits = study.experiment("transposed_digits")
mnist = results.select(dataset="mnist")
facts = report.PaperFacts(study, shipped=shipped)
wide = facts.on("cifar10")
cifar = wide.results.select(*facts.methods, "temperature", "temperature/matched", "mc_dropout")

# %% [markdown] tags=["finding"]
"""
Question: Does the paper's main table reproduce on MNIST?

**The paper's main table reproduces on MNIST.** For all seven methods, our mean confidence on
unfamiliar images is within {{ facts.largest_miss("confidence") }} percentage points of the paper's
value. As in the paper, LA* has the lowest confidence on those images, and the deep ensemble has the highest mean
AUROC.

Grounds:
- `facts.below("la_star", ["map", "la"])`
- `facts.below("map", "de", "auroc")`
- `facts.near_paper("confidence", 2)`
- `facts.near_paper("auroc", 1)`
- `facts.confirms_most_cells()`
- `facts.claim("P2")`
- DE has the highest mean AUROC: `facts.place("de", "auroc") == "seventh"`
"""

# %% [markdown]
"""
A LeNet is trained on handwritten digits. It is then shown letters, clothes and Japanese characters,
which are *out of distribution* (OOD). The table has two measures. *Confidence* is the probability
of the most probable class, and it should be low on OOD images. *AUROC* says how well the confidence
separates OOD images from digits: 50 is no better than chance, and 100 is perfect.

## Beside the paper and the blog
"""

# %% tags=["remove-input"]
report.provenance(mnist)

# %% tags=["remove-input"]
seven = mnist.select(*facts.methods)
report.published_table(seven, "confidence").captioned(
    "The confidence on unfamiliar images, where lower is better. The blog did not run CSGHMC."
)

# %% tags=["remove-input"]
forest_plot(facts)

# %% [markdown] tags=["finding"]
"""
Question: Do the means of MAP, LA and LA* agree with the paper and with the blog?

Table 1 has {{ len(facts.cells()) }} numbers for MNIST, and none of them is contradicted:
{{ facts.cell_counts }}. The consistent and the inconclusive numbers would probably stay undecided even
with more seeds. For each of
them, either the paper's error bar is too wide, or the difference is too close
to our margin. The blog used exactly
our OOD sets, and all {{ len(facts.cells("the blog")) }} of the blog's numbers reproduce.

Grounds:
- `facts.near_paper("confidence", 2)`
- `facts.near_paper("auroc", 1)`
- `facts.confirms_most_cells()`
- no number is contradicted: `all(cell.verdict != "not reproduced" for cell in facts.cells())`
- no unconfirmed cell is reproduced when our own error is set to zero:
  `all(gap.without_our_error.verdict != "reproduced" for gap in gaps(digits))`
- each of the blog's cells comes out “reproduced”:
  `all(cell.verdict == "reproduced" for cell in facts.cells("the blog"))`
"""

# %% [markdown] tags=["finding"]
"""
Question: What does the low OOD confidence of LA* cost on familiar digits?

**LA* is also less confident on familiar digits.** It classifies
{{ facts.mean("la_star", "accuracy"):.1f }}% of them correctly, but its mean confidence on them is
only {{ facts.mean("la_star", "confidence", "test") }}%. Neither LA nor LA* raises the AUROC above
MAP's {{ facts.mean("map", "auroc") }}, so neither makes OOD images easier to detect. The deep
ensemble raises the AUROC to {{ facts.mean("de", "auroc") }}.

Grounds:
- `facts.below("la_star", "map", "confidence", "test", by=2)`
- `facts.below("la", "map", "auroc")`
- `facts.below("la_star", "map", "auroc")`
- `facts.below("map", "de", "auroc")`
"""

# %% tags=["remove-input"]
unconfirmed = gap_table(digits).captioned(
    """
    Each unconfirmed number, tried in three further ways. We chose these ways after seeing the
    results, and no verdict depends on them. “Endless seeds” keeps our mean and sets our error to
    zero. “Transposed digits” replaces EMNIST letters with transposed MNIST digits, the nearest set
    that we have to the paper's transposed EMNIST digits.
    """
)
report.Folded(
    "AUROC, the other metrics, and why some numbers are not confirmed",
    report.published_table(seven, "auroc").captioned(
        "How well each method detects unfamiliar images. Higher is better."
    ),
    report.metrics_table(mnist).captioned("Every metric, with two methods that the paper lacks."),
    report.metrics_table(mnist, "fpr95", "brier").captioned("For both metrics, lower is better."),
    unconfirmed,
    gap_reading(digits),
    letters_against_digits(digits).captioned("The effect of that replacement on each method."),
)

# %% [markdown]
"""
## Set by set
"""


# %% tags=["remove-cell"]
def printed(metric, eval_set):
    return facts.theirs("paper", "swag", metric, eval_set)


clothes = {metric: facts.mean("swag", metric, "fmnist") for metric in ("confidence", "auroc")}

# %% [markdown] tags=["finding"]
"""
Question: What are SWAG's results on Fashion-MNIST?

The paper also gives results for each OOD set, and there **two of SWAG's columns appear to be
swapped**. In our runs, SWAG's confidence on Fashion-MNIST is {{ clothes["confidence"] }}%. That matches the paper's
column for EMNIST ({{ printed("confidence", "emnist_digits") }}), and not its column for Fashion-MNIST
({{ printed("confidence", "fmnist") }}). The AUROCs show the same pattern. A swap does not
change the mean in Table 1, and our runs contradict no other result on a single OOD set.

Grounds:
- `facts.claim("P11b", "not reproduced")`
- `facts.claim("P11", "reproduced", "consistent", "inconclusive")`
- our Fashion-MNIST means are within 0.5 of those printed for EMNIST:
  `all(abs(ours - printed(m, "emnist_digits")) < 0.5 for m, ours in clothes.items())`
"""

# %% tags=["remove-input"]
report.Folded(
    "The results on each OOD set",
    report.per_set_tables(mnist).captioned("The sets that the means above average."),
    report.per_set_tables(
        checks.select("map", "la", "la_star", dataset="mnist"), "confidence"
    ).captioned(
        "EMNIST is stored transposed, and the paper leaves it so. We also turn it upright."
    ),
    report.blog_set_tables(mnist),
)

# %% [markdown]
"""
## Time and memory
"""

# %% tags=["remove-cell"]
costs = published_costs().get("cifar10", {})
megabytes = {run: costs.get(run, {}).get("size", [float("nan")])[0] for run in facts.methods}

# %% [markdown] tags=["finding"]
"""
**LA is as cheap as the paper's Figure 5 says.** LA takes {{ facts.cost("la"):.2f }} times as long
as MAP to train, and {{ facts.cost("la", "prediction") }} times as long to predict. DE, VB, CSGHMC
and SWAG run the network many times, and take {{ facts.cost("de", "prediction"):.0f }} to
{{ facts.cost("swag", "prediction"):.0f }} times as long to predict. Figure 5 leaves out LA*, which
takes {{ facts.cost("la_star", "prediction") }} times as long as MAP to predict on LeNet. On the much larger
CIFAR-10 network, the last layer's share of the work is small, and LA* takes only
{{ wide.cost("la_star", "prediction") }} times as long.

Grounds:
- `wide.claim(claim) for claim in ("P6", "O10")`
- `facts.claim("P6")`
- `facts.claim("O10", "no")`
- VB and CSGHMC lie between DE and SWAG in prediction time:
  `all((facts.cost(run, "prediction", "de") > 1 for run in ("vb", "csghmc"))) and
  all((facts.cost(run, "prediction", "swag") < 1 for run in ("vb", "csghmc")))`
"""

# %% [markdown] tags=["finding"]
"""
The paper's table of stored sizes reproduces too. For the CIFAR-10 network, MAP stores
{{ megabytes["map"]:.1f }} MB, LA {{ megabytes["la"]:.1f }} MB and SWAG {{ megabytes["swag"]:.0f }}
MB. That table also leaves out LA*, whose full curvature matrix brings it to
{{ megabytes["la_star"]:.0f }} MB.

Grounds:
- `wide.claim("P15")`
"""

# %% tags=["remove-input"]
report.Folded(
    "The times and the sizes",
    cost_against_paper(facts).captioned(
        "A method on the black line takes as long as MAP. The paper names no data set or hardware "
        "for its figure, so a difference for the four slower methods refutes nothing."
    ),
    cost_ratio_table(facts, *facts.but("map")),
    size_table(),
    cost_against_quality(mnist).captioned("A method at the top left is both cheap and good."),
    report.cost_table(*results.runs),
)

# %% [markdown]
"""
## CIFAR-10

The second half of Table 1 uses a WideResNet (WRN-16-4) that is trained on CIFAR-10 photographs. The
paper's OOD sets are CIFAR-100, SVHN and LSUN. We lack LSUN, and we have SVHN only
[in a different crop](../book/protocol.md#data-sets). We can therefore test the paper's numbers for
CIFAR-100, but not its mean over all three sets.
"""

# %% tags=["remove-cell"]
three, bugged = ("map", "la", "la_star"), "swag/last_sample"
ours, theirs = (
    [read(run, "confidence", "cifar100") for run in three]
    for read in (wide.mean, lambda *cell: wide.theirs("paper", *cell))
)
miss = {m: wide.largest_miss(m, "swag", eval_set="cifar100") for m in ("confidence", "auroc")}

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the confidence on CIFAR-100 images, as in the paper?

**On CIFAR-100, six of the seven methods agree with the paper.** With {{ wide.networks("la_star") }}, the
confidence is {{ ours[0] }}% for MAP, {{ ours[1] }}% for LA and {{ ours[2] }}% for LA*. The paper reports
{{ theirs[0] }}%, {{ theirs[1] }}% and {{ theirs[2] }}%. For every method but SWAG, our confidence is within
{{ miss["confidence"] }} points of the paper's, and our AUROC is within {{ miss["auroc"] }} points. Laplace leaves the
accuracy near MAP's {{ wide.mean("map", "accuracy"):.1f }}%.

Grounds:
- `wide.below("la", "map", eval_set="cifar100")`
- `wide.below("la_star", "la", eval_set="cifar100")`
- `wide.close("map", ["la", "la_star"], "accuracy")`
- `wide.standing(*three)`
- `wide.claim("P1")`
- those six methods are within 1 point of the paper: `max(miss.values()) < 1`
"""

# %% tags=["remove-input"]
rows = "map", "de", "vb", "csghmc", "swag", bugged, "la", "la_star"
on_cifar = [
    report.published_table(wide.results.select(*rows), metric, "cifar100").captioned(caption)
    for metric, caption in {
        "confidence": "The confidence of a CIFAR-10 network on unfamiliar CIFAR-100 images. The "
        "blog trained a different network, so these runs cannot test the blog's numbers. The "
        "second SWAG row copies a bug of the paper's code, so we judge the paper by that row. "
        "DE is one ensemble, and stays inconclusive because the paper prints an error bar of 0.",
        "auroc": "How well each method tells CIFAR-100 images from CIFAR-10 images.",
    }.items()
]
report.Blocks(on_cifar if cifar else [])

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds(bugged)`

Question: Does the BatchNorm bug of the released code explain the paper's AUROC for SWAG?

**A bug may explain SWAG's low AUROC in the paper.** Our SWAG has an AUROC of
{{ wide.mean("swag", "auroc", "cifar100") }}, and the paper reports {{ wide.theirs("paper", "swag", "auroc", "cifar100") }}. A BatchNorm layer stores the mean and
variance of its inputs, which must be measured again for each set of weights. The released code
gives all of SWAG's sampled networks [the same BatchNorm statistics](swag.ipynb#whose-batchnorm-statistics). When we copy
that bug, our AUROC falls to {{ wide.mean(bugged, "auroc", "cifar100") }}. The bug also lowers our confidence from
{{ wide.mean("swag", eval_set="cifar100") }}% to {{ wide.mean(bugged, eval_set="cifar100") }}%, and the paper's
{{ wide.theirs("paper", "swag", eval_set="cifar100") }}% lies between the two. We ran SWAG on only {{ wide.networks(bugged) }}, and the
damage to the AUROC differs widely between them, so this explanation is not certain.

Grounds:
- with the bug, our mean AUROC is within 0.5 of the paper's, and without it over 1.5 higher:
  `abs(wide.mean(bugged, "auroc", "cifar100") - wide.theirs("paper", "swag", "auroc", "cifar100")) < 0.5 and
  wide.mean("swag", "auroc", "cifar100") > wide.theirs("paper", "swag", "auroc", "cifar100") + 1.5`
- the paper's confidence lies between ours with and without the bug:
  `wide.mean(bugged, eval_set="cifar100") < wide.theirs("paper", "swag", eval_set="cifar100") < wide.mean("swag", eval_set="cifar100")`
- `wide.claim("P11", "inconclusive")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds("vb") and wide.seeds("csghmc")`

Question: On CIFAR-10, do LA*, the deep ensemble and VB have the ranks that they have in the paper?

**The paper's three main rankings also hold for our means.** Averaged over our two OOD sets, LA* has the lowest confidence, the deep ensemble has
the highest AUROC, and VB has the lowest AUROC. The ledger still calls these three claims inconclusive. The main reason is that we have only one run each of VB and CSGHMC,
and [our rules](../book/rules.md#the-intervals) need two or more to compare separately trained networks.

Grounds:
- LA* has the lowest mean confidence: `wide.place("la_star", "confidence") == "first"`
- DE has the highest mean AUROC, and VB the lowest: `[wide.place(run, "auroc") for run in ("de", "vb")] == ["seventh", "first"]`
- `wide.claim(claim, "inconclusive") for claim in ("P2", "P4", "P5")`
- VB and CSGHMC have one seed each: `wide.seeds("vb") == wide.seeds("csghmc") == 1`
"""

# %% tags=["remove-input"]
details = report.Folded(
    "Every metric on CIFAR-10, and the runs that we lack",
    report.provenance(cifar),
    report.metrics_table(cifar).captioned("Both OOD sets together, beside the test images."),
    unrun_table(study).captioned("The runs that we lack, and the commands that compute them."),
    *(report.published_table(cifar, metric) for metric in ("confidence", "auroc")),
    report.per_set_tables(cifar),
    report.blog_set_tables(cifar),
    report.normalisation_table(cifar.select(*facts.methods, "temperature")).captioned(
        "The released code normalises each OOD set differently from the training set, and we do "
        "the same. This table shows the effect of using the training statistics for every set."
    ),
)
report.Blocks([details] if cifar else [])

# %% tags=["remove-input"]
report.folded_verdicts(facts, "P2", "P4", "P6", "P6b", "P11", "P11b", "P15", "O3", "O10")

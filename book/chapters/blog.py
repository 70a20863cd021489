# %% tags=["header"]
experiments = ["table1"]

# %% [markdown]
"""
# The blog's tables and figures

*The blog* {cite:p}`blog` is an earlier reproduction of "Laplace Redux" by three students. This page
tells a reader of the blog where this book answers each of its tables and figures. It also shows the
data sets, and compares our results with the blog's on each out-of-distribution (OOD) set.
"""

# %% tags=["remove-cell"]
from repro.chapters.blog import (
    METHODS,
    ON_THE_BLOGS_NETWORK,
    by_ood_set,
    data_set_pictures,
    largest_gap,
)

mnist = study.experiment("table1").select(*METHODS, dataset="mnist")
wide = facts.on("cifar10") if "cifar10" in study.datasets else facts.own("cifar10")


def aurocs(run):
    return [facts.mean(run, "auroc", name) for name in ("emnist", "kmnist", "fmnist")]


def blogs(run, metric):
    return wide.theirs("blog", run, metric, "cifar100")


# %% [markdown]
r"""
## Where to find each answer

The blog compares six methods: a plain network (MAP), a deep ensemble (DE), variational Bayes (VB),
stochastic weight averaging Gaussian (SWAG), and two Laplace approximations (LA and LA\*). It
measures their OOD confidence, where lower is better, and their area under the ROC curve (AUROC),
where higher is better. The [primer](primer.ipynb) explains the methods and the metrics.

:::{table} The blog's tables and figures, by the blog's own numbers, and the sections of this book that answer them.
| in the blog | subject | our answer |
|---|---|---|
| Table 2 | MNIST: OOD confidence and AUROC of each method | [Our Table 1 beside the blog's numbers](table1.ipynb#beside-the-paper-and-the-blog) |
| Table 3 | MNIST: the same metrics on each OOD set | [Results on each OOD set](#results-on-each-ood-set), below |
| Table 4 | VB on MNIST: the number of epochs | [The blog's two sweeps](variational.ipynb#the-blogs-two-sweeps) |
| Table 5 | VB on MNIST: τ, the factor on the prior's term in the loss | [The blog's two sweeps](variational.ipynb#the-blogs-two-sweeps) |
| Table 6 | SWAG on MNIST: low-rank and diagonal covariances | [Low rank against diagonal](swag.ipynb#low-rank-against-diagonal) |
| Table 7 | SWAG on MNIST: how batch normalisation is updated | [The blog's leak on LeNet](swag.ipynb#the-blogs-leak-on-lenet) |
| Table 8 | CIFAR-10: OOD confidence and AUROC of each method | [Our Table 1 on CIFAR-10](table1.ipynb#cifar-10), and [the blog's own network](laplace.ipynb#the-blogs-cifar-10-network) |
| Table 9 | CIFAR-10: the same metrics on each OOD set | [The CIFAR-10 comparisons](#the-cifar-10-comparisons), below |
| Table 10 | VB on CIFAR-10: τ and the number of epochs | [The blog's setting against the paper's](variational.ipynb#the-blogs-setting-against-the-papers), on a smaller network |
| Figure 3 | pictures of the data sets | [The data sets](#the-data-sets), below |
| Figure 7 | results on each OOD set | [Results on each OOD set](#results-on-each-ood-set), below |
| Figure 8 | VB: a heat map of the epochs against τ | [Choosing a setting without OOD data](variational.ipynb#choosing-a-setting-without-ood-data) |
| Figures 10 to 12 | comparisons of SWAG's variants | [Our variants beside the blog's](swag.ipynb#our-variants-beside-the-blogs) |
| Figures 13 to 16 | comparisons on CIFAR-10 | [The CIFAR-10 comparisons](#the-cifar-10-comparisons), below |
:::

Our figures take the blog's numbers from its tables, and do not copy the layout of its figures. We
have not matched the blog's Table 1, or its Figures 1, 2, 4 to 6 and 9, to sections of this book.

Three more chapters take up points that the blog makes. The [Laplace chapter](laplace.ipynb) tests
its claims about the curvature and the prior. The
[chapter on toxic comments](civilcomments.ipynb#the-blogs-cholesky-failure) examines its Cholesky
failure. [A chapter of the course](extensions.ipynb) tries two ideas that the blog left open. The
[ledger](ledger.ipynb) lists our verdict on each of the blog's claims.

## The data sets

Each network is trained on one data set, and is then shown images from other data sets, its OOD
sets. The pictures are drawn when the book is built, from the sets that are on the building machine.
"""

# %% tags=["remove-input"]
data_set_pictures(study.datasets).captioned("Example images from each data set.")

# %% [markdown]
"""
The OOD sets for the digits of MNIST are Fashion-MNIST (clothes), KMNIST (cursive Japanese
characters) and the letters of EMNIST. EMNIST stores its letters with rows and columns swapped, and
we use them in that form, as the blog does.

## Results on each OOD set

The blog's Table 2 averages over the OOD sets of MNIST, and its Table 3 and Figure 7 show each set
separately.
"""

# %% tags=["remove-input"]
by_ood_set(mnist).captioned(
    "The confidence and the AUROC of each method on each OOD set, in our runs and in the blog's "
    "Table 3."
) if mnist else None

# %% [markdown] tags=["finding"]
"""
Question: What confidence does each method have on each OOD set?

**Our results are close to the blog's on every OOD set.** Over all methods and sets, our confidence
is at most {{ largest_gap(facts, "confidence"):.1f }} points from the blog's, and our AUROC is at
most {{ largest_gap(facts, "auroc"):.1f }} points from the blog's.

Grounds:
- the runs have the blog's three OOD sets: `mnist and len(mnist.ood_sets("mnist")) == 3`
- every mean confidence is within 3 points of the blog's: `largest_gap(facts, "confidence") < 3`
- every mean AUROC is within 1 point of the blog's: `largest_gap(facts, "auroc") < 1`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.mean("map", "confidence", "emnist") > 0`

Question: Are letters the hardest OOD set for every method, and clothes the easiest?

Letters are the hardest OOD set for every method, probably because many letters resemble digits.
Clothes are the easiest. For example, MAP has a confidence of
{{ facts.mean("map", "confidence", "emnist") }}% on EMNIST letters and
{{ facts.mean("map", "confidence", "fmnist") }}% on Fashion-MNIST. An average over OOD sets can
therefore be compared between two studies only if both studies use the same sets.

Grounds:
- each method's mean AUROC is lowest on EMNIST letters and highest on Fashion-MNIST:
  `all(aurocs(run) == sorted(aurocs(run)) for run in METHODS)`
"""

# %% [markdown]
"""
## The CIFAR-10 comparisons

The blog's Tables 8 and 9 and its Figures 13 to 16 compare the methods on CIFAR-10, with the wide
residual network WRN-16-4. The blog trained that network for 150 epochs without dropout. The paper
trains it for 100 epochs with a dropout rate of 0.3, and we follow the paper. **The blog's network
is therefore another setting**, and runs with the paper's recipe can neither confirm nor refute the
blog's CIFAR-10 numbers. For MAP, LA and LA*, we also trained one network with the blog's recipe.
"""

# %% tags=["remove-input"]
by_ood_set(wide.results.select(*METHODS, *ON_THE_BLOGS_NETWORK)).captioned(
    f"Our runs on {wide.label}, beside the blog's Table 9. Only the rows that name the blog's "
    "network have the blog's recipe."
) if wide.results else None

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds("la_star/blog")`

Question: With the blog's recipe, do MAP and LA* give the blog's results on CIFAR-100?

**With the blog's recipe, we come close to its confidences, but not to its AUROC for Laplace.** On the OOD set CIFAR-100, our MAP has a confidence of
{{ wide.mean("map/blog", "confidence", "cifar100") }}%, against the blog's {{ blogs("map", "confidence") }}%. Our
LA* has {{ wide.mean("la_star/blog", "confidence", "cifar100") }}%, against the blog's
{{ blogs("la_star", "confidence") }}%, which is just outside our margin of 2 points. In the blog, LA* also lowers the AUROC, from
{{ blogs("map", "auroc") }} to {{ blogs("la_star", "auroc") }}. In our run the AUROC barely
changes: it is {{ wide.mean("map/blog", "auroc", "cifar100") }} for MAP and
{{ wide.mean("la_star/blog", "auroc", "cifar100") }} for LA*. The Laplace chapter finds
[the likely cause](laplace.ipynb#the-blogs-cifar-10-network) of the blog's lower AUROC.

Grounds:
- `wide.close("la_star/blog", "map/blog", "auroc", "cifar100", within=1)`
- MAP's confidence is within 2 points of the blog's:
  `abs(wide.mean("map/blog", "confidence", "cifar100") - blogs("map", "confidence")) < 2`
- the confidence of LA* is 2 to 3 points from the blog's:
  `2 <= abs(wide.mean("la_star/blog", "confidence", "cifar100") - blogs("la_star", "confidence")) < 3`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.mean("map", "confidence", "svhn_test_recrop") > 0`

Question: Which version of SVHN do these runs use?

Our version of the OOD set SVHN, which contains photographs of house numbers, also differs slightly
from the blog's. The blog uses the official crops of its test digits, whereas we cropped the test
digits again from the original photographs.

Grounds:
- the runs were scored on the re-cropped SVHN test digits:
  `wide.mean("map", "confidence", "svhn_test_recrop") > 0`
"""

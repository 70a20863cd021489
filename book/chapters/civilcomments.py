# %% tags=["header"]
experiments = []
shipped = ["figure6", "laplace_variants", "cholesky", "overconfidence", "overconfident_cholesky"]

# %% [markdown]
"""
# Figure 6: toxic comments
"""

# %% tags=["remove-cell"]
import itertools

import numpy as np

from repro.chapters.cholesky import (
    cholesky_reading,
    cholesky_table,
    rounding_depth,
    smallest_eigenvalue,
)
from repro.chapters.civilcomments import (
    bootstrap_table,
    by_epoch,
    epoch_table,
    gain_against_overconfidence,
    nll_differences,
    other_profile,
)
from repro.course import readings
from repro.exercises import check

results = facts.experiment("figure6")
variants = facts.experiment("laplace_variants")
probe = facts.experiment("cholesky")
epochs = facts.experiment("overconfidence")
late_probe = facts.experiment("overconfident_cholesky")
facts, longer = facts.on("civilcomments"), facts.on("civilcomments", "snapshot/epoch-5")
plain, laplace, scaled = "snapshot/epoch-5", "la/epoch-5-full", "temperature/epoch-5"
comments = results.first.spec.data.train_rows if results else np.nan

# %% tags=["remove-input"]
other_profile(study, facts.study_for("figure6"))

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the test negative log likelihood (NLL) of DistilBERT, a language model,
when it classifies toxic comments?

In this experiment, a language model (DistilBERT) decides whether an online comment is toxic. The
paper says that Laplace lowers the model's negative log likelihood (NLL) under distribution shift.
**We could not test that claim at the paper's scale.** After one epoch of training on
{{ comments:,.0f }} comments, Laplace makes no difference to the plain network (MAP). Both have a test
NLL of about {{ facts.mean("map", "nll"):.2f }}.

Grounds:
- `facts.close("la/full", "map", "nll", within=0.005)`
- the network trained for one epoch: `readings.setting(facts, "map", "epochs") == 1`
- the paper's claim is not tested: `facts.finding("P7").verdict == "not tested"`
"""

# %% [markdown] tags=["finding"]
"""
Question: After five epochs, does Laplace lower the test NLL, and does it beat temperature scaling?

We also trained a second network for five epochs, on about a twentieth of the paper's comments. That
network is overconfident. **Laplace then lowers the test
NLL, but temperature scaling lowers it further.**

Grounds:
- `longer.below(laplace, plain, "nll")`
- `longer.below(scaled, laplace, "nll")`
- `longer.claim("O11")`
"""

# %% [markdown]
"""
CivilComments {cite:p}`borkan2019` holds online comments that crowd raters labelled as toxic or not,
and marked for the identities that they mention. The WILDS benchmark {cite:p}`koh2021` uses it to
study *subpopulation shift*: a model can do well on average and badly for one group. In the paper's
Figure 6, Laplace lowers the out-of-distribution (OOD) NLL of a fine-tuned DistilBERT
{cite:p}`sanh2019` from 0.278 to 0.211. WILDS trains for five epochs on 269,038 comments.

```{dropdown} How our experiments differ from the paper's
- We use a subset in which every comment mentions one of five identities, so the shift is mild. Many
  comments are offensive, and this book prints none.
- Our OOD set is the test comments of the identity on which MAP has the worst validation NLL. The
  formal verdicts use [the released code's split](#what-figure-6-compares) instead.
- Laplace here covers the last layer, uses the Monte Carlo link, and has its prior tuned on the
  validation NLL. Its curvature is the generalised Gauss–Newton matrix (GGN), either in Kronecker
  factors (LA) or in full.
- The five-epoch network trains on all 13,221 training comments of the subset, a twentieth of WILDS'
  number. It reads 128 tokens of each comment, where WILDS reads 300. WILDS would keep only the
  epoch with the best worst-group accuracy, and we show all five.
```

## After one epoch
"""

# %% tags=["remove-input"]
nll_differences(results).captioned(
    "A method left of the line is better than MAP. DE is a deep ensemble. “LA” stores the "
    "curvature matrix (GGN) as Kronecker factors, and “LA (full GGN)” stores all of it. "
    "We use only comments that mention one of five demographic groups, such as a religion. The "
    "second panel shows the group on which MAP has the highest validation NLL."
)

# %% [markdown] tags=["finding"]
"""
Question: Is the briefly trained network miscalibrated enough for Laplace or temperature scaling to
change its test NLL?

Laplace has little to correct here. MAP's expected calibration error (ECE) is only
{{ facts.mean("map", "ece"):.1f }}%, and its test NLL is
{{ facts.mean("map", "nll") / facts.mean("map", "nll", "train"):.1f }} times its training NLL. The
paper's network seems to overfit much more, so Laplace has more to correct there. The deep ensemble
is the only method that clearly lowers our NLL.

Grounds:
- `facts.close("map", ["la/full", "temperature"], "nll", within=0.002)`
- DE's mean NLL is over 0.005 below MAP's: `facts.mean("de", "nll") < facts.mean("map", "nll") - 0.005`
- MAP's ECE is below 3%: `facts.mean("map", "ece") < 3`
- MAP's test NLL is under 1.5 times its training NLL:
  `facts.mean("map", "nll") < 1.5 * facts.mean("map", "nll", "train")`
"""

# %% tags=["remove-input"]
metrics = ("nll", "ece", "accuracy")
columns = [(metric, rows) for rows in ("test", "ood_mean") for metric in metrics]
details = report.Folded(
    "Every metric, each group, and other kinds of Laplace",
    report.provenance(results, variants),
    report.metrics_table(results, *columns).captioned(
        "Each method on all test comments, and on the hardest identity group (OOD)."
    ),
    bootstrap_table(results).captioned("The same results, as differences."),
    report.reliability_diagram(results),
    report.group_table(results).captioned("A good average can hide a group with poor results."),
    report.metrics_table(variants, *columns).captioned(
        "Laplace with the probit link, and with the released code's fixed prior precision of 23."
    ),
    report.tuning_table(variants),
    report.metrics_table(
        results, *[(metric, rows) for rows in ("train", "test") for metric in metrics]
    ).captioned("Our runs on the splits that the released code compares."),
)
details if results else None

# %% [markdown]
"""
## When the network is overconfident
"""

# %% tags=["remove-cell"]
steps, confidence = by_epoch(epochs), longer.mean(plain, "confidence", "test")
ratio = longer.mean(plain, "nll") / longer.mean(plain, "nll", "train")
tuned = longer.note(laplace, "prior_precision")

# %% [markdown] tags=["finding"]
"""
Question: As the network trains for more epochs, how much do Laplace and temperature scaling lower
its test NLL?

We trained {{ longer.networks(plain) }} for five epochs, and applied each method after every epoch.
At the end, MAP's test confidence is {{ confidence:.0f }}% and its accuracy is
{{ longer.mean(plain, "accuracy"):.0f }}%. The test NLL is {{ ratio:.1f }} times the training NLL. **Laplace with the full GGN lowers the test NLL by
{{ longer.gap(plain, laplace, "nll") }}, and temperature scaling lowers it by
{{ longer.gap(plain, scaled, "nll") }}.**

Grounds:
- `longer.below(laplace, plain, "nll")`
- `longer.below(scaled, [laplace, "la/epoch-5-kron"], "nll")`
- overconfidence and every gain rise from each epoch to the next:
  `all(early.overconfidence < late.overconfidence and all((early.gains.get(name, np.nan) < gain for
  name, gain in late.gains.items())) for early, late in itertools.pairwise(steps))`
- the test NLL is 2.5 to 3.5 times the training NLL: `2.5 < ratio < 3.5`
"""

# %% tags=["remove-input"]
(
    gain_against_overconfidence(epochs).captioned(
        "The fall in test NLL that each method achieves, against the network's overconfidence."
    )
    if epochs
    else report.progress(facts.study_for("overconfidence"), "overconfidence")
)

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace need a weak prior to lower the NLL, and is it better than stopping early?

Laplace needs a very wide prior for this gain. In this chapter we choose the prior precision that gives the
lowest validation NLL. That prior precision is only
{{ tuned:.2g }}. The paper's script for this experiment fixes the prior precision at 23. With that
value, the NLL falls by only
{{ longer.gap(plain, "la/epoch-5-released", "nll") }}.

Stopping the training early works better than correcting the five-epoch network with Laplace or a temperature. Stopping after two epochs gives an NLL of {{ longer.mean("snapshot/epoch-2", "nll") }}. Training
for five epochs and then fitting a temperature gives a worse NLL, {{ longer.mean(scaled, "nll") }}.

Grounds:
- `longer.below(laplace, "la/epoch-5-released", "nll")`
- `longer.below("snapshot/epoch-2", [scaled, laplace, "la/epoch-5-kron"], "nll")`
- the tuned prior precision is below 0.01: `tuned < 0.01`
"""

# %% tags=["remove-input"]
details = report.Folded(
    "The NLL and the ECE after each epoch",
    report.provenance(epochs),
    epoch_table(epochs).captioned("The numbers behind the figure."),
    report.compare(epochs, [laplace, scaled], plain, "nll"),
    epoch_table(epochs, "ece").captioned("The calibration error."),
    epoch_table(epochs, "nll", "train").captioned("The NLL on the training comments."),
)
details if epochs else None

# %% [markdown]
"""
## What Figure 6 compares

The paper's released code asks WILDS for an in-distribution test split, which this data set lacks.
The code then uses the *training* split as "in distribution", and the whole test split as "OOD". If
that code produced Figure 6, the figure compares training comments with test comments, and not one
group with another.

Figure 6 also ranks Laplace above temperature scaling, but the paper's result for the temperature is
puzzling. The paper says that it picks the temperature with the lowest in-distribution NLL. It could
always pick a temperature of 1, which changes nothing, so that NLL should never rise. Yet in Figure 6, the in-distribution NLL is 0.088 without the
temperature and 0.240 with it. One explanation would be that the
temperature was tuned on held-out comments, and then scored on the training comments. The network
is nearly always right on its training comments, so a lower confidence raises the NLL there.

## The blog's Cholesky failure

The blog {cite:p}`blog` reports that Laplace with the full curvature matrix stopped with the error "not
positive definite" once it used more than half of the comments. Laplace adds the prior precision to
the diagonal of the curvature matrix. It then inverts the result by a method called Cholesky factorisation. That method
needs every eigenvalue to be positive. A rounding error that is larger than the prior precision can
make an eigenvalue negative, and could therefore explain the blog's failure.
"""

# %% tags=["remove-cell"]
findings = [each for result in probe for each in result.record.notes["findings"]]
depth = rounding_depth(probe)
late_depth = rounding_depth(late_probe.select("cholesky_probe/epoch-5"))

# %% [markdown] tags=["finding"]
"""
Shown if: `probe`

Question: Does float32 rounding make the Cholesky factorisation fail at the usual prior precisions?

**With the usual prior, the failure does not occur in our setting.** We duplicated our comments until there were as many as
in WILDS. The rounding error then reached only {{ depth:.2g }}, far below the prior precision
of 1 that the authors' library uses by default. The blog's network has different feature vectors, so rounding could still explain its failure.

Grounds:
- the rounding error stays below 0.1: `depth < 0.1`
- no fit fails: `facts.finding("B14").evidence[0].seen == "not reproduced"`
- `facts.claim("B14", "not tested")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `late_probe`

Question: After five epochs, is the rounding error larger than the tuned prior precision?

Rounding does matter for very wide priors. For our second network, which trained for five epochs, the
rounding error is {{ late_depth:.2g }} when its comments are duplicated to the size of WILDS. The prior precision that we tuned,
without duplicates, is only {{ tuned:.2g }}. On a data set of that size, a search over priors in
32-bit arithmetic could therefore fail.

Grounds:
- the rounding error exceeds the tuned prior precision: `late_depth > tuned`
"""

# %% tags=["remove-input"]
details = report.Folded(
    "The rounding error, and where each factorisation fails",
    report.provenance(probe),
    smallest_eigenvalue(probe).captioned(
        "With two classes, half of the last layer's directions have no curvature, so the smallest "
        "eigenvalue should be zero. The figure shows how far below zero rounding takes it."
    ),
    cholesky_table(probe).captioned(
        "The Monte Carlo link needs a second factorisation, of each comment's logit covariance. "
        "This package needs neither: it sums in float64, and clips the eigenvalues at zero."
    ),
    cholesky_reading(probe),
    *(
        part
        for run in late_probe.by_run()
        for part in (
            cholesky_table(run).captioned(
                f"The five-epoch network, after epoch {run.first.spec.settings['after_epoch']}."
            ),
            cholesky_reading(run),
        )
    ),
)
details if probe else None

# %% [markdown]
"""
```{dropdown} Run a small version yourself
`papermill notebooks/civilcomments.ipynb out.ipynb -p profile quick -p seeds 7`

This fine-tunes the top two layers of the real DistilBERT on 800 real comments, and the page then
compares your results with the book's. It trains two networks, for a small deep ensemble. Allow
about seven minutes on one free CPU core, 3 GB of memory and 0.6 GB of disk for the runs. After so
little training, the network may well call every comment not toxic.

The first run downloads DistilBERT's weights (270 MB) from the Hugging Face hub. It also downloads
the comments from WILDS, or from a copy on GitHub if that host is down. A build of the whole book
with the profile `quick` skips this experiment and its downloads, and shows the book's records on
this page.
```
"""

# %% tags=["remove-input"]
report.folded_verdicts(facts, "P7", "P8", "B14", "B15", "O11", "O11b")

# %% [markdown]
"""
## Exercises
"""

# %% [markdown]
"""
**1. The worst group.** Each row has an `identity` and a `label`, and `correct` says whether its
prediction was right. Group the rows by identity and label, and return the lowest accuracy of any
group. The function `check` tells you whether your answer is right.
"""


# %% tags=["exercise", "remove-output"]
def worst_group(correct, identity, label):
    return None  # your answer


check("worst_group", worst_group)


# %% tags=["solution", "hide-cell"]
def worst_group(correct, identity, label):
    groups = [(identity == i) & (label == y) for i in set(identity) for y in set(label)]
    return min(correct[rows].mean() for rows in groups)


check("worst_group", worst_group, strict=True)

# %% [markdown]
"""
**2. An inverse that cannot fail.** Rounding has given `hessian` a negative eigenvalue. Set that
eigenvalue to zero. Then add the prior precision to every eigenvalue, and return the inverse matrix.
"""


# %% tags=["exercise", "remove-output"]
def safe_inverse(hessian, prior_precision):
    return None  # your answer


check("safe_inverse", safe_inverse)


# %% tags=["solution", "hide-cell"]
def safe_inverse(hessian, prior_precision):
    values, vectors = np.linalg.eigh(hessian)
    return vectors / (values.clip(0) + prior_precision) @ vectors.T


check("safe_inverse", safe_inverse, strict=True)

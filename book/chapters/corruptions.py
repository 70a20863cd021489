# %% tags=["header"]
experiments = []
shipped = ["corruptions", "corrupted_resnets", "corrupted_ablations"]

# %% [markdown]
"""
# Figure 4: corrupted photographs
"""

# %% tags=["remove-cell"]
from repro.chapters.corruptions import corruption_sheet, corruptions_against_paper

results = facts.experiment("corruptions")
resnets, ablations = facts.experiment("corrupted_resnets"), facts.experiment("corrupted_ablations")
wide, matched = facts.on("cifar10", "temperature/matched"), "temperature/matched"
others = "map", "de", "vb", "csghmc", "swag", "la"
worst, levels = (
    {"metric": "nll", "eval_set": "corrupted_5"},
    [f"corrupted_{n}" for n in range(1, 6)],
)

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the loss on corrupted photographs, and does a temperature do as well?

**Laplace lowers the loss on corrupted photographs, as in the paper, and a constant temperature does
about as well.** We had to rebuild the corruptions, so this chapter does not test the paper's exact
numbers.

Grounds:
- `wide.below("la_star", ["map", "la"], **worst)`
- `wide.close("la_star", matched, **worst, within=0.05)`
"""

# %% [markdown]
"""
The paper's Figure 4 also uses CIFAR-10-C {cite:p}`hendrycks2019`. This data set holds the CIFAR-10
test images under 19 kinds of corruption, each at five severities. We could not obtain its files, so
we wrote 16 of the corruptions again from their published parameters. We left out motion blur and
snow, which need ImageMagick, and frost, which needs the original authors' photographs. At each
severity, each test image gets one randomly chosen kind of corruption.
"""

# %% tags=["remove-input"]
corruption_sheet().captioned("Our rebuilt corruptions.")

# %% [markdown]
"""
## The loss
"""

# %% tags=["remove-input"]
corruptions_against_paper(results).captioned(
    "The negative log likelihood (NLL) of each method. Lower is better. The dashed line is MAP "
    "with its logits divided by the constant that makes it as confident as LA* on clean images. "
    "It nearly coincides with LA*."
)

# %% [markdown] tags=["finding"]
"""
Question: Does LA* have a lower NLL than MAP and LA on heavily corrupted images?

At severity 5, MAP's accuracy has fallen from {{ wide.mean("map", "accuracy"):.0f }}% to
{{ wide.mean("map", "accuracy", "corrupted_5"):.0f }}%, and its NLL is
{{ wide.mean("map", **worst):.2f }}. LA lowers that NLL to {{ wide.mean("la", **worst):.2f }}, LA*
to {{ wide.mean("la_star", **worst):.2f }}, and the constant temperature to
{{ wide.mean(matched, **worst):.2f }}. The paper ranks MAP, LA and LA* in the same order. However, the
paper's NLL for MAP is only {{ wide.theirs("paper", "map", "nll", "cifar10c_5"):.2f }}, so our highest
severity is probably harder than the original.
Our results are for {{ wide.networks("la_star") }} of the paper's kind, and
[two pretrained ResNets](controls.ipynb#on-other-networks) give the same order.

Grounds:
- `wide.below("la_star", "la", **worst)`
- `wide.below("la", "map", **worst)`
- `wide.claim("O18c")`
- MAP's accuracy falls at every step of severity:
  `all(wide.mean("map", "accuracy", a) > wide.mean("map", "accuracy", b) for a, b in zip(["test",
  *levels], levels))`
- our NLL for MAP is above the paper's:
  `wide.mean("map", **worst) > wide.theirs("paper", "map", "nll", "cifar10c_5")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds("vb") and wide.seeds("csghmc")`

Question: Does LA* have the lowest NLL of the paper's methods on corrupted images?

From severity 2 on, LA* has the lowest mean NLL of the paper's seven methods, as in Figure 4. At severity 5, even the deep
ensemble has an NLL of {{ wide.mean("de", **worst):.2f }}, although its accuracy is the highest. The ledger calls this ranking inconclusive, because we have only
one run each of VB and CSGHMC.

Grounds:
- LA* has the lowest mean NLL at severities 2 to 5:
  `all(wide.mean("la_star", "nll", level) < wide.mean(run, "nll", level) for run in others for level in levels[1:])`
- DE has the highest mean accuracy at severity 5:
  `max([*others, "la_star"], key=lambda run: wide.mean(run, "accuracy", "corrupted_5")) == "de"`
- `wide.claim("O18", "inconclusive")`
- VB and CSGHMC have one seed each: `wide.seeds("vb") == wide.seeds("csghmc") == 1`
"""

# %% tags=["remove-input"]
losses = "nll", *(("nll", level) for level in levels[::2])
report.Folded(
    "Every method and network at severities 1, 3 and 5",
    report.provenance(results, resnets),
    report.metrics_table(
        results.select("map"), "accuracy", *(("accuracy", n) for n in levels[::2])
    ),
    report.metrics_table(results + ablations, *losses).captioned("The paper's network, WRN-16-4."),
    report.metrics_table(resnets, *losses).captioned("The two pretrained ResNets."),
)

# %% tags=["remove-input"]
report.folded_verdicts(facts, "P16", "O18", "O18b", "O18c")

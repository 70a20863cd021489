# %% tags=["header"]
experiments = ["table1", "normalisation"]

# %% [markdown]
"""
# Appendix: what a small network cannot show
"""

# %% tags=["remove-cell"]
from repro.course import readings

cifar = study.experiment("table1", dataset="cifar10")
checks = study.experiment("normalisation", dataset="cifar10")
small, wide = facts.own("cifar10"), facts.on("cifar10")

# %% [markdown]
"""
When a study is too expensive to repeat, it is tempting to use a smaller network and a shorter
training. Under the default profile, this appendix shows what such a shortcut loses. That profile
runs all of the paper's methods on CIFAR-10 with WRN-16-1, a wide residual network of depth 16 and
width 1. Those runs are cheap to repeat, so they are what
you get when you re-run a chapter with your own seeds. They cannot confirm or refute any of the paper's claims, which are about
[the larger WRN-16-4](table1.ipynb#cifar-10).
"""

# %% tags=["remove-input"]
report.provenance(cifar) if cifar else None


# %% tags=["remove-cell"]
def drop(facts):
    return facts.gap("map", "la_star", eval_set="cifar100")


# %% [markdown] tags=["finding"]
"""
Shown if: `cifar`

Question: By how much does LA*, the Laplace approximation that the paper recommends for unfamiliar
inputs, lower the confidence of a CIFAR-10 network on CIFAR-100?

**The small network hides most of the paper's effect.** It is a quarter as wide as the paper's
network, and trains for 30 epochs instead of 100. LA* is the Laplace approximation that the paper
recommends for out-of-distribution (OOD) inputs. On the small network, LA* lowers the confidence on
the OOD set CIFAR-100 by {{ drop(small) }} points. On the paper's WRN-16-4, of which we have
{{ wide.networks("la_star") }}, it lowers that confidence by {{ drop(wide) }} points. More seeds of
the small network would only have measured the small effect more precisely. We changed the width and
the training time together, so these runs do not show which of the two matters.

Grounds:
- the network is WRN-16-1, trained for 30 epochs:
  `[readings.setting(small, "map", name) for name in ("model", "epochs")] == ["wrn-16-1", 30]`
- `wide.standing("la_star")`
- `small.below("la_star", "map", eval_set="cifar100")`
- the effect on the large network is over three times that on the small one:
  `drop(wide) > 3 * drop(small)`
"""

# %% tags=["remove-input"]
columns = "accuracy", ("confidence", "cifar100"), ("auroc", "cifar100")
networks = {each.label: each for each in (small, wide)}
report.Blocks(
    report.metrics_table(each.results.select("map", "la", "la_star"), *columns).captioned(
        f"The plain network (MAP) and its two Laplace approximations on {label}. The OOD set is "
        "CIFAR-100, and AUROC is the area under the ROC curve for telling it from the test set."
    )
    for label, each in networks.items()
) if cifar else None

# %% [markdown] tags=["finding"]
"""
Shown if: `cifar`

Question: Which methods were run on this network?

The next table shows **every method** on {{ small.label }}. A network that underfits has a low
confidence on all images, so compare the OOD confidence of two methods only if their accuracies are
similar. The [primer](primer.ipynb) introduces the methods and the metrics.

Grounds:
- the study has runs on CIFAR-10: `cifar`
"""

# %% tags=["remove-input"]
report.metrics_table(cifar).captioned(f"Every method on {small.label}.") if cifar else None

# %% tags=["remove-input"]
report.Folded(
    "These results beside the paper's and the blog's, and on each OOD set",
    *(report.published_table(cifar, metric) for metric in ("confidence", "auroc")),
    report.per_set_tables(cifar),
    report.normalisation_table(checks.select(*cifar.runs)).captioned(
        "The effect of normalising OOD images with the statistics of the training set."
    ),
    report.metrics_table(cifar, "ece", "ece_as_released").captioned(
        "The expected calibration error (ECE) by the textbook, and as the paper's code computes it."
    ),
    report.blog_set_tables(cifar),
) if cifar else None

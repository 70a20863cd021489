# %% tags=["header"]
experiments = []
shipped = ["which_laplace"]

# %% [markdown]
"""
# Which Laplace approximation is best?
"""

# %% tags=["remove-cell"]
from repro.chapters.which_laplace import laplace_choices
from repro.runs.results import Results

results = facts.experiment("which_laplace")
facts, table1 = facts.on("mnist", *results.runs), facts
last, every = "la/last-kron-ggn-probit", "la/all-kron-ggn-probit"
diagonal, sampled = "la/last-diag-ggn-probit", "la/last-kron-ggn-mc"
bridge, control = "la/last-kron-ggn-plain_bridge", "temperature/all_layers"

# %% [markdown] tags=["finding"]
"""
Question: Is Laplace over the last layer as good as Laplace over all layers?

**On our LeNets, Laplace over all layers detects unfamiliar images better than the paper's default
does.** The paper recommends treating only the last layer as uncertain, because treating all layers
makes the network too unsure about familiar images. The paper calls this *underfitting*. We confirm
the underfitting: the NLL on test digits is {{ facts.mean(last, "nll") }} for the last layer, and
{{ facts.mean(every, "nll") }} for all layers. However, the AUROC is
{{ facts.mean(last, "auroc") }} for the last layer, and {{ facts.mean(every, "auroc") }} for all
layers. A deep ensemble of five networks reaches
{{ table1.mean("de", "auroc") }}.

Grounds:
- `facts.below(last, every, "nll")`
- `facts.below(last, every, "auroc", by=1)`
- `facts.standing(last, every)`
- `facts.claim("P13c")`
"""

# %% [markdown]
"""
## The choices

A Laplace approximation involves [four choices](../book/scope.md#the-laplace-approximation): the
layers, the structure of the curvature matrix, the kind of curvature, and the link. The paper
advises on these choices, but prints almost no numbers for them. We run every combination on three of our five LeNets. The figure shows
only some of them. Its top row is the paper's default. Each row below changes one choice, except that
the bottom row changes two. The Laplace bridge is the link of
{cite:t}`hobbhahn2022`.
"""

# %% tags=["remove-input"]
three = {result.seed for result in results.select(last)}
laplace_choices(Results(r for r in results if r.seed in three)).captioned(
    "The row “All layers”, which uses Kronecker factors, has by far the highest AUROC."
)

# %% [markdown] tags=["finding"]
"""
Question: Do the structure and the link matter in the last layer?

The paper prefers Kronecker factors to a diagonal matrix, and the probit link to the bridge.
For Laplace over all layers, Kronecker factors are indeed better than a diagonal matrix on MNIST, in both NLL and AUROC. For last-layer Laplace, however,
switching to a diagonal matrix lowers the NLL slightly, and so does switching to the bridge. The difference is at most
{{ max(facts.gap(last, run, "nll") for run in (diagonal, bridge)):.3f }}, which is too small to
matter.

Grounds:
- `facts.close(last, [diagonal, bridge], "nll", within=0.01)`
- `facts.below(every, "la/all-diag-ggn-probit", "nll")`
- `facts.below("la/all-diag-ggn-probit", every, "auroc")`
- `facts.below(run, last, "nll") for run in (diagonal, bridge)`
"""

# %% [markdown]
"""
## Against a temperature
"""

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace over all layers beat its matched temperature?

**Laplace over all layers beats its [matched temperature](controls.ipynb).** Its confidence on
unfamiliar images is {{ facts.gap(control, every) }} points lower, and its AUROC is
{{ facts.gap(every, control, "auroc") }} points higher, at the same NLL on digits. The price is one
backward pass for each class at every prediction.

Grounds:
- `facts.below(every, control)`
- `facts.below(control, every, "auroc")`
- `facts.close(every, control, "nll", within=0.005)`
- `facts.standing(every, control)`
"""

# %% tags=["remove-input"]
report.Folded(
    "Every combination",
    report.provenance(results),
    report.metrics_table(results, "nll", "auroc", "confidence", "accuracy").captioned(
        "Today's laplace-torch first makes the logits sum to zero for its bridge, and the paper's "
        "code did not. A full matrix fits in memory only for the last layer."
    ),
)

# %% tags=["remove-input"]
report.folded_verdicts(facts, "P13", "P13b", "P13c", "P14", "P14b", "O12")

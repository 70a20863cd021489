# %% tags=["header"]
experiments = []
shipped = ["online_tuning"]

# %% [markdown]
"""
# Figure 3: tuning the prior during training
"""

# %% tags=["remove-cell"]
results = facts.experiment("online_tuning")
dataset = results.first.dataset if results else "fmnist"
facts, fashion = facts.on(dataset, "marglik"), facts.on("fmnist", "marglik")
during, after = "marglik", "la/all-kron-ggn-probit"
is_whole = all(facts.seeds(run) for run in (during, after, "marglik/diag"))

# %% [markdown] tags=["finding"]
"""
Shown if: `is_whole`

Question: Does tuning the prior during training beat tuning it after training?

**On our small network, we see no clear gain in accuracy or AUROC from tuning the prior during
training.** The paper reports a gain in both, for training without data augmentation. However, the paper uses a much larger network and other
data, so our result can neither confirm nor refute its Figure 3.

Grounds:
- `facts.close(during, after, "accuracy", within=1)`
- `facts.close(during, after, "auroc", within=4)`
- `fashion.claim("O19", "inconclusive", "no effect")`
"""

# %% [markdown]
r"""
The *marginal likelihood* says how probable the training data are under a prior. Laplace can estimate
it, and normally uses it to choose the prior once, after training. The paper's Figure 3 goes further,
and tunes the prior every few epochs *during* training {cite:p}`immer2021`. A Gaussian prior acts as
weight decay, so this method lets each layer learn its own weight decay.
[The course](beyond_laplace.ipynb) on the book's website has the code.

The paper tunes the prior of a WideResNet on CIFAR-10 in this way. We have not run that experiment, and train
LeNet on Fashion-MNIST instead, without augmentation. We use digits, letters and Japanese characters as the
out-of-distribution (OOD) sets. We compare tuning the prior during training with tuning it after
training. In both cases, we predict with Laplace over all layers.
"""

# %% tags=["remove-input"]
table = report.metrics_table(results, "accuracy", "nll", "auroc", "confidence").captioned(
    "In the two “LA” rows, the prior is tuned after training. In the two “Online” rows, it is "
    "tuned during training. The curvature is stored as Kronecker factors, unless a row says "
    "“diagonal”."
)
table if is_whole else report.progress(facts.study_for("online_tuning"), "online_tuning")

# %% [markdown] tags=["finding"]
"""
Shown if: `is_whole`

Question: Does Laplace over all layers raise the AUROC, whenever its prior is tuned?

With Kronecker factors, the AUROC is {{ facts.mean(during, "auroc") }} when we tune during training,
and {{ facts.mean(after, "auroc") }} when we tune after training. That difference is smaller than the
variation between seeds. Both AUROCs are far above the plain network's {{ facts.mean("map", "auroc") }}.
So Laplace itself matters much more than the moment at which its prior is tuned. Tuning during training does lower the OOD confidence by
{{ facts.gap(after, during) }} points with Kronecker factors, but not with a diagonal matrix.

Grounds:
- `facts.below("map", [during, after], "auroc", by=10)`
- `facts.below(during, after)`
- with a diagonal matrix, the mean OOD confidences are within 1 point:
  `abs(facts.gap("marglik/diag", "la/all-diag-ggn-probit")) < 1`
- `fashion.claim("O19", "inconclusive", "no effect")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `is_whole`

Question: With the prior tuned during training, do Kronecker factors give a lower NLL than a diagonal
matrix?

The paper's Table B.1 says that Kronecker factors give a lower NLL than a diagonal matrix when the
prior is tuned during training. We find the same. Our NLL is {{ facts.mean(during, "nll") }} with
Kronecker factors, and {{ facts.mean("marglik/diag", "nll") }} with a diagonal matrix.

Grounds:
- `facts.below(during, "marglik/diag", "nll")`
- `fashion.claim("O19b")`
"""

# %% tags=["remove-input"]
report.provenance(results)

# %% tags=["remove-input"]
report.folded_verdicts(facts, "O19", "O19b")

# %% tags=["header"]
experiments = ["extensions"]

# %% [markdown]
"""
# Two ideas that the blog left open

*The Laplace approximation uses the curvature of the loss at one point. Stochastic weight averaging
(SWA) and its Gaussian version (SWAG) use the path that the optimiser takes. Does it help to combine
the two approaches?*
"""

# %% tags=["remove-cell"]
results = facts.strongest(study.experiment("extensions"), paired=True)
cifar = facts.paired("cifar10", "swa", "la", "subspace_la", "swag_la")

# %% [markdown] tags=["finding"]
"""
Question: On out-of-distribution (OOD) images, is Subspace Laplace as confident as the averaged
weights alone (SWA), and is SWAG-Laplace less confident than SWA but more confident than plain
last-layer Laplace (LA)?

**On digits, neither of the two combinations that we tried helps.** On {{ facts.title }}, the averaged weights
alone have a confidence of {{ facts.mean("swa") }}% on out-of-distribution (OOD) images. A Laplace
approximation along the optimiser's main directions leaves that confidence at
{{ facts.mean("subspace_la") }}%. A last-layer Laplace approximation around the averaged weights
lowers it to {{ facts.mean("swag_la") }}%. However, the plain last-layer Laplace approximation (LA)
reaches {{ facts.mean("la") }}% without any extra training.

Grounds:
- `facts.close("subspace_la", "swa", within=1)`
- `facts.below("swag_la", "swa")`
- `facts.below("la", "swag_la")`
"""

# %% [markdown]
r"""
## What you will learn

- How to restrict a Laplace approximation to a subspace of all the weights.
- Why a subspace holds little uncertainty if the data determine all its directions.
- How to choose the baseline for a method made of two parts.

## The ideas

[The blog](blog.ipynb), an earlier reproduction of the paper, ends by naming two combinations. It
credits them to the poster of another student group, "Group 3". The blog gives only the names, so we
worked out the details ourselves. Both combinations build on the [Laplace chapter](laplace.ipynb),
and on the snapshots and averaged weights of the [SWAG chapter](swag.ipynb).

**Subspace Laplace** lets all layers vary, but only along the few directions in which the snapshots
vary most. {cite:t}`izmailov2019` draw samples in that subspace, whereas we fit a Gaussian in it.
Let the rows of $P$ be those orthonormal directions, $H$ the curvature of the loss, and $\delta$ the
prior precision. Then

$$
\begin{aligned}
\theta &= \theta_{\text{SWA}} + P^\top z, \\
z &\sim \mathcal N\big(0,\; (P H P^\top + \delta I)^{-1}\big).
\end{aligned}
$$

The matrix $P H P^\top$ is tiny, and computing it takes only one directional derivative of the
network for each direction. To predict, we treat the logits as linear in $z$, and turn their
Gaussian into probabilities with the probit approximation.

**SWAG-Laplace** is LA with the averaged weights in place of the maximum a posteriori (MAP) weights.
Averaged weights tend to lie in flatter regions of the loss {cite:p}`izmailov2018`, where a Gaussian
might fit better.

## The experiment

The fair baseline for both combinations is SWA, the averaged network with no uncertainty added.
Neither the paper nor the blog reports results for these methods, so this chapter has no claim to
reproduce. The [primer](primer.ipynb#how-uncertainty-is-scored) defines the metrics, including the
area under the ROC curve (AUROC).
"""

# %% tags=["remove-input"]
report.provenance(results)

# %% tags=["remove-input"]
report.dots(results).captioned(
    "The two combinations beside their parts. Compare Subspace Laplace with SWA, and SWAG-Laplace "
    "with LA."
)

# %% tags=["remove-cell"]
step, lag = facts.gap("swa", "swag_la"), facts.gap("swag_la", "la")

# %% [markdown] tags=["finding"]
"""
Question: Does SWAG-Laplace lower the OOD confidence of SWA by about as much as LA lowers that of
MAP?

On {{ facts.title }}, Subspace Laplace lowers the OOD confidence of SWA by only
{{ facts.gap("swa", "subspace_la") }} points. SWAG-Laplace lowers it by {{ step }} points
({{ step.interval }}), and LA lowers the OOD confidence of MAP by a similar
{{ facts.gap("map", "la") }} points. The Laplace approximation therefore has about the same effect
around either set of weights. Because SWA starts out more confident than MAP, SWAG-Laplace ends
{{ lag }} points above LA ({{ lag.interval }}).

Grounds:
- `facts.below("subspace_la", "swa")`
- `facts.close("subspace_la", "swa", within=1)`
- the two effects of Laplace are within 2 points of each other:
  `abs(step - facts.gap("map", "la")) < 2`
- `facts.below("map", "swa")`
- `facts.below("la", "swag_la")`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does either combination reach a higher AUROC than SWA?

Neither combination separates digits from OOD images better than SWA does. The AUROC is
{{ facts.mean("swa", "auroc") }} for SWA, {{ facts.mean("subspace_la", "auroc") }} for Subspace
Laplace and {{ facts.mean("swag_la", "auroc") }} for SWAG-Laplace.

Grounds:
- neither gains over 0.1 points of AUROC:
  `max(facts.gap(run, "swa", "auroc") for run in ("subspace_la", "swag_la")) < 0.1`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `"cifar10" in study.datasets`

Question: On CIFAR-10, is the OOD confidence of Subspace Laplace close to that of SWA, and that of
SWAG-Laplace close to that of LA?

We also ran both on {{ cifar.networks("subspace_la") }} for {{ cifar.label }}. Subspace Laplace again adds little: it has an OOD confidence of
{{ cifar.mean("subspace_la") }}%, and SWA has {{ cifar.mean("swa") }}%. SWAG-Laplace has {{ cifar.mean("swag_la") }}%, and LA has {{ cifar.mean("la") }}%. So on this network SWAG-Laplace is
slightly ahead of LA, at the price of the extra training. The search for the prior of Subspace Laplace did not converge here, as the table below says.

Grounds:
- `cifar.below("swag_la", "la")`
- that search did not converge: `not cifar.note("subspace_la", "converged")`
- `cifar.close("subspace_la", "swa", within=1)`
- `cifar.close("swag_la", "la", within=2)`
"""

# %% tags=["remove-input"]
report.tuning_table(results).captioned(
    "A lower prior precision means a wider prior, which allows more uncertainty."
)

# %% [markdown] tags=["finding"]
"""
Question: Does Subspace Laplace add little uncertainty even though its prior is wider than LA's?

A narrow prior cannot explain why Subspace Laplace adds so little uncertainty. On {{ facts.title }}, its prior precision
is {{ facts.note("subspace_la", "prior_precision") }}, which is lower than LA's
{{ facts.note("la", "prior_precision") }}. The likely reason is that the subspace has few
directions, and the training data constrain all of them. LA's uncertainty comes from the many
directions that the data do not constrain. A subspace that is built from the optimiser's own steps
is unlikely to contain such directions.

Grounds:
- `facts.close("subspace_la", "swa", within=1)`
- its prior precision is below LA's:
  `facts.note("subspace_la", "prior_precision") < facts.note("la", "prior_precision")`
"""

# %% tags=["remove-input"]
report.Folded(
    "All the metrics",
    report.metrics_table(results).captioned("The two combinations and their parts."),
)

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
from repro.exercises import check

# %% [markdown]
"""
**1. Curvature in a subspace.** From the full `hessian` and the `directions` (rank × weights),
return the curvature in $z$.
"""


# %% tags=["exercise", "remove-output"]
def project(hessian, directions):
    return None  # your answer


check("project", project)


# %% tags=["solution", "hide-cell"]
def project(hessian, directions):
    return directions @ hessian @ directions.T


check("project", project, strict=True)

# %% [markdown]
r"""
**2. The effective number of parameters.** In a direction with curvature $\lambda$, the data supply
the share $\lambda / (\lambda + \delta)$ of the posterior precision, and the prior supplies the
rest. Return the sum of these shares over all directions. Then ask yourself why little uncertainty
remains when there are few directions and many training examples.
"""


# %% tags=["exercise", "remove-output"]
def effective_parameters(eigenvalues, prior_precision):
    return None  # your answer


check("effective_parameters", effective_parameters)


# %% tags=["solution", "hide-cell"]
def effective_parameters(eigenvalues, prior_precision):
    # Curvature grows with the rows, so soon the data pin down every direction that is left.
    return (eigenvalues / (eigenvalues + prior_precision)).sum()


check("effective_parameters", effective_parameters, strict=True)

# %% [markdown]
"""
## Summary

- A subspace makes a full Laplace approximation over all layers affordable, and confines the
  uncertainty to that subspace.
- A Laplace approximation can be centred on any weights that fit the data, although its derivation
  assumes that the gradient is zero at those weights.
- A combination of two methods is worth its cost only if it beats each of its parts.

### Questions

1. Against MAP alone, would SWAG-Laplace look like a success? What would that comparison hide?
2. Which directions would you choose for a subspace that is meant to raise the uncertainty on OOD
   images, and how could you find them without any OOD data?
3. The averaged weights are not a minimum of the loss. Which term of the Taylor expansion does
   SWAG-Laplace ignore, and how would that term change the Gaussian?
"""

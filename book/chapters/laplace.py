# %% tags=["header"]
experiments = [
    "laplace_structure",
    "laplace_prior",
    "laplace_link",
    "laplace_control",
    "laplace_training",
    "laplace_batchnorm",
    "laplace_library",
]
shipped = ["resnets"]

# %% [markdown]
r"""
# The Laplace approximation

*The paper has two recipes for the Laplace approximation, called LA and LA\*. Both lower a network's
confidence on unfamiliar images at almost no cost. Which ingredient does that, and does it achieve
more than lowering the confidence on every image?*
"""

# %% tags=["remove-cell"]
from repro.chapters.laplace import drop_against_loss, prior_search
from repro.course import readings

structures = facts.strongest(study.experiment("laplace_structure"), paired=True)
priors = facts.strongest(study.experiment("laplace_prior"), paired=True)
links = facts.strongest(study.experiment("laplace_link"), paired=True)
controls = facts.strongest(study.experiment("laplace_control"))
training = study.experiment("laplace_training")
batchnorm = facts.strongest(study.experiment("laplace_batchnorm"), paired=True)
library = study.experiment("laplace_library")
resnets = facts.experiment("resnets")
cifar, wide = facts.own("cifar10"), facts.on("cifar10")
ablated = facts.paired("cifar10", "map", "la/grid", "la/mc", "la_star/train_mode")
has_cifar = "cifar10" in study.datasets

# %% [markdown] tags=["finding"]
"""
Question: Do LA and LA* lower the confidence on out-of-distribution (OOD) images, compared with the
plain network (MAP)?

**Both recipes lower the confidence on unfamiliar images.** On {{ facts.title }}, the plain network
(MAP) has a mean confidence of {{ facts.mean("map") }}% on out-of-distribution (OOD) images. LA
lowers it to {{ facts.mean("la") }}%, and LA* to {{ facts.mean("la_star") }}%.

Grounds:
- `facts.below("la", "map")`
- `facts.below("la_star", "map")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.standing("la", "la_star")`

Question: Does the drop in OOD confidence depend on the link and on the prior, and does temperature
scaling achieve a larger drop?

**On MNIST, the drop depends on three choices, and temperature scaling achieves a larger one.** Most of LA's
drop comes from [the probit link](#the-link), which is a shortcut for averaging predictions. More than half of LA*'s drop
comes from [its smaller estimate of the curvature](#structure-and-curvature). A
[prior that is tuned on validation images](#the-prior-precision) removes nearly all of the drop for
both recipes. Dividing MAP's logits by a temperature, chosen to match LA*'s confidence on digits,
gives an OOD confidence of {{ facts.mean("temperature/matched") }}%.

Grounds:
- `facts.below("la", "la/mc")`
- the empirical Fisher gives over half of the drop: `2 * facts.gap("la/full", "la_star") > facts.gap("map", "la_star")`
- `facts.close("map", ["la/grid", "la_star/grid"], within=2)`
- `facts.below("temperature/matched", "la_star")`
- `facts.claim("O4", "no")`
- `facts.claim("O4b")`
"""

# %% [markdown]
r"""
## What you will learn

- How a trained network's curvature gives a Gaussian posterior, and a way to choose its prior.
- Where the Kronecker factors come from, and what they leave out.
- How LA and LA\* differ, and how to find out which ingredient of a method does the work.

## The idea

Let $\mathcal L$ be the negative log posterior. Training looks for its minimum $\theta_*$, the
[maximum a posteriori](map.ipynb) (MAP) weights. The gradient is zero at a minimum, so for a small
step $d$,

$$
\begin{aligned}
\mathcal L(\theta_* + d) &\approx \mathcal L(\theta_*) \\
&\quad + \tfrac12\, d^\top (H + \delta I)\, d ,
\end{aligned}
$$

where $H$ is the curvature of the summed cross-entropy and $\delta$ the prior's precision. A
quadratic log density is a Gaussian {cite:p}`mackay1992`, with mean $\theta_*$ and covariance
$\Sigma = (H + \delta I)^{-1}$. The network is already trained, so only $H$ and $\delta$ are new.
The paper treats the last layer alone, and keeps the other layers fixed. {cite:t}`kristiadi2020`
show that this is enough to keep a ReLU network from becoming certain far from its data.

## From scratch

**1. The last layer** maps features $\phi$ to logits $z = W\phi + b$. List $W$ row by row, and then
$b$. Logit $c$ depends on row $c$ and bias $c$ alone, so the Jacobian of $z$ is
$J = [\,I \otimes \phi^\top,\; I\,]$, where $\otimes$ is the Kronecker product.
"""

# %% tags=["scratch"]
import torch
from torch.nn.functional import cross_entropy, one_hot

from repro.course import toy

x, y = toy.points, toy.labels
network = toy.trained().network().requires_grad_(False)
body, head = network[:-1], network[-1]
theta = torch.cat([head.weight.flatten(), head.bias])
eye = torch.eye(3, dtype=torch.float64)


def jacobian(points):
    """Points × classes × parameters."""
    for_weights = torch.kron(eye[None], body(points)[:, None, :])
    return torch.cat([for_weights, eye.expand(len(points), 3, 3)], 2)


# %% [markdown]
r"""
**2. The curvature.** For probabilities $p$, the cross-entropy's second derivative in the logits is
$\Lambda = \operatorname{diag}(p) - p p^\top$. The chain rule gives
$H = \sum_n J_n^\top \Lambda_n J_n$, the *generalised Gauss–Newton* matrix (GGN). The logits are
linear in the last layer, so here it is the exact Hessian.

The *empirical Fisher* (EF) puts $(p - y)(p - y)^\top$ in the place of $\Lambda$, with $y$ the
one-hot label. It is not in general a curvature {cite:p}`kunstner2019`. On an example that the
network gets right with a small error $\epsilon$, the GGN's term is of order $\epsilon$ and the EF's
of order $\epsilon^2$. So a well-fitted network has a much smaller EF, and a wider posterior. **LA\*
uses the full EF.**
"""

# %% tags=["scratch"]
J, p = jacobian(x), network(x).softmax(1)
error = p - one_hot(y)
Lambda = torch.diag_embed(p) - p[:, :, None] * p[:, None, :]
ggn = (J.mT @ Lambda @ J).sum(0)
fisher = (J.mT @ (error[:, :, None] * error[:, None, :]) @ J).sum(0)

# %% [markdown]
r"""
**3. The Kronecker factors.** With $C$ classes and $F$ features, $H$ has about $(CF)^2$ entries. To
avoid them, use the rule $(A \otimes B)(A' \otimes B') = AA' \otimes BB'$. One example's block for
$W$ is then

$$
(I \otimes \phi)\, \Lambda\, (I \otimes \phi^\top) = \Lambda \otimes \phi\phi^\top ,
$$

since $\Lambda$ is $\Lambda \otimes 1$. That is exact, but a sum of Kronecker products is not itself
one. So pretend that, over the examples, $\Lambda$ is independent of $\phi$. The mean of the product
is then the product of the means {cite:p}`ritter2018`:

$$
\begin{aligned}
&\sum_n \Lambda_n \otimes \phi_n \phi_n^\top \\
&\approx \underbrace{\Big(\sum_n \Lambda_n\Big)}_{G} \otimes \underbrace{\Big(\frac1N \sum_n \phi_n \phi_n^\top\Big)}_{A}.
\end{aligned}
$$

One factor is a sum and the other a mean, so that the whole grows as $N$. The bias is a weight on a
constant feature of 1, so its block is $G$. Like laplace-torch, we drop the terms between $W$ and
$b$. **LA uses this Kronecker GGN.**
"""

# %% tags=["scratch"]
features = body(x)
G, A = Lambda.sum(0), features.T @ features / len(x)
kronecker = torch.block_diag(torch.kron(G, A), G)

# %% [markdown]
r"""
We multiply the factors out only because the toy is small. If $G$ and $A$ have the eigenvalues $g_i$
and $a_j$, then $G \otimes A + \delta I$ has the eigenvalues $g_i a_j + \delta$, and its
eigenvectors are the Kronecker products of theirs. Two small decompositions thus invert it for every
$\delta$, and that is what `repro` does.
"""

# %% tags=["remove-input"]
matrices = {"full GGN": ggn, "Kronecker GGN (LA)": kronecker, "full EF (LA*)": fisher}
toy.show_matrices(matrices).captioned(
    "The Kronecker matrix repeats one pattern in all nine blocks, and the EF is much "
    "fainter than the GGN."
)

# %% [markdown] tags=["finding"]
"""
Each of the nine large blocks belongs to a pair of classes. In the full GGN each block has its own
pattern, made by the points near the border between those two classes. The Kronecker matrix scales
one pattern, $A$, to which every point contributes equally. The EF's trace is
{{ ggn.trace() / fisher.trace():.0f }} times smaller than the GGN's.

Grounds:
- the toy's EF has under a third of its GGN's trace: `3 * fisher.trace() < ggn.trace()`
"""

# %% [markdown]
r"""
**4. The prior.** Integrating the Gaussian estimates the *marginal likelihood*: how probable the
data are under a prior, with no need of held-out data. For $P$ parameters, and up to a constant,

$$
\begin{aligned}
-2 \log p(\mathcal D \mid \delta) &\approx \delta \lVert\theta_*\rVert^2 - P \log\delta \\
&\quad + \log\det(H + \delta I).
\end{aligned}
$$

As the paper does, we take 100 steps of Adam on $\log\delta$, and leave $\theta_*$ where it is. This
is a further approximation. The weights were trained under the prior that the weight decay implies.
Under any other $\delta$ they are no longer a minimum, so the gradient is not zero, and the recipe
ignores that term. [The next chapter](beyond_laplace.ipynb#tuning-the-prior-during-training) tunes
the prior during training instead.
"""


# %% tags=["scratch"]
def posterior_covariance(H):
    identity = torch.eye(len(H), dtype=H.dtype)
    log_delta = torch.zeros((), dtype=H.dtype, requires_grad=True)
    optimiser = torch.optim.Adam([log_delta], lr=0.1)
    for _ in range(100):
        delta = log_delta.exp()
        prior_term = delta * theta @ theta - len(H) * log_delta
        optimiser.zero_grad()
        ((prior_term + torch.logdet(H + delta * identity)) / 2).backward()
        optimiser.step()
    return torch.linalg.inv(H + log_delta.detach().exp() * identity)


# %% [markdown]
r"""
**5. The link.** The logits are Gaussian too, with mean $z$ and covariance $V = J \Sigma J^\top$.
Their mean softmax has no closed form, so a *link* approximates it. The paper's *probit* link
shrinks each logit by its own variance:

$$
p = \operatorname{softmax}_c \frac{z_c}{\sqrt{1 + \pi V_{cc} / 8}} .
$$
"""

# %% tags=["scratch"]
la = posterior_covariance(kronecker)
la_star = posterior_covariance(fisher)


def predict(points, covariance=la):
    J = jacobian(points)
    variances = (J @ covariance * J).sum(2)
    shrunk = network(points) / (1 + torch.pi / 8 * variances).sqrt()
    return shrunk.softmax(1)


# %% [markdown]
"""
**6. The checks.** We first compare our code with automatic differentiation, and with the package
that computed this book's results.
"""


# %% tags=["agreement"]
def summed_loss(flat):
    logits = features @ flat[:-3].view(3, -1).T + flat[-3:]
    return cross_entropy(logits, y, reduction="sum")


toy.agree("GGN", ggn, torch.autograd.functional.hessian(summed_loss, theta))
for name, covariance in {"la": la, "la_star": la_star}.items():
    packaged = toy.run(name, toy.trained())
    ours = predict(toy.plane, covariance)
    toy.agree(name, ours, packaged.probs(toy.plane))

# %% [markdown]
"""
We then compare it with laplace-torch, the paper's own library, which you would use in practice. It
has three steps: fit the curvature, tune the prior, and predict. Its *back end* chooses between the
GGN and the EF.
"""

# %% tags=["agreement"]
import warnings

from torch.utils.data import DataLoader, TensorDataset

with warnings.catch_warnings(action="ignore"):  # the library is talkative
    from laplace import Laplace
    from laplace.curvature import CurvlinopsEF, CurvlinopsGGN

    for name, covariance, structure, backend in [
        ("LA", la, "kron", CurvlinopsGGN),
        ("LA*", la_star, "full", CurvlinopsEF),
    ]:
        theirs = Laplace(
            toy.trained().network(),
            "classification",
            subset_of_weights="last_layer",
            hessian_structure=structure,
            backend=backend,
        )
        theirs.fit(DataLoader(TensorDataset(x, y), batch_size=len(x)))
        theirs.optimize_prior_precision("glm", method="marglik")
        probs = theirs(toy.plane, link_approx="probit")
        toy.agree(name, predict(toy.plane, covariance), probs)

# %% tags=["remove-input"]
predictors = {
    "MAP": toy.trained().probs,
    "LA": predict,
    "LA*": lambda points: predict(points, la_star),
}
toy.show(predictors).captioned(
    "Laplace leaves the class borders nearly where they are, and lowers the confidence everywhere."
)

# %% tags=["remove-cell"]
plain, _, star = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
As an input moves away from the data in a straight line, its logits and their standard deviations
both grow in proportion to the distance. Their ratio therefore levels off, and the confidence stays
below 100%. No fixed temperature can do that, although [the limit can be high](controls.ipynb#far-from-the-data).
However, the confidence falls near the data too. LA*
lowers it from {{ plain.edge:.0f }}% to {{ star.edge:.0f }}% at the edge of the picture, and from
{{ plain.data:.0f }}% to {{ star.data:.0f }}% on the training points.

Grounds:
- LA* is over 5 points less confident than MAP, at the toy's edge and on its data:
  `min(plain.edge - star.edge, plain.data - star.data) > 5`
"""

# %% [markdown]
"""
## The experiment

We fit both recipes to the [MAP chapter's](map.ipynb) networks, and then change one ingredient at a
time. Every comparison is between runs on the same network. Besides the confidence, we report the
negative log likelihood (NLL) of the test labels, and the area under the ROC curve (AUROC) for
telling test images from OOD images by their confidence.
"""

# %% tags=["remove-input"]
on_mnist = training.select(dataset="mnist")
report.provenance(structures, priors, links, controls, on_mnist, batchnorm, library)

# %% [markdown]
r"""
### Structure and curvature

LA uses the Kronecker GGN and LA\* the full EF. In the table, the words in brackets name the one
ingredient that a row changes. A *diagonal* structure keeps only the diagonal of $H$.
"""

# %% tags=["remove-input"]
columns = "confidence", "auroc", ("confidence", "test"), "accuracy", "nll"
report.metrics_table(structures, *columns).captioned(
    "LA and LA* with each structure and curvature. Compare the two columns of confidence, to see "
    "whether a row lowers the confidence on OOD images alone or on test images too."
)

# %% tags=["remove-cell"]
by_curvature = facts.gap("la/full", "la_star")

# %% [markdown] tags=["finding"]
"""
Question: Does the full GGN give a lower OOD confidence than the Kronecker GGN, and does the full
empirical Fisher give a lower one still?

On {{ facts.title }} the curvature matters more than the structure. Replacing the Kronecker factors
by the full GGN lowers the OOD confidence by {{ facts.gap("la", "la/full") }} points. Replacing the
full GGN by the full EF lowers it by another {{ by_curvature }} points
({{ by_curvature.interval }}).

Grounds:
- `facts.below("la/full", "la")`
- `facts.below("la_star", "la/full")`
- the curvature changes the OOD confidence more than any change of the GGN's structure:
  `by_curvature > max(facts.gap("la/diag", "la/full"), facts.gap("la", "la/full"))`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does LA* keep MAP's accuracy and AUROC, and does it raise the test NLL?

As the paper says, both recipes keep the accuracy and the AUROC within half a point of MAP's. So LA*
separates OOD images from digits no better than MAP does. It is also underconfident on digits, which
raises the test NLL from {{ facts.mean("map", "nll") }} to {{ facts.mean("la_star", "nll") }}.

Grounds:
- `facts.below("map", "la_star", "nll")`
- `facts.close("la_star", "map", "auroc")`
- `facts.claim("P3")`
- LA*'s test confidence is below its accuracy:
  `facts.mean("la_star", "confidence", "test") < facts.mean("la_star", "accuracy")`
"""

# %% [markdown]
r"""
### The prior precision

The marginal likelihood is not the only way to choose $\delta$. A *grid search* tries 100 values,
and keeps the one with the lowest validation NLL. The authors of the blog {cite:p}`blog`, an earlier
reproduction, could not afford that search, and suspected that the paper had used one.
"""

# %% tags=["remove-input"]
prior_search(priors.select(dataset="mnist")).captioned(
    "The validation NLL at each prior precision. A lower precision gives a wider posterior."
)

# %% tags=["remove-cell"]
by_evidence, by_search = (facts.note(run, "prior_precision") for run in ("la_star", "la_star/grid"))

# %% [markdown] tags=["finding"]
"""
Question: Does LA* still lower the OOD confidence when a grid search chooses its prior?

For LA*, the marginal likelihood chooses a precision of {{ by_evidence:.1f }}, and the grid search
chooses {{ by_search:,.0f }} (medians over seeds). MAP is already calibrated on digits, so the
search adds almost no uncertainty. The OOD confidence then returns to
{{ facts.mean("la_star/grid") }}%, close to MAP's {{ facts.mean("map") }}%. The paper's low OOD
confidence needs a weak prior, so it is unlikely to have come from such a search.

Grounds:
- `facts.below("la_star", "la_star/grid")`
- `facts.close("la_star/grid", "map", within=2)`
- the search chooses over ten times the precision: `by_search > 10 * by_evidence`
- MAP's calibration error is under 1%: `facts.mean("map", "ece") < 1`
- `facts.standing("la_star", "la_star/grid")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: On CIFAR-10, do LA and LA* still lower the OOD confidence when a grid search chooses their
prior?

The paper's CIFAR-10 network, WRN-16-4, is overconfident, so the grid search does add uncertainty
there. We tried it on {{ ablated.networks("la/grid") }}. With the prior from the search, LA lowers the OOD confidence by
{{ ablated.gap("map", "la/grid") }} points, and LA* by {{ ablated.gap("map", "la_star/grid") }}. With the
prior from the marginal likelihood, they lower it by {{ ablated.gap("map", "la") }} and
{{ ablated.gap("map", "la_star") }} points.

Grounds:
- `ablated.below("la/grid", "map")`
- `ablated.below("la_star", "la_star/grid")`
- MAP's test confidence is above its accuracy:
  `ablated.mean("map", "confidence", "test") > ablated.mean("map", "accuracy")`
- `ablated.standing("la/grid", "la_star/grid", of="one network")`
"""

# %% tags=["remove-input"]
report.Folded(
    "The chosen priors, and their results",
    report.tuning_table(priors).captioned(
        "If a search ends at the top of its range, adding no uncertainty at all was best."
    ),
    report.metrics_table(priors, *columns).captioned(
        "Each recipe with its prior from the marginal likelihood, and from the grid search "
        "(“validated prior”)."
    ),
)

# %% [markdown]
"""
### The link

Adding the same number to every logit changes no probability. The data therefore say nothing about
that shared direction, and only the prior limits its variance. The probit link ignores the
covariances between logits, so it counts this harmless variance in every $V_{cc}$.
{cite:t}`kristiadi2022` examine the errors that follow.

The *Monte Carlo* link averages the softmax over samples of the logits. That average is the integral
that the probit link approximates, so the difference between the two links is the probit link's
error. The *centred* probit link removes the shared direction before it shrinks the logits. It is
another approximation with errors of its own, so it cannot measure the probit link's error.
"""

# %% tags=["remove-input"]
report.dots(links.select(dataset="mnist")).captioned(
    "Each recipe under the three links. The plain rows LA and LA* use the probit link."
)

# %% tags=["remove-cell"]
kept, kept_star = facts.share("la/mc", "la"), facts.share("la_star/mc", "la_star")

# %% [markdown] tags=["finding"]
"""
Question: How much of LA's drop in OOD confidence remains under the Monte Carlo link?

**Most of LA's drop in OOD confidence is an error of the probit link.** LA lowers the OOD confidence
by {{ facts.gap("map", "la") }} points with the probit link, and by only
{{ facts.gap("map", "la/mc") }} points with the Monte Carlo link. So the posterior accounts for
{{ kept }}% of the drop ({{ kept.interval }}).

Grounds:
- `facts.below("la", ["map", "la/mc"])`
- LA keeps under half of its drop, over the whole interval: `kept.bounds and kept.bounds.high < 50`
"""

# %% [markdown] tags=["finding"]
"""
Question: How much of LA*'s drop in OOD confidence remains under the Monte Carlo link?

LA* keeps {{ kept_star }}% of its drop under the Monte Carlo link ({{ kept_star.interval }}), so its
posterior really is that wide. The Monte Carlo link also improves LA*'s test NLL, from
{{ facts.mean("la_star", "nll") }} to {{ facts.mean("la_star/mc", "nll") }}. The centred probit link
keeps only {{ facts.share("la_star/centred", "la_star") }}% of the drop, so it understates the effect of this posterior.

Grounds:
- `facts.below("la_star/mc", ["map", "la_star/centred"])`
- `facts.below("la_star/mc", "la_star", "nll")`
- LA* keeps over 80% of its drop: `kept_star > 80`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: On CIFAR-10, how much of the drop in OOD confidence comes from the curvature, and how much
from the link?

**The curvature and the link matter on the paper's CIFAR-10 network too.** On WRN-16-4
({{ ablated.networks("la_star") }}), LA lowers the OOD confidence by {{ ablated.gap("map", "la") }} points
and LA* by {{ ablated.gap("map", "la_star") }}. As on MNIST, the EF causes much of LA*'s drop, since
the full GGN gives only {{ ablated.gap("map", "la/full") }} points. Under the Monte Carlo link, LA
keeps {{ ablated.share("la/mc", "la") }}% of its drop, and LA*'s drop is
{{ ablated.gap("map", "la_star/mc") }} points.

Grounds:
- `ablated.below("la_star", ["map", "la/full"])`
- `ablated.below("la", "la/mc")`
- `ablated.standing("la/full", "la/mc", "la_star/mc", of="one network")`
"""

# %% tags=["remove-input"]
report.Folded(
    "Every metric under each link",
    report.metrics_table(links, *columns).captioned("Each recipe under the three links."),
)

# %% [markdown]
r"""
### Is LA\* more than a temperature?

Any method can lower its OOD confidence by being less confident on every image. So we compare LA\*
with *temperature scaling*, which divides MAP's logits by one constant. The *matched* temperature is
the constant that gives LA\*'s mean confidence on the validation set.
[More than a temperature?](controls.ipynb) makes this comparison for every method, and also under
rotation and far from the data.
"""

# %% tags=["remove-cell"]
behind = facts.gap("la_star", "temperature/matched")

# %% [markdown] tags=["finding"]
"""
Question: Does LA* have a lower OOD confidence or a higher AUROC than its matched temperature?

**By the paper's metrics, the matched temperature beats LA*.** On {{ facts.title }} its OOD
confidence is {{ behind }} points lower than LA*'s ({{ behind.interval }}), and its AUROC is
{{ facts.gap("temperature/matched", "la_star", "auroc") }} points higher. However, this temperature
is copied from LA*, so you would need LA* to find it. A temperature that is tuned on the validation
NLL has an OOD confidence of {{ facts.mean("temperature") }}%.

Grounds:
- `facts.below("temperature/matched", "la_star")`
- `facts.below("la_star", "temperature/matched", "auroc")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.seeds("temperature/fixed-2")`

Question: Does a temperature of 2, which is not tuned at all, do as well as LA*?

A temperature of 2 needs no tuning at all. It has an OOD confidence of
{{ facts.mean("temperature/fixed-2") }}%, close to LA*'s {{ facts.mean("la_star") }}%, with a higher
AUROC and a lower test NLL.

Grounds:
- `facts.close("temperature/fixed-2", "la_star", within=2)`
- `facts.below("la_star", "temperature/fixed-2", "auroc")`
- `facts.below("temperature/fixed-2", "la_star", "nll")`
"""

# %% [markdown]
"""
Why can a constant beat a posterior? The variance of the logits grows with the length of the feature
vector, so the probit link divides the logits by the largest number where the features are long. That limits the
confidence far from the data, as on the toy problem. But the paper's OOD images have *shorter* features than the
test images, as [the report's chapter on leverage](leverage.ipynb) shows.
[Which Laplace?](which_laplace.ipynb) tries other curvatures and links, some of which do better.
"""

# %% tags=["remove-input"]
report.Folded(
    "Every metric for the two temperatures",
    report.metrics_table(controls, *columns).captioned(
        "The matched temperature has nearly the same test confidence as LA* by design, so their "
        "OOD columns can be compared."
    ),
)

# %% [markdown]
r"""
### How well the network fits

The EF shrinks with the training error, so LA\* should lower the confidence more on a network that
fits its training set better. To test this, we also train LeNet for fewer epochs. We added this
experiment after seeing the other results, so it is exploratory, and no verdict rests on it.
"""

# %% tags=["remove-input"]
others = (resnets, wide.results.select("map", "la_star")) if has_cifar else ()
drop_against_loss(training, *others).captioned(
    "How far LA* lowers the OOD confidence, against the network's training loss. If the fit alone "
    "decided the drop, all points would lie on one falling curve. The loss is a mean over the last "
    "epoch, so it overstates the final loss of a one-epoch run."
)

# %% tags=["remove-cell"]
drops = [facts.gap(f"map/{length}", f"la_star/{length}") for length in ("brief", "short", "medium")]

# %% [markdown] tags=["finding"]
"""
Question: Does LA* lower LeNet's OOD confidence at every length of training?

A nearly perfect fit does matter: LA* lowers the fully trained LeNet's OOD confidence most, by
{{ facts.gap("map", "la_star") }} points. But on the LeNets with shorter training it still lowers
the OOD confidence by {{ min(drops) }} to {{ max(drops) }} points, however badly they fit.

Grounds:
- `[facts.below(f"la_star/{length}", f"map/{length}") for length in ("brief", "short", "medium")]`
- the fully trained LeNet drops most, by over 3 points:
  `facts.gap("map", "la_star") > max(drops) + 3`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Does LA* lower the OOD confidence further on the CIFAR-10 network that fits more closely?

CIFAR-10 shows the same trend. LA* lowers the OOD confidence of the paper's network, WRN-16-4, by
{{ wide.gap("map", "la_star") }} points. Our small and briefly trained WRN-16-1 fits its training set far less well, and
its OOD confidence falls by only {{ cifar.gap("map", "la_star") }} points. The two networks also differ in width, so this
comparison does not isolate the fit.

Grounds:
- `cifar.below("la_star", "map")`
- WRN-16-4 drops over twice as far: `wide.gap("map", "la_star") > 2 * cifar.gap("map", "la_star")`
- WRN-16-1 ends with over five times the training loss:
  `readings.final_loss(cifar, "map") > 5 * readings.final_loss(wide, "map")`
"""

# %% tags=["remove-cell"]
pretrained = facts.on("cifar10", "map/resnet20")
small, large = (pretrained.gap(f"map/resnet{n}", f"la_star/resnet{n}-probit") for n in (20, 56))
fits = [pretrained.note(f"la_star/resnet{n}-probit", "training_nll") for n in (20, 56)]

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar and pretrained.seeds("map/resnet20")`

Question: Does LA* lower the OOD confidence of fully trained CIFAR-10 networks?

LA* also lowers the OOD confidence of
[a pretrained ResNet-20 and ResNet-56](controls.ipynb) by {{ small }} and {{ large }} points.
ResNet-56 fits its training set better, and has the larger drop. The training loss of WRN-16-4 was measured with dropout on, so it cannot be compared with the
losses of the ResNets.

Grounds:
- ResNet-56 fits better and drops more: `fits[1] < fits[0] and large > small`
- `wide.standing("la_star", of="one network")`
"""

# %% tags=["remove-input"]
report.Folded(
    "The briefly trained networks in that figure",
    report.metrics_table(training, *columns).captioned("MAP and LA* at each length of training."),
)

# %% [markdown]
"""
### BatchNorm in training mode

A network that is reloaded from disk starts in training mode, and it is easy to forget to call
`eval()`. BatchNorm then normalises each batch by that batch's own statistics, which hides part of
the difference between OOD images and test images. Here we make this mistake on purpose, and only
when predicting. Dropout stays off, and the curvature is fitted as usual. **This is an ablation, not
a method.**
"""

# %% tags=["remove-cell"]
mistaken = "la_star/train_mode"

# %% tags=["remove-input"]
report.metrics_table(batchnorm, *columns).captioned(
    "Laplace with BatchNorm in evaluation mode and in training mode. Compare the AUROC column."
)

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: On CIFAR-10, does BatchNorm in training mode lower LA*'s AUROC or its OOD confidence?

**The mistake lowers the AUROC, and hardly changes the OOD confidence.** On {{ ablated.label }} it
lowers LA*'s AUROC by {{ ablated.gap("la_star", mistaken, "auroc") }} points. The OOD confidence is
{{ ablated.mean("la_star") }}% without the mistake, and {{ ablated.mean(mistaken) }}% with it.

Grounds:
- `ablated.below(mistaken, "la_star", "auroc")`
- the OOD confidence changes by under 3 points: `abs(ablated.gap(mistaken, "la_star")) < 3`
"""

# %% [markdown]
"""
### The blog's CIFAR-10 network

On CIFAR-10, the blog's Laplace approximations differ from the paper's in two ways. They are less confident on OOD images, and their AUROC is
lower than MAP's. The blog suspects that the paper tuned the prior by another method. But the blog also trained its network differently, for
150 epochs without dropout, and its evaluation code appears to leave BatchNorm in training mode.
"""

# %% tags=["remove-cell"]
theirs, theirs_mistaken, near = "la_star/blog", "la_star/blog_train_mode", {"eval_set": "cifar100"}
blog = {m: wide.theirs("blog", "la_star", m, **near) for m in ("confidence", "auroc")}

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar and wide.seeds(theirs)`

Question: Does the blog's network explain the low OOD confidence of its LA*?

**The blog's network, and not the tuning, explains most of its low confidence.** We trained {{ wide.networks(theirs) }} with the blog's recipe, and tuned the prior by the marginal
likelihood, exactly as on the paper's network. On CIFAR-100, LA* then has a confidence of {{ wide.mean(theirs, **near) }}%, and the blog reports
{{ blog["confidence"] }}%. On the paper's network, we find {{ wide.mean("la_star", **near) }}%, and the paper reports
{{ wide.theirs("paper", "la_star", **near) }}%. A likely reason is that a network which trains for longer without dropout
fits its training set more closely, and [a close fit strengthens LA*](#how-well-the-network-fits).

Grounds:
- `wide.claim("B10", "not reproduced")`
- `wide.claim("B10c", "holds on one network")`
- the blog's network removes over three quarters of our gap to the blog's confidence:
  `4 * abs(wide.mean(theirs, **near) - blog["confidence"]) < wide.mean("la_star", **near) - blog["confidence"]`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar and wide.seeds(theirs_mistaken)`

Question: Does BatchNorm in training mode explain the low AUROC of the blog's LA*?

**BatchNorm in training mode explains the blog's low AUROC.** On the blog's network, LA* has an AUROC of {{ wide.mean(theirs, "auroc", **near) }} when
BatchNorm is in evaluation mode, and of {{ wide.mean(theirs_mistaken, "auroc", **near) }} when it is in training mode. The blog reports
{{ blog["auroc"] }}.

Grounds:
- `wide.below(theirs_mistaken, theirs, "auroc", **near, by=2)`
- with the mistake, our AUROC is within 1 point of the blog's: `abs(wide.mean(theirs_mistaken, "auroc", **near) - blog["auroc"]) < 1`
"""

# %% tags=["remove-input"]
on_theirs = wide.results.select(
    "map/blog", "la/blog", "la/blog_train_mode", theirs, theirs_mistaken
)
report.metrics_table(
    on_theirs, ("confidence", "cifar100"), ("auroc", "cifar100"), "accuracy"
).captioned(
    "Laplace on the blog's network, with BatchNorm in each of its two modes."
) if has_cifar and on_theirs else None

# %% [markdown]
"""
### Cost, and a check against laplace-torch
"""

# %% [markdown] tags=["finding"]
"""
In the book's benchmark, fitting LA* to LeNet takes
{{ 100 * facts.cost("la_star", "own_fit"):.1f }}% of the time that training took. With the grid
search over 100 priors it takes {{ 100 * facts.cost("la_star/grid", "own_fit"):.1f }}%, because one
eigendecomposition serves every prior. laplace-torch needs
{{ 100 * facts.cost("library/full_ef_grid", "own_fit"):.0f }}% for the same search.

Grounds:
- our search takes under 5% of the time to train: `facts.cost("la_star/grid", "own_fit") < 0.05`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does laplace-torch give the same OOD confidence as our code?

Our faster code gives the same results. For both recipes, its OOD confidence on {{ facts.title }} is
within 0.01 points of laplace-torch's.

Grounds:
- `facts.close("la/stock", "la", within=0.01)`
- `facts.close("la_star/stock", "la_star", within=0.01)`
"""

# %% tags=["remove-input"]
report.Folded(
    "Timings, and our results beside laplace-torch's",
    report.cost_table(
        *("map", "la", "la/full", "la_star", "la_star/grid"),
        *("library/full_ggn", "library/full_ef", "library/full_ef_grid"),
    ).captioned("The laplace-torch rows use the library as its README does."),
    report.blog_cost_table("backpack/full_ggn", "backpack/full_ef").captioned(
        "The blog used the BackPACK back end, so we use it to test the blog's claim that the "
        "empirical Fisher is faster than the GGN."
    ),
    report.metrics_table(library, *columns).captioned(
        "laplace-torch gets the same features as our code, and then fits, tunes and predicts."
    ),
)

# %% tags=["remove-input"]
about_cifar = ["B10", "B10b", "B10c"] if has_cifar else []
report.folded_verdicts(facts, "P1", "P3", "B8", "B9", *about_cifar, "B11", "O1", "O2", "O4", "O4b")

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
import numpy as np
from scipy.special import softmax

from repro.exercises import check

# %% [markdown]
"""
**1. The probit link.** From `logits` and their `variances` (both rows × classes), return
probabilities.
"""


# %% tags=["exercise", "remove-output"]
def probit(logits, variances):
    return None  # your answer


check("probit", probit)


# %% tags=["solution", "hide-cell"]
def probit(logits, variances):
    return softmax(logits / np.sqrt(1 + np.pi / 8 * variances), axis=1)


check("probit", probit, strict=True)

# %% [markdown]
r"""
**2. The direction without curvature.** Return the GGN's matrix $\Lambda$ (classes × classes) for
one vector of probabilities. Once it passes, work out on paper what $\Lambda$ does to a vector of
ones, and what that means for the posterior.
"""


# %% tags=["exercise", "remove-output"]
def output_hessian(p):
    return None  # your answer


check("output_hessian", output_hessian)


# %% tags=["solution", "hide-cell"]
def output_hessian(p):
    return np.diag(p) - np.outer(p, p)  # times ones, this is p - p = 0


check("output_hessian", output_hessian, strict=True)

# %% [markdown]
r"""
## Summary

- The Laplace posterior is a Gaussian centred on the trained weights. Its precision is the curvature
  plus the prior precision.
- In the last layer, one example's curvature is exactly $\Lambda \otimes \phi\phi^\top$. The
  Kronecker approximation averages the two factors separately.
- LA is the Kronecker GGN and LA\* the full EF. Both choose the prior by marginal likelihood and
  predict through the probit link.
- Each of those choices changes the confidence. So compare a recipe with a temperature that has the
  same confidence on familiar images.

### Questions

1. A network fits its training set perfectly, so that every $p$ equals its label. What are the GGN
   and the EF, and what then decides the uncertainty?
2. The marginal likelihood and the validation NLL can choose very different priors. Which would you
   use for a digit reader that will see only digits, and which if it may be shown anything?
3. Describe inputs on which LA\* must beat any temperature, and inputs on which no last-layer method
   can help.
"""

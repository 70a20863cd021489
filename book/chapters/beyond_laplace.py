# %% tags=["header"]
experiments = []

# %% [markdown]
r"""
# Two steps beyond last-layer Laplace

*Last-layer Laplace lowers the confidence wherever the features are long, and it chooses its prior
only after training has ended. This chapter builds two methods that each change one of those
things.*

We build both methods on the toy problem. The report has their results on images, in the chapters on
[the leverage temperature](leverage.ipynb) and [the marginal likelihood](marginal_likelihood.ipynb).

## What you will learn

- How to give each input a temperature of its own, from the direction of its features.
- Why that temperature, unlike Laplace, cannot limit the confidence far from the data.
- How the marginal likelihood can choose each layer's weight decay, without validation data.

## The leverage temperature

The [Laplace chapter's](laplace.ipynb) probit link divides each logit by $\sqrt{1 + \pi V / 8}$.
With Kronecker factors, the variance $V$ is a weighted sum of terms $\phi^\top (g A + \delta I)^{-1} \phi$.
Here $\phi$ holds the last layer's features, and $A$ is the mean of $\phi\phi^\top$ over the training set.
Each $g$ is a scaled eigenvalue of the other factor, and $\delta$ is the prior precision. Such a term is large
for two different reasons: $\phi$ may be long, or it may point in a direction that is rare among the
training features. Where $g$ is small, only the length matters.

Out-of-distribution (OOD) images often have *shorter* features than familiar images
{cite:p}`park2023`, so the length works against us. The leverage temperature keeps only the
direction. {cite:t}`mueller2025` scale features to length 1 for a related OOD score, and
the method SNGP {cite:p}`liu2020sngp` also gives each input a temperature of its own.

**1. The directions.** Scale each feature vector to length 1, so that $u = \phi / \lVert\phi\rVert$.
Let $S$ be the mean of $u u^\top$ over the training set. A direction that many training points share
has a large eigenvalue in $S$.
"""

# %% tags=["scratch"]
import torch
from scipy.optimize import brentq
from torch.nn.functional import cross_entropy, normalize

from repro.course import toy

x, y = toy.points, toy.labels
trained = toy.trained().network().requires_grad_(False)
body = trained[:-1]

directions = normalize(body(x))
S = directions.T @ directions / len(x)

# %% [markdown]
r"""
**2. The leverage** of an input is

$$
h = u^\top (S + \lambda I)^{-1} u .
$$

It is small for a common direction, and large for a rare one. The name comes from linear regression,
where the same expression says how unusual a row is. The *ridge* $\lambda$ is 1% of the mean
eigenvalue of $S$. It keeps $h$ finite for a direction that no training point has.
"""

# %% tags=["scratch"]
ridge = 0.01 * S.trace() / len(S)
inverse = torch.linalg.inv(S + ridge * torch.eye(len(S)).double())


def leverage(points):
    u = normalize(body(points))
    return (u @ inverse * u).sum(1)


# %% tags=["remove-input"]
toy.show_values(
    {"length of the features": lambda points: body(points).norm(dim=1), "leverage": leverage}
).captioned(
    "The two quantities that Laplace's variance mixes. The length grows with the distance from the "
    "data in every direction, and the leverage is high only in some directions."
)

# %% [markdown]
r"""
**3. The temperature** of an input is $\sqrt{1 + c\,h}$. All its logits are divided by that one
number, so the predicted class never changes. The *strength* $c$ is tuned like an ordinary
temperature. Here we choose the $c$ that gives the same mean validation confidence as a fixed
temperature of 2, so that the two methods can be compared fairly.
"""


# %% tags=["scratch"]
def with_leverage(points, c):
    temperatures = (1 + c * leverage(points)).sqrt()
    return (trained(points) / temperatures[:, None]).softmax(1)


held_out, _ = toy.validation
wanted = (trained(held_out) / 2).softmax(1).amax(1).mean()


def excess_confidence(c):
    return float(with_leverage(held_out, c).amax(1).mean() - wanted)


strength = brentq(excess_confidence, 0, 100)

# %% [markdown]
"""
**4. The check** compares our code with the package that computed this book's results.
"""

# %% tags=["agreement"]
packaged = toy.run("leverage", toy.trained(), target=2)
toy.agree("strength", strength, packaged.notes["strength"])
probs = with_leverage(toy.plane, strength)
toy.agree("leverage temperature", probs, packaged.probs(toy.plane))

# %% tags=["remove-input"]
predictors = {
    "temperature of 2": lambda points: (trained(points) / 2).softmax(1),
    "leverage temperature": lambda points: with_leverage(points, strength),
    "Laplace (LA)": toy.run("la", toy.trained()).probs,
}
toy.show(predictors).captioned(
    "Three ways to lower the confidence of the same network. Only Laplace lowers it much at the "
    "edge, and Laplace also lowers it most on the training points."
)

# %% tags=["remove-cell"]
fixed, by_leverage, _ = map(toy.confidence, predictors.values())
far = {name: toy.confidence(predict, zoom=1000).edge for name, predict in predictors.items()}

# %% [markdown] tags=["finding"]
r"""
**The leverage temperature does not limit the confidence far from the data.** The leverage can never
exceed $1/\lambda$, while the logits keep growing with the distance. At the edge of the picture, the
confidence is {{ by_leverage.edge:.1f }}%, hardly below the fixed temperature's
{{ fixed.edge:.1f }}%. A thousand times further out it is {{ far["leverage temperature"]:.1f }}%,
whereas Laplace stays at {{ far["Laplace (LA)"]:.1f }}%.

So the toy problem shows this method at its worst: its unfamiliar inputs have long features, and the
method ignores the length. It is meant for OOD inputs whose features are short and point in a rare
direction.

Grounds:
- at the edge, it is under 2 points below the fixed temperature:
  `0 < fixed.edge - by_leverage.edge < 2`
- far away, it is over 99% confident and Laplace is under 95%:
  `far["leverage temperature"] > 99 and far["Laplace (LA)"] < 95`
"""

# %% [markdown]
r"""
## Tuning the prior during training

The [Laplace chapter](laplace.ipynb) tuned the prior precision $\delta$ after training, so the
weights never adapted to the prior that was chosen. {cite:t}`immer2021` alternate between the two
instead. They train for some epochs, tune the prior on the marginal likelihood, and go on training
under the new prior. A Gaussian prior is a weight decay, so this tunes the weight decay without
validation data.

The tuning uses gradients, so it can afford one precision $\delta_i$ for each tensor $\theta_i$ of
weights or biases. With a diagonal curvature $H$, the negative log marginal likelihood is
approximately

$$
\begin{aligned}
&\text{summed cross-entropy} \\
&+ \tfrac12 \sum_i \delta_i \lVert\theta_i\rVert^2 \\
&+ \tfrac12 \sum_i \sum_{j \in i} \log\Big(1 + \frac{H_{jj}}{\delta_i}\Big),
\end{aligned}
$$

where $j$ runs over the entries of tensor $i$. The second line prefers a weak prior, which allows
the weights to be large. The third line prefers a strong prior, because it charges for every weight
that the data have to determine. It is often called the *Occam factor*.

**1. The curvature** now covers all layers. It is the diagonal of the generalised Gauss–Newton
matrix $\sum_n J_n^\top \Lambda_n J_n$ of the Laplace chapter, with the Jacobians $J_n$ from
automatic differentiation.
"""

# %% tags=["scratch"]
from torch.func import functional_call, jacrev, vmap

network = toy.network()
weights = dict(network.named_parameters())


@torch.no_grad()
def jacobians(points):
    """For each tensor: points × classes × entries."""
    of_one = jacrev(lambda w, point: functional_call(network, w, point))
    found = vmap(of_one, in_dims=(None, 0))(weights, points)
    return [J.flatten(2) for J in found.values()]


def diagonal_ggn():
    p = network(x).detach().softmax(1)
    Lambda = torch.diag_embed(p) - p[:, :, None] * p[:, None, :]
    return [(J * (Lambda @ J)).sum((0, 1)) for J in jacobians(x)]


# %% [markdown]
r"""
**2. Tuning** holds the weights fixed, and takes steps of Adam on each $\log\delta_i$. The
precisions start at the [MAP chapter's](map.ipynb) weight decay times the number of training points.
"""

# %% tags=["scratch"]
log_deltas = torch.full([len(weights)], 1e-3 * len(x), dtype=x.dtype)
log_deltas = log_deltas.log().requires_grad_()
tuner = torch.optim.Adam([log_deltas], lr=0.1)


def squared_norms():
    return torch.stack([w.square().sum() for w in weights.values()])


def tune(steps=50):
    H, norms = diagonal_ggn(), squared_norms().detach()
    for _ in range(steps):
        deltas = log_deltas.exp()
        occam = sum((h / d).log1p().sum() for h, d in zip(H, deltas, strict=True))
        penalty = (deltas @ norms + occam) / 2
        tuner.zero_grad()
        penalty.backward()
        tuner.step()
    objective = cross_entropy(network(x), y, reduction="sum") + penalty
    return objective.item(), deltas.detach()


# %% [markdown]
"""
**3. Training** works as in the MAP chapter, with the current precisions as the weight decay. Every
tenth epoch, we tune them.
"""

# %% tags=["scratch"]
epochs, batch_size, lr, history = 50, 40, 0.03, {}
torch.manual_seed(0)
optimiser = torch.optim.Adam(network.parameters(), lr)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
    optimiser,
    T_max=epochs * len(x) // batch_size,
)
for epoch in range(1, epochs + 1):
    for rows in torch.randperm(len(x)).split(batch_size):
        decay = log_deltas.detach().exp() @ squared_norms() / (2 * len(x))
        optimiser.zero_grad()
        (cross_entropy(network(x[rows]), y[rows]) + decay).backward()
        optimiser.step()
        schedule.step()
    if epoch % 10 == 0:
        history[epoch] = tune()

# %% [markdown]
"""
**4. The check.** The package keeps the epoch with the best marginal likelihood, and then predicts
with the Laplace approximation over all layers. We compare the objective at every tuning, and the
precisions at the best epoch.
"""

# %% tags=["agreement"]
settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
tuning = {"burn_in": 10, "tune_every": 10, "tuning_steps": 50}
settings |= {"structure": "diag", "weight_decay": 1e-3}
online = toy.run("marglik", **settings, **tuning)

objectives = [objective for objective, _ in history.values()]
toy.agree("objectives", objectives, online.notes["objectives"])
_, deltas = min(history.values(), key=lambda tuned: tuned[0])
toy.agree("precisions", deltas, online.notes["precisions"])

# %% tags=["remove-input"]
toy.show_tuning(history).captioned(
    "The objective and the prior precisions after each tuning. A higher precision is a stronger "
    "weight decay."
)

# %% tags=["remove-cell"]
held_out_labels = toy.validation[1]
accuracy, accuracy_of_map = (
    100 * (run.network()(held_out).argmax(1) == held_out_labels).double().mean()
    for run in (online, toy.trained())
)

# %% [markdown] tags=["finding"]
"""
The negative log marginal likelihood falls from {{ objectives[0]:.0f }} at the first tuning to
{{ min(objectives):.0f }}. The chosen precisions range from {{ deltas.min():.1f }} to
{{ deltas.max():.0f }}, which no single weight decay could imitate.

**A better marginal likelihood does not guarantee a better classifier.** The validation accuracy is
{{ accuracy:.0f }}% here, and {{ accuracy_of_map:.0f }}% with the MAP chapter's fixed weight decay.
A diagonal curvature charges for each weight separately, even where several weights do the same job.
It therefore overstates the Occam factor, and favours priors that are too strong. The package uses
Kronecker factors by default, which you can try with `structure="kron"`.

Grounds:
- the objective falls: `min(objectives) < objectives[0]`
- the precisions differ by over a factor of ten: `deltas.max() > 10 * deltas.min()`
- the tuned network is less accurate than MAP: `accuracy < accuracy_of_map`
"""

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
import numpy as np

from repro.exercises import check

# %% [markdown]
r"""
**1. The leverage.** `train` and `new` hold one feature vector in each row. Return the leverage $h$
of each row of `new`, with `ridge` as $\lambda$. Once it passes, work out what happens to $h$ if you
multiply a row by 1,000.
"""


# %% tags=["exercise", "remove-output"]
def unit_leverage(train, new, ridge):
    return None  # your answer


check("unit_leverage", unit_leverage)


# %% tags=["solution", "hide-cell"]
def unit_leverage(train, new, ridge):
    train = train / np.linalg.norm(train, axis=1, keepdims=True)
    new = new / np.linalg.norm(new, axis=1, keepdims=True)  # so h ignores the length
    S = train.T @ train / len(train)
    return (new @ np.linalg.inv(S + ridge * np.eye(len(S))) * new).sum(1)


check("unit_leverage", unit_leverage, strict=True)

# %% [markdown]
r"""
**2. What the marginal likelihood adds.** One tensor has the entries `theta`, the diagonal curvature
`curvature` and the prior precision `delta`. Return the amount that this tensor adds to the summed
cross-entropy in the negative log marginal likelihood.
"""


# %% tags=["exercise", "remove-output"]
def prior_penalty(theta, curvature, delta):
    return None  # your answer


check("prior_penalty", prior_penalty)


# %% tags=["solution", "hide-cell"]
def prior_penalty(theta, curvature, delta):
    return (delta * theta @ theta + np.log1p(curvature / delta).sum()) / 2


check("prior_penalty", prior_penalty, strict=True)

# %% [markdown]
r"""
## Summary

- Laplace's logit variance depends on both the length and the direction of the features. The
  leverage temperature uses the direction alone, and needs no curvature of the loss.
- Because it ignores the length, it does not limit the confidence far from the data.
- The marginal likelihood can tune one weight decay for each tensor during training. It needs no
  validation data, but it is only as good as the approximation of the curvature.

### Questions

1. What does the leverage temperature become as $\lambda$ grows very large?
2. Design a temperature that is high both for rare directions and for very long features. What would
   you have to tune, and on which data?
3. Suppose that the network does not need one of its tensors. What happens to that tensor's precision
   and to its weights, as tuning and training alternate?
"""

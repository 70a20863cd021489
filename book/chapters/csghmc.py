# %% tags=["header"]
experiments = ["csghmc"]

# %% [markdown]
"""
# Cyclical SGHMC

*The row "HMC" in the paper's Table 1 is cyclical stochastic-gradient Hamiltonian Monte Carlo
(CSGHMC), which draws samples from the posterior instead of fitting a distribution to it.
[The blog](blog.ipynb), an earlier reproduction of the paper, left that row out. Can we reproduce
it?*
"""

# %% tags=["remove-cell"]
from repro.chapters.csghmc import against_the_paper, restart_rises
from repro.course import readings

results = facts.strongest(study.experiment("csghmc"))
cifar = facts.on("cifar10", "map", "de", "csghmc")

# %% [markdown] tags=["finding"]
"""
Question: Is CSGHMC more confident on out-of-distribution (OOD) images than a deep ensemble (DE),
with a lower AUROC?

**Our result is consistent with the paper's, but the method varies too much between seeds for a
precise comparison.** On {{ facts.title }}, the confidence of CSGHMC on out-of-distribution (OOD)
images is {{ facts.mean("csghmc") }}%, and the paper reports {{ facts.theirs("paper", "csghmc") }}%.
Our own seeds span {{ readings.seed_range(facts, "csghmc"):.0f }} percentage points. CSGHMC does no better
than a deep ensemble. With the paper's settings, it also samples from a distribution that is far
narrower than the posterior.

Grounds:
- the verdict on the paper's OOD confidence is “consistent”:
  `against_the_paper(facts, "csghmc")[:1] == ["consistent"]`
- `facts.below("de", "csghmc")`
- `facts.below("csghmc", "de", "auroc")`
- the temperature is the paper's 1/N: `readings.setting(facts, "csghmc", "temperature") is None`
"""

# %% [markdown]
r"""
## What you will learn

- How the right amount of noise turns an optimiser into a sampler.
- Why a cyclical step size helps a chain to reach several modes.
- What a cold posterior is, and how cold the paper's posterior is.

## The idea

Stochastic gradient descent (SGD) with momentum behaves like a ball that rolls downhill until
friction stops it. If each step adds just enough noise to balance the friction, the weights keep
moving, and they visit each region in proportion to its posterior probability. The sequence of
weights is called a *chain*, and the method is stochastic-gradient Hamiltonian Monte Carlo, or SGHMC
{cite:p}`chen2014`. With step size $\eta$, friction $\alpha$, mean loss $L$ and standard normal
$\varepsilon$,

$$
\begin{aligned}
v &\leftarrow (1 - \alpha)\, v - \eta \nabla L(\theta) \\
&\qquad + \sqrt{2 \eta \alpha T / N}\; \varepsilon, \\
\theta &\leftarrow \theta + v .
\end{aligned}
$$

For small steps, the chain samples the posterior raised to the power $1/T$. The *temperature*
$T = 1$ therefore gives the true posterior. A lower temperature gives a *cold posterior*, whose
samples stay closer to a peak. The paper's code uses $T = 1/N$. This temperature is unrelated to the
temperature scaling of logits.

One chain tends to stay in one mode. The cyclical version, CSGHMC {cite:p}`zhang2020`, therefore
raises the step size again and again. Large steps carry the chain to a new mode, and small steps
then sample within that mode.

## From scratch

**1. The gradient** of the loss is computed with the weights as one flat vector. The weight decay
plays the part of the prior.
"""

# %% tags=["scratch"]
import math

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from repro.course import toy

x, y = toy.points, toy.labels
cycles, epochs_per_cycle, batch_size = 4, 50, 40
peak, friction, decay = 0.5, 0.9, 5e-4
network = toy.network()


def logits(theta, points):
    vector_to_parameters(theta, network.parameters())
    return network(points)


def gradient(theta, rows):
    loss = cross_entropy(logits(theta, x[rows]), y[rows])
    parts = torch.autograd.grad(loss, network.parameters())
    return parameters_to_vector(parts) + decay * theta


# %% [markdown]
"""
**2. The chain.** In each cycle the step size falls from its peak along half a cosine. Most of the
cycle explores, without added noise. The last three epochs of the cycle add the noise, and we keep
one sample at the end of each of them.
"""


# %% tags=["scratch"]
def sample(temperature):
    torch.manual_seed(0)
    theta = parameters_to_vector(toy.network().parameters()).detach()
    velocity, samples = torch.zeros_like(theta), []
    for epoch in [*range(epochs_per_cycle)] * cycles:
        is_sampling = epoch >= epochs_per_cycle - 3
        batches = torch.randperm(len(x)).split(batch_size)
        for step, rows in enumerate(batches):
            done = (epoch + step / len(batches)) / epochs_per_cycle
            lr = peak * (1 + math.cos(math.pi * done)) / 2
            velocity -= friction * velocity + lr * gradient(theta, rows)
            if is_sampling:
                variance = 2 * lr * friction * temperature / len(x)
                velocity += math.sqrt(variance) * torch.randn_like(theta)
            theta = theta + velocity
        if is_sampling:
            samples.append(theta)
    return torch.stack(samples)


# %% [markdown]
"""
**3. The prediction** is the mean over the samples, as for an ensemble. We also measure how far
apart the samples lie.
"""

# %% tags=["scratch"]
samples = sample(temperature=1 / len(x))


@torch.no_grad()
def predict(points, samples=samples):
    return sum(logits(s, points).softmax(1) for s in samples) / len(samples)


within, between = (samples[[-2, -4]] - samples[-1]).norm(dim=1)
print(f"within a cycle: {within:.3f}; between cycles: {between:.3f}")

# %% [markdown]
"""
**4. The check** compares our result with the code that made this book's records.
"""

# %% tags=["agreement"]
packaged = toy.run(
    "csghmc",
    epochs=cycles * epochs_per_cycle,
    cycles=cycles,
    batch_size=batch_size,
    lr=peak,
    friction=friction,
    weight_decay=decay,
)
toy.agree("samples", samples, packaged.state["samples"])
toy.agree("probabilities", predict(toy.plane), packaged.probs(toy.plane))

# %% tags=["remove-input"]
predictors = {
    "the last sample": lambda points: predict(points, samples[-1:]),
    "the last cycle": lambda points: predict(points, samples[-3:]),
    "all cycles": predict,
}
toy.show(predictors).captioned(
    "The three samples of one cycle predict almost exactly as a single sample does. The added "
    "uncertainty comes from averaging over the cycles."
)

# %% tags=["remove-cell"]
one, cycle, every = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
Two samples of one cycle lie about {{ between / within:.0f }} times closer together than two samples
of different cycles. The noise moves the chain very little, because the temperature is low and the
step size is nearly zero by the time that sampling starts. In effect, CSGHMC is an ensemble with one
network per cycle, in which each network is trained onwards from the previous one.

Grounds:
- the toy's cycles lie over 20 times further apart than their samples: `between > 20 * within`
- one cycle is as confident as one sample: `abs(one.edge - cycle.edge) < 0.5`
- the average of all cycles is less confident at the edge: `every.edge < cycle.edge - 1`
"""

# %% [markdown]
"""
## The experiment

We run the paper's sampler from randomly initialised weights, and compare it with a single maximum a
posteriori (MAP) network and with a deep ensemble (DE). The
[primer](primer.ipynb#how-uncertainty-is-scored) defines the metrics: the area under the ROC curve
(AUROC), the negative log likelihood (NLL) and the expected calibration error (ECE).
"""

# %% tags=["remove-input"]
report.provenance(results)

# %% tags=["remove-input"]
chain = results.select("csghmc", dataset="mnist")
report.learning_curves(chain).captioned(
    "The training loss and the validation accuracy of the chain. Each new cycle raises the step "
    "size, which can show as a jump in the curves."
) if chain else None

# %% tags=["remove-cell"]
rises = restart_rises(facts) or [0.0]

# %% [markdown] tags=["finding"]
"""
Question: Does each new cycle disturb the network less than the one before?

The mean training loss rises at the start of every new cycle, and falls again as the steps shrink.
However, it rises by {{ rises[0]:.2f }} at the first restart, and by only {{ rises[-1]:.2f }} at the
last. The last cycle therefore moves the network least, and may add little variety to the samples.

Grounds:
- the mean training loss rises at the start of each later cycle: `min(rises) > 0`
- the last rise is under a third of the first: `3 * rises[-1] < rises[0]`
"""

# %% tags=["remove-input"]
report.metrics_table(results).captioned(
    "CSGHMC beside a single network and a deep ensemble. The standard errors show how much each "
    "method varies between seeds."
)

# %% tags=["remove-cell"]
behind = facts.gap("de", "csghmc", "auroc")

# %% [markdown] tags=["finding"]
"""
Question: Does CSGHMC lie between MAP and the ensemble in OOD confidence, and fall below both in
AUROC?

On {{ facts.title }}, the OOD confidence of CSGHMC lies between MAP's and the ensemble's, which
suggests that its samples do disagree. However, its AUROC is {{ behind }} points below the
ensemble's ({{ behind.interval }}). Its AUROC and its accuracy are even below MAP's. A likely reason
is that each sample is a weaker network than MAP, and that the samples are too similar for averaging
to make up the difference.

Grounds:
- `facts.below("csghmc", "map")`
- `facts.below("de", "csghmc")`
- `facts.below("csghmc", ["de", "map"], "auroc")`
- `facts.below("csghmc", "map", "accuracy")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.seeds("csghmc") > 1`

Question: Does CSGHMC vary more between seeds than MAP does?

CSGHMC varies more between seeds than MAP does. Its OOD confidence spans
{{ readings.seed_range(facts, "csghmc"):.1f }} points from the lowest seed to the highest, whereas MAP's
spans {{ readings.seed_range(facts, "map"):.1f }} points.

Grounds:
- CSGHMC's seeds span the wider range: `readings.seed_range(facts, "csghmc") > readings.seed_range(facts, "map")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `"cifar10" in study.datasets`

Question: On CIFAR-10, does CSGHMC match the paper, and does it have a lower AUROC than MAP?

We ran one chain on {{ cifar.label }}. On the OOD set CIFAR-100, it has a confidence of
{{ cifar.mean("csghmc", eval_set="cifar100") }}% and an AUROC of {{ cifar.mean("csghmc", "auroc", "cifar100") }}. The paper reports
{{ cifar.theirs("paper", "csghmc", eval_set="cifar100") }}% and {{ cifar.theirs("paper", "csghmc", "auroc", "cifar100") }}. The chain is less confident on
those images than MAP is, but its AUROC is also below MAP's {{ cifar.mean("map", "auroc", "cifar100") }}, so it detects them less well.

Grounds:
- there is one chain: `cifar.seeds("csghmc") == 1`
- both of its numbers are within 1 point of the paper's, and below MAP's:
  `all(abs(cifar.mean("csghmc", m, "cifar100") - cifar.theirs("paper", "csghmc", m, "cifar100")) < 1 and
  cifar.mean("csghmc", m, "cifar100") < cifar.mean("map", m, "cifar100") for m in ("confidence", "auroc"))`
"""

# %% [markdown]
"""
### Our results beside the paper's
"""

# %% tags=["remove-input"]
report.published_table(results.select("csghmc"), "confidence").captioned(
    "The OOD confidence of CSGHMC in our runs and in the paper."
)

# %% tags=["remove-input"]
report.published_table(results.select("csghmc"), "auroc").captioned(
    "The AUROC of CSGHMC in our runs and in the paper."
)

# %% [markdown] tags=["finding"]
"""
Question: What OOD confidence and AUROC does CSGHMC reach?

On {{ facts.title }}, our OOD confidence of {{ facts.mean("csghmc") }}% is consistent with the
paper's. The paper's own error bar is so wide that no result could have met
[our rule](../book/rules.md) for the verdict “reproduced”. Our AUROC is
{{ facts.theirs("paper", "csghmc", "auroc") - facts.mean("csghmc", "auroc"):.1f }} points lower than
the paper's. We have too few seeds to tell whether the true gap is small enough to count as a match.

Grounds:
- the verdicts on MNIST are “consistent” and “inconclusive”:
  `against_the_paper(facts, "csghmc") == ["consistent", "inconclusive"]`
- our AUROC is the lower: `facts.mean("csghmc", "auroc") < facts.theirs("paper", "csghmc", "auroc")`
"""

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
import numpy as np

from repro.exercises import check

# %% [markdown]
"""
**1. The schedule.** Return the step size at each of `steps`. Within each cycle it falls from `peak`
towards zero along half a cosine.
"""


# %% tags=["exercise", "remove-output"]
def cyclical_lr(steps, cycle, peak):
    return None  # your answer


check("cyclical_lr", cyclical_lr)


# %% tags=["solution", "hide-cell"]
def cyclical_lr(steps, cycle, peak):
    return peak * (1 + np.cos(np.pi * (steps % cycle) / cycle)) / 2


check("cyclical_lr", cyclical_lr, strict=True)

# %% [markdown]
"""
**2. The noise.** Return the standard deviation of the noise in one step. Then ask yourself how much
smaller it is at $T = 1/60{,}000$ than at $T = 1$.
"""


# %% tags=["exercise", "remove-output"]
def sghmc_noise(lr, friction, temperature, rows):
    return None  # your answer


check("sghmc_noise", sghmc_noise)


# %% tags=["solution", "hide-cell"]
def sghmc_noise(lr, friction, temperature, rows):
    return (2 * lr * friction * temperature / rows) ** 0.5  # about 245 times smaller


check("sghmc_noise", sghmc_noise, strict=True)

# %% [markdown]
"""
## Summary

- SGHMC is momentum SGD with noise whose variance is set by the step size, the friction and the
  temperature.
- A cyclical step size replaces one long stay in a single mode with short visits to several modes.
- At $T = 1/N$, the sampled distribution is far narrower than the posterior, so the method is closer
  to an ensemble than its name suggests.

### Questions

1. The paper keeps twelve samples from four cycles. How many independent networks are those samples
   worth, and how would you measure that?
2. Call `sample(temperature=1)`. Why does so little change, and what else would you alter to make
   the chain sample the posterior?
3. Compare CSGHMC's standard errors with the ensemble's. What in the two methods could make the
   errors differ, and how far would you trust a comparison that rests on one seed?
"""

# %% tags=["header"]
experiments = ["ensembles"]

# %% [markdown]
"""
# Deep ensembles

*Is the average of five networks better than one network at recognising unfamiliar inputs?*
"""

# %% tags=["remove-cell"]
from repro.course import readings

results = facts.strongest(study.experiment("ensembles"))
cifar = facts.on("cifar10", "map", "de")

# %% [markdown] tags=["finding"]
"""
Question: Compared with a single network (MAP), does a deep ensemble (DE) have a lower confidence on
out-of-distribution (OOD) images, a similar confidence on test digits, and a higher AUROC and
accuracy?

**Yes, because the networks disagree about unfamiliar inputs.** On {{ facts.title }}, averaging the
networks lowers the confidence on out-of-distribution (OOD) images from {{ facts.mean("map") }}% to
{{ facts.mean("de") }}%, and barely changes the confidence on test digits. The ensemble therefore
separates digits from OOD images better than a single network does. It is also more accurate. The
cost is a whole training run for each network.

Grounds:
- `facts.below("de", "map", by=3)`
- `facts.close("de", "map", "confidence", "test", within=1)`
- `facts.below("map", "de", "auroc")`
- `facts.below("map", "de", "accuracy")`
"""

# %% [markdown]
r"""
## What you will learn

- How to train an ensemble, and why it averages probabilities and not logits.
- How to split an ensemble's uncertainty into an aleatoric and an epistemic part.
- How to check that a method lowers its confidence on OOD inputs, and not on all inputs.

## The idea

Train $M$ networks from different random initialisations, and average their probabilities
{cite:p}`lakshminarayanan2017`:

$$
p(y \mid x) = \frac1M \sum_{m=1}^M p(y \mid x, \theta_m).
$$

This average is a *deep ensemble* (DE), and the networks are its *members*. The members agree near
the training data, because they all fit those data. Elsewhere nothing makes them agree, so their
average is less confident. As an approximation of the posterior, a deep ensemble keeps several peaks
and ignores the width of each peak.

## From scratch

**1. One member** is the maximum a posteriori (MAP) network of the [previous chapter](map.ipynb).
Its seed decides the initial weights and the order of the batches, and nothing else differs between
members.
"""

# %% tags=["scratch"]
import torch
from torch.nn.functional import cross_entropy
from torch.optim import Adam
from torch.optim.lr_scheduler import CosineAnnealingLR

from repro.course import toy

x, y = toy.points, toy.labels
epochs, batch_size, lr, decay = 50, 40, 0.03, 1e-3


def train(seed):
    network = toy.network(seed)
    torch.manual_seed(seed)
    optimiser = Adam(network.parameters(), lr, weight_decay=decay)
    schedule = CosineAnnealingLR(optimiser, epochs * len(x) // batch_size)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch_size):
            optimiser.zero_grad()
            cross_entropy(network(x[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()
    return network.requires_grad_(False)


# %% [markdown]
"""
**2. The ensemble** applies the softmax first and averages second. The other order would let the
member with the largest logits outvote the rest, and far from the data, logits are huge.
"""

# %% tags=["scratch"]
members = [train(seed) for seed in range(5)]


def each_member(points):
    return torch.stack([member(points).softmax(1) for member in members])


def predict(points):
    return each_member(points).mean(0)


# %% [markdown]
"""
**3. Two kinds of uncertainty.** The entropy of the average prediction is never less than the mean
of the members' entropies. That mean is the uncertainty that the members share, and it estimates the
aleatoric uncertainty. The remainder comes from disagreement between the members, and it estimates
the epistemic uncertainty, which a single network cannot show. The code prints both parts in nats,
first on the training points and then on points three times as far from the origin.
"""


# %% tags=["scratch"]
def entropy(probs):
    return torch.special.entr(probs).sum(-1).mean()


for scale in (1, 3):
    total = entropy(predict(scale * x))
    shared = entropy(each_member(scale * x))
    print(f"x × {scale}: {shared:.3f} shared, {total - shared:.3f} from disagreement")

# %% [markdown]
"""
**4. The check** compares our result with the code that made this book's records.
"""

# %% tags=["agreement"]
settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
settings["weight_decay"] = decay
runs = [toy.run("map", seed=s, **settings) for s in range(len(members))]
packaged = toy.run("de", *runs)
toy.agree("probabilities", predict(toy.plane), packaged.probs(toy.plane))

# %% tags=["remove-input"]
predictors = {
    "first member": lambda points: each_member(points)[0],
    "second member": lambda points: each_member(points)[1],
    "the ensemble": predict,
}
toy.show(predictors).captioned(
    "Away from the training points, each member puts its decision boundaries in a different place, "
    "and the ensemble is uncertain in the regions between those boundaries."
)

# %% tags=["remove-cell"]
first, _, together = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
On the training points, the ensemble is as confident as one member. At the edge of the picture, its
confidence is {{ first.edge - together.edge:.0f }} percentage points lower. However, the ensemble
stays confident wherever all the members extend a spiral arm in the same way. It cannot detect a
mistake that all its members share.

Grounds:
- on the toy's training points, the ensemble's confidence is within 1 point of a member's:
  `abs(first.data - together.data) < 1`
- at the edge, its confidence is over 1 point lower: `first.edge - together.edge > 1`
"""

# %% [markdown]
"""
## The experiment

Each ensemble has five members, and no two ensembles share a network. The first member is the MAP
network of the same seed, so we can compare DE and MAP seed by seed. Where five networks per seed
would cost too much, a profile pools the networks of all its seeds into one ensemble. The tables
show such an ensemble as $n = 1$, without a standard error.

The [primer](primer.ipynb#how-uncertainty-is-scored) defines the metrics: the area under the ROC
curve (AUROC), the negative log likelihood (NLL) and the expected calibration error (ECE).
"""

# %% tags=["remove-input"]
report.provenance(results)

# %% tags=["remove-input"]
report.metrics_table(results).captioned(
    "The deep ensemble beside a single network. A useful method lowers the OOD confidence much "
    "more than it lowers the test confidence."
)

# %% tags=["remove-cell"]
drop, rise = facts.gap("map", "de"), facts.gap("de", "map", "auroc")
rivals = "vb", "csghmc", "swag", "la", "la_star"

# %% [markdown] tags=["finding"]
"""
Question: Does the ensemble lower the confidence on OOD images more than on test digits, and so
raise the AUROC?

On {{ facts.title }}, the ensemble lowers the OOD confidence by {{ drop }} points
({{ drop.interval }}), and the test confidence by only
{{ facts.gap("map", "de", "confidence", "test") }} points. Because the confidence falls mainly on
OOD images, the AUROC rises by {{ rise }} points ({{ rise.interval }}).

Grounds:
- `facts.below("de", "map", by=3)`
- `facts.close("de", "map", "confidence", "test", within=1)`
- `facts.below("map", "de", "auroc")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `all(map(facts.seeds, rivals))`

Question: Does the ensemble have a higher AUROC than the paper's other methods?

In our reproduction of the paper's [Table 1](table1.ipynb), none of the paper's other methods
reaches the ensemble's AUROC of {{ facts.mean("de", "auroc") }}.

Grounds:
- DE's mean AUROC is above that of the paper's other methods:
  `min(facts.gap("de", run, "auroc") for run in rivals) > 0`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `"cifar10" in study.datasets`

Question: Does the ensemble lower the OOD confidence and raise the AUROC on CIFAR-10?

The ensemble helps on {{ cifar.label }} too. The OOD confidence falls by
{{ cifar.gap("map", "de") }} points, and the AUROC rises by {{ cifar.gap("de", "map", "auroc") }}
points ({{ cifar.gap("de", "map", "auroc").interval }}).

Grounds:
- `cifar.below("de", "map")`
- `cifar.below("map", "de", "auroc")`
"""

# %% tags=["remove-input"]
on_mnist = results.select(dataset="mnist")
report.confidence_histograms(on_mnist).captioned(
    "Histograms of the confidence on test digits (outline) and on OOD images (filled). The last "
    "bin holds the confidences of 95% or more."
) if on_mnist else None

# %% [markdown] tags=["finding"]
"""
Question: Does the ensemble give fewer OOD images a confidence of 95% or more?

The share of OOD images with a confidence of 95% or more falls from
{{ readings.nearly_certain(facts, "map"):.0f }}% for MAP to
{{ readings.nearly_certain(facts, "de"):.0f }}% for the ensemble. An image stays in the last bin
only if every member assigns it to the same class. If just one of the five members confidently
predicts another class, the ensemble's confidence cannot be much above 80%.

Grounds:
- DE has over 5 points fewer OOD images in the last bin:
  `readings.nearly_certain(facts, "de") < readings.nearly_certain(facts, "map") - 5`
- the ensemble has five members: `readings.setting(facts, "de", "members") == 5`
"""

# %% tags=["remove-input"]
report.reliability_diagram(on_mnist).captioned(
    "Reliability diagrams on the test digits. A lower OOD confidence is useful only if the test "
    "predictions stay calibrated."
) if on_mnist else None

# %% [markdown] tags=["finding"]
"""
Question: Does the ensemble stay calibrated on the test digits, and improve the NLL?

The ensemble stays calibrated on the test digits. Its ECE is {{ facts.mean("de", "ece") }}%, and
MAP's is {{ facts.mean("map", "ece") }}%. The error bars on the left of the diagram are long because
those bins hold few digits: nearly all digits lie in the last bin. The NLL, which needs no bins,
improves from {{ facts.mean("map", "nll") }} to {{ facts.mean("de", "nll") }}.

Grounds:
- DE's ECE is under 1%: `facts.mean("de", "ece") < 1`
- `facts.close("de", "map", "ece", within=0.5)`
- DE's test confidence is over 98%: `facts.mean("de", "confidence", "test") > 98`
- `facts.below("de", "map", "nll")`
"""

# %% [markdown]
"""
The [chapter on Table 1](table1.ipynb) tests the paper's claim that ensembles have the highest
AUROC. The report also [asks whether temperature scaling](controls.ipynb) lets a single network do
as well as an ensemble.

## Exercises
"""

# %% tags=["hide-cell"]
import numpy as np
from scipy.special import softmax

from repro.exercises import check

# %% [markdown]
"""
**1. Average an ensemble.** From `logits` (members × rows × classes), return the ensemble's
probabilities.
"""


# %% tags=["exercise", "remove-output"]
def ensemble(logits):
    return None  # your answer


check("ensemble", ensemble)


# %% tags=["solution", "hide-cell"]
def ensemble(logits):
    return softmax(logits, axis=2).mean(0)


check("ensemble", ensemble, strict=True)

# %% [markdown]
"""
**2. Disagreement.** From `probs` (members × rows × classes), return for each row the entropy of the
mean prediction minus the members' mean entropy, in nats.
"""


# %% tags=["exercise", "remove-output"]
def disagreement(probs):
    return None  # your answer


check("disagreement", disagreement)


# %% tags=["solution", "hide-cell"]
def disagreement(probs):
    def entropy(p):
        return -(p * np.log(p)).sum(-1)

    return entropy(probs.mean(0)) - entropy(probs).mean(0)


check("disagreement", disagreement, strict=True)

# %% [markdown]
"""
## Summary

- A deep ensemble averages the probabilities of networks that differ only in their seeds.
- The ensemble's extra uncertainty comes from disagreement between its members. They disagree little
  near the training data, because they all fit those data.
- $M$ members cost $M$ times as much to train, to store and to use.

### Questions

1. Two inputs both get the probabilities (0.5, 0.5) from an ensemble. How could the members' own
   predictions tell you that one is ambiguous and the other unfamiliar?
2. Suppose that there are ten classes, and that each of five members is certain of some class. What
   is the lowest confidence that the ensemble can have? What does your answer mean for inputs very
   far from the data?
3. Suppose that all members start from one pretrained network. What do you expect of the OOD
   confidence, and why?
"""

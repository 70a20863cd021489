# %% tags=["header"]
experiments = ["map", "convergence"]

# %% [markdown]
"""
# MAP: the network to beat

*How confident is an ordinary network about inputs that are unlike its training data?*
"""

# %% tags=["remove-cell"]
from repro.chapters.map import confident_mistakes
from repro.course import readings

results = facts.strongest(study.experiment("map", "convergence"))
cifar, has_cifar = facts.on("cifar10"), "cifar10" in study.datasets

# %% [markdown] tags=["finding"]
"""
Question: Is an ordinary network, the maximum a posteriori (MAP) estimate, confident on
out-of-distribution (OOD) images, even after temperature scaling?

**An ordinary network is far too confident.** On {{ facts.title }}, a LeNet that classifies
{{ facts.mean("map", "accuracy") }}% of the test digits correctly has a mean confidence of
{{ facts.mean("map") }}% on out-of-distribution (OOD) images, which are not digits at all. A uniform
guess over the ten classes would have a confidence of 10%. Temperature scaling, the usual remedy for
overconfidence, leaves the OOD confidence at {{ facts.mean("temperature") }}%. The other methods of
this course try to do better.

Grounds:
- MAP's OOD confidence is over 50%: `facts.mean("map") > 50`
- temperature scaling changes the mean OOD confidence by under 5 points:
  `abs(facts.gap("temperature", "map")) < 5`
"""

# %% [markdown]
r"""
## What you will learn

- Why training with weight decay finds the peak of a posterior.
- How to write the training loop that the other chapters build on, and how to fit a temperature.
- Why a network with ReLU activations becomes more confident far from its training data.

## The idea

Give the weights a Gaussian prior of precision $\delta$. Up to a constant, the negative log
posterior is then

$$
-\sum_{n=1}^N \log p(y_n \mid x_n, \theta) + \frac{\delta}{2} \lVert\theta\rVert^2 .
$$

Divided by $N$, this expression is the mean cross-entropy with a weight decay of
$\lambda = \delta / N$. Ordinary training therefore finds the most probable weights, which are
called the *maximum a posteriori* (MAP) estimate. MAP keeps the peak of the posterior and ignores
its width. In addition, a network of rectified linear units (ReLU) becomes *more* confident as
inputs move away from the training data {cite:p}`hein2019`.

## From scratch

**1. The problem.** Every chapter uses these 120 points on three spiral arms, and this network. Both
are in float64, so that two programs that take the same steps still agree after hundreds of steps.
"""

# %% tags=["scratch"]
import torch
from torch.nn.functional import cross_entropy
from torch.optim import Adam
from torch.optim.lr_scheduler import CosineAnnealingLR

from repro.course import toy

x, y = toy.points, toy.labels
network = toy.network(seed=0)
network

# %% [markdown]
"""
**2. The loss** is the formula above, divided by $N$. The mean cross-entropy of a batch is an
estimate of the mean over all the points.
"""

# %% tags=["scratch"]
epochs, batch_size, lr, decay = 50, 40, 0.03, 1e-3


def loss(rows):
    squares = sum(weight.square().sum() for weight in network.parameters())
    return cross_entropy(network(x[rows]), y[rows]) + decay / 2 * squares


# %% [markdown]
"""
**3. Training** is Adam on shuffled batches, with a learning rate that falls to zero along a cosine.
"""

# %% tags=["scratch"]
torch.manual_seed(0)
optimiser = Adam(network.parameters(), lr)
schedule = CosineAnnealingLR(optimiser, epochs * len(x) // batch_size)
for _ in range(epochs):
    for rows in torch.randperm(len(x)).split(batch_size):
        optimiser.zero_grad()
        loss(rows).backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def predict(points, temperature=1.0):
    return (network(points) / temperature).softmax(1)


# %% [markdown]
"""
**4. Temperature scaling** {cite:p}`guo2017` divides every logit by one number, the *temperature*,
which is chosen to minimise the loss on held-out points. A temperature above 1 makes the network
less confident, and no temperature changes the predicted class. With only one number to tune, we can
simply try many candidates.
"""

# %% tags=["scratch"]
held_out, labels = toy.validation
logits = network(held_out).detach()
candidates = torch.logspace(-1, 1, 2001).tolist()
best = min(candidates, key=lambda t: cross_entropy(logits / t, labels))

# %% [markdown]
"""
**5. The check.** `toy.run` fits the same problem with the code in `repro` that made this book's
records. If the two results differ by more than a millionth, or than the margin given, `toy.agree`
raises an error and the book does not build. `repro` leaves the decay to the optimiser, so the check
also confirms that weight decay is a Gaussian prior.
"""

# %% tags=["agreement"]
settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
packaged = toy.run("map", weight_decay=decay, **settings)
toy.agree("probabilities", predict(toy.plane), packaged.probs(toy.plane))

scaled = toy.run("temperature", packaged)
toy.agree("temperature", best, scaled.notes["temperature"], within=0.005)

# %% tags=["remove-input"]
predictors = {"MAP": predict, "at a temperature of 3": lambda points: predict(points, 3)}
toy.show(predictors).captioned(
    "MAP is confident almost everywhere. Temperature scaling lowers the confidence more on the "
    "training points than at the edge, where there are no data."
)

# %% tags=["remove-cell"]
plain, warm = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
Far from the data, a ReLU network is linear along any ray, so in almost every direction the gaps
between its logits grow with distance and its confidence tends to 100%. Temperature scaling only
divides those gaps by a constant. A temperature of 3 lowers the confidence on the training points by
{{ plain.data - warm.data:.0f }} percentage points, and the confidence at the edge of the picture by
only {{ plain.edge - warm.edge:.0f }}.

Grounds:
- temperature scaling lowers the confidence more on the toy's training points than at its edge:
  `plain.data - warm.data > plain.edge - warm.edge`
"""

# %% [markdown]
"""
## The experiment

We train LeNet {cite:p}`lecun1998`, a small convolutional network, on the handwritten digits of
MNIST. The [protocol](../book/protocol.md#profiles) lists the settings of each *profile*, which is a file that defines a whole study. Every method
that is applied after training starts from these same networks. The
[primer](primer.ipynb#how-uncertainty-is-scored) defines the metrics: the area under the ROC curve
(AUROC), the negative log likelihood (NLL) and the expected calibration error (ECE).
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Which network was trained on CIFAR-10?

We also train a wide residual network, or WideResNet {cite:p}`zagoruyko2016`, on the photographs of
CIFAR-10. This chapter uses {{ str(readings.setting(cifar, "map", "model")).upper() }} after
{{ readings.setting(cifar, "map", "epochs") }} epochs. The two numbers in that name are the depth and the width of the network.

Grounds:
- MAP has runs on CIFAR-10: `cifar.seeds("map")`
"""

# %% tags=["remove-input"]
report.provenance(results)

# %% tags=["remove-input"]
report.metrics_table(results).captioned(
    "The metrics of MAP, with and without temperature scaling. For comparison, a uniform guess has "
    "a confidence of 10%."
)

# %% [markdown] tags=["finding"]
"""
Question: Is LeNet already so well calibrated on digits that temperature scaling has little to
correct?

On {{ facts.title }}, the median of the fitted temperatures is
{{ facts.note("temperature", "temperature") }}. The temperature is close to 1 because LeNet is
already well calibrated on digits, with an ECE of {{ facts.mean("map", "ece") }}%. Temperature
scaling is fitted to digits alone, so nothing pushes it to lower the confidence on other images.

Grounds:
- the median temperature is within 0.2 of 1:
  `abs(facts.note("temperature", "temperature") - 1) < 0.2`
- MAP's ECE is under 1%: `facts.mean("map", "ece") < 1`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Does temperature scaling improve the calibration on CIFAR-10?

On {{ cifar.label }}, the network is overconfident even on its own test set, so temperature scaling
helps. A temperature of {{ cifar.note("temperature", "temperature") }} lowers the ECE from
{{ cifar.mean("map", "ece") }}% to {{ cifar.mean("temperature", "ece") }}%. However, the OOD
confidence is still {{ cifar.mean("temperature") }}%.

Grounds:
- `cifar.below("temperature", "map", "ece")`
- the temperature is above 1: `cifar.note("temperature", "temperature") > 1`
- OOD confidence stays over 50%: `cifar.mean("temperature") > 50`
"""

# %% tags=["remove-input"]
confident_mistakes().captioned(
    "None of these images is a digit, yet the network is almost certain about each of them."
)

# %% [markdown] tags=["finding"]
"""
Question: Does MAP often give an OOD image a confidence of 95% or more?

Such mistakes are common. On {{ facts.title }}, {{ readings.nearly_certain(facts, "map"):.0f }}% of
the OOD images get a confidence of 95% or more.

Grounds:
- over 15% of OOD images have a confidence of 95% or more:
  `readings.nearly_certain(facts, "map") > 15`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does MAP's confidence separate digits from OOD images, with an AUROC above 90?

The AUROC is nevertheless {{ facts.mean("map", "auroc") }}, because the confidence on digits is
higher still. In other words, the network ranks digits above OOD images well, although its
probabilities are far too high.

Grounds:
- MAP's AUROC is over 90: `facts.mean("map", "auroc") > 90`
"""

# %% tags=["remove-input"]
report.learning_curves(results).captioned(
    "The training loss and the validation accuracy during training. A loss near zero means that "
    "the network fits its training set almost perfectly."
)

# %% [markdown] tags=["finding"]
"""
Question: Does LeNet fit its training set closely?

LeNet fits its training set closely, with a final loss of
{{ readings.final_loss(facts, "map"):.3f }}. The
[Laplace chapter](laplace.ipynb#how-well-the-network-fits) asks how the closeness of the fit affects
the Laplace approximation.

Grounds:
- LeNet's final loss is under 0.1: `readings.final_loss(facts, "map") < 0.1`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Does the CIFAR-10 network fit its training set closely?

On {{ cifar.label }}, training also ends with a close fit, at a loss of {{ readings.final_loss(cifar, "map"):.3f }}.
That loss is measured on randomly cropped images and with dropout switched on, which both raise it.

Grounds:
- the CIFAR-10 network's final loss is under 0.1: `readings.final_loss(cifar, "map") < 0.1`
"""

# %% tags=["remove-input"]
report.Folded(
    "The results on each OOD set",
    report.per_set_tables(results.select("map")).captioned(
        "MAP on each OOD set. The other tables show only the mean over these sets."
    ),
)

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Do the blog's two claims about training on CIFAR-10 hold?

[The blog](blog.ipynb), an earlier reproduction of the paper, makes two claims about WRN-16-4. The
first is that this network needs 150 epochs to converge, rather than 100. We have not tested that claim, which needs
a longer run with the paper's other settings; the page on [the costly runs](evidence.ipynb) gives its command and its time. The second is that its OOD confidence varies more between seeds than LeNet's does, and
that a Laplace approximation reduces the variation. Our {{ cifar.networks("map") }} do vary more than the LeNets, although nearly all of that
variation is on one OOD set, the house numbers of SVHN, which we have in [a different crop](../book/protocol.md#data-sets) from the paper's. Our networks are too few to show whether Laplace changes the variation.

Grounds:
- `cifar.claim("B12", "not tested")`
- `cifar.claim("B13", "inconclusive")`
- the confidence varies five times as much on SVHN as on CIFAR-100:
  `readings.seed_range(cifar, "map", "svhn_test_recrop") > 5 * readings.seed_range(cifar, "map", "cifar100")`
- B13's first check, of the two data sets' variations, passes: `cifar.finding("B13").evidence[0].verdict == "reproduced"`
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
**1. Negative log likelihood.** From `probs` (rows × classes) and `labels`, return the mean of
$-\log p(\text{label})$.
"""


# %% tags=["exercise", "remove-output"]
def nll(probs, labels):
    return None  # your answer


check("nll", nll)


# %% tags=["solution", "hide-cell"]
def nll(probs, labels):
    return -np.log(probs[np.arange(len(labels)), labels]).mean()


check("nll", nll, strict=True)

# %% [markdown]
"""
**2. AUROC without a curve.** Return the probability that a random in-distribution score is higher
than a random OOD score. Count a tie as a half.
"""


# %% tags=["exercise", "remove-output"]
def auroc(inside, outside):
    return None  # your answer


check("auroc", auroc)


# %% tags=["solution", "hide-cell"]
def auroc(inside, outside):
    wins, ties = inside[:, None] > outside, inside[:, None] == outside
    return (wins + ties / 2).mean()


check("auroc", auroc, strict=True)

# %% [markdown]
r"""
## Summary

- Cross-entropy with weight decay $\lambda$ finds the peak of a posterior whose prior has precision
  $N\lambda$.
- A single set of weights cannot express that other weights fit the data equally well.
- Temperature scaling improves calibration on inputs that resemble the held-out data. It does not
  depend on how far an input lies from those data.

### Questions

1. You double the training set and keep the weight decay. What have you done to the prior?
2. A colleague reports an OOD confidence of 15% and nothing else. How could they have obtained that
   number from this network without any more training, and which numbers would you ask for?
3. With two classes, temperature scaling cannot change the AUROC. Why not, and why can it change the
   AUROC with ten classes?
"""

# %% tags=["remove-input"]
report.folded_verdicts(facts, "B12", "B13") if has_cifar else None

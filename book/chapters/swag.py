# %% tags=["header"]
experiments = ["swag_covariance", "swag_batchnorm", "swag_without_batchnorm"]

# %% [markdown]
"""
# SWAG and BatchNorm

*Stochastic weight averaging Gaussian (SWAG) fits a Gaussian to the path of the optimiser. Does that
Gaussian add useful uncertainty? [The blog](blog.ipynb), an earlier reproduction of the paper,
reports that SWAG gets worse when test data leak into batch normalisation (BatchNorm). Is the leak
really the cause? And does a BatchNorm bug in the paper's own code matter?*
"""

# %% tags=["remove-cell"]
from repro.chapters.swag import fit_seconds, one_way_share, swag_beside_the_blog, swag_trajectory

covariances = facts.strongest(study.experiment("swag_covariance"), paired=True)
strategies = facts.strongest(study.experiment("swag_batchnorm"), paired=True)
on_lenet = study.experiment("swag_without_batchnorm")
once, bugged, leaky = "swag/once", "swag/last_sample", "swag/leaky"
cifar, has_cifar = facts.paired("cifar10", "swag", once, bugged, leaky), "cifar10" in study.datasets
near = {"eval_set": "cifar100"}

# %% [markdown] tags=["finding"]
"""
Question: On out-of-distribution (OOD) images, is SWAG about as confident as its averaged weights
alone (SWA), and more confident than the ordinary network that it starts from (MAP)?

**On digits, the Gaussian adds very little uncertainty.** On {{ facts.title }}, SWAG has a confidence of
{{ facts.mean("swag") }}% on out-of-distribution (OOD) images. That is higher, and therefore worse,
than the {{ facts.mean("map") }}% of the ordinary network that SWAG starts from.

Grounds:
- `facts.below("map", "swag")`
- `facts.close("swag", "swa", within=1)`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the blog's script raise SWAG's OOD confidence on LeNet, although the BatchNorm leak
alone changes nothing?

**We reproduce the blog's number, but the leak is not its cause.** The blog's script with the leak
does raise the OOD confidence, to {{ facts.mean("swag/blog_script") }}%. However, the blog's
network, LeNet, has no BatchNorm layers through which data could leak. The rise comes from the
script's other settings.

Grounds:
- `facts.close("swag/leaky", "swag/once", within=0.1)`
- `facts.below("swag/leaky", "swag/blog_script")`
- `facts.claim("B6", "not reproduced")`
- `facts.claim("B6c")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: On CIFAR-10, does the choice of BatchNorm statistics change SWAG's results?

**On a network with BatchNorm, the choice of its statistics matters more than the Gaussian does.** On {{ cifar.label }}, the
leak lowers the AUROC by {{ cifar.gap("swag", leaky, "auroc", **near) }} points, and the paper's bug lowers the OOD confidence by
{{ cifar.gap("swag", bugged, **near) }} points. Both numbers are for the OOD set CIFAR-100.

Grounds:
- `cifar.below(leaky, "swag", "auroc", **near, by=3)`
- `cifar.below(bugged, "swag", **near, by=3)`
- `cifar.close("swag", "swa", **near, within=3)`
"""

# %% [markdown]
r"""
## What you will learn

- How to fit a Gaussian to snapshots of the weights, and draw from it without forming its
  covariance.
- What that Gaussian assumes about the optimiser, and how to check the assumption.
- Why a sampled network needs its own BatchNorm statistics, and why they must not come from the test
  data.

## The idea

Start from the trained weights, keep running stochastic gradient descent (SGD) at a constant
learning rate, and save $K$ snapshots of the weights. *If* SGD has converged, the noise of its
batches keeps it moving around a minimum, and the spread of the snapshots can approximate the spread
of the posterior. Predicting with the snapshots' mean $\bar\theta$ is called *stochastic weight
averaging*, or SWA {cite:p}`izmailov2018`. SWA-Gaussian, or SWAG {cite:p}`maddox2019`, puts a
Gaussian around that mean, with covariance

$$
\Sigma = \frac12 \Big[\operatorname{diag}(s^2) + \frac{D^\top D}{K-1} \Big].
$$

Here $s^2$ is each weight's variance over the snapshots, and the rows of $D$ are the snapshots'
deviations from their running mean. The diagonal term varies each weight independently. The low-rank
term varies the weights together, in the directions in which SGD moved. Each term estimates the
whole covariance, so SWAG takes their average.

## From scratch

**1. Snapshots.** We start from the maximum a posteriori (MAP) network of the
[MAP chapter](map.ipynb), use small batches to make SGD noisy, and keep the weights after each
epoch.
"""

# %% tags=["scratch"]
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim import SGD

from repro.course import toy

x, y = toy.points, toy.labels
epochs, batch_size, lr, decay = 20, 10, 0.05, 3e-4
network = toy.trained().network()

torch.manual_seed(0)
optimiser = SGD(network.parameters(), lr, momentum=0.9, weight_decay=decay)
path = []
for _ in range(epochs):
    for rows in torch.randperm(len(x)).split(batch_size):
        optimiser.zero_grad()
        cross_entropy(network(x[rows]), y[rows]).backward()
        optimiser.step()
    path.append(parameters_to_vector(network.parameters()).detach())
snapshots = torch.stack(path)

# %% [markdown]
r"""
**2. The moments.** With $P$ weights, $\Sigma$ would have $P^2$ entries. We keep only two vectors
and the $K \times P$ matrix $D$.
"""

# %% tags=["scratch"]
K, P = snapshots.shape
mean, std = snapshots.mean(0), snapshots.std(0, correction=0)
running_means = snapshots.cumsum(0) / torch.arange(1, K + 1)[:, None]
deviations = snapshots - running_means

# %% [markdown]
r"""
**3. A draw.** For standard normal $z$, the vector $D^\top z$ has covariance $D^\top D$, and the
covariances of independent terms add. So a draw needs $P + K$ random numbers and no factorisation.
"""


# %% tags=["scratch"]
def draw():
    z = torch.randn(P + K, dtype=torch.float64)
    offset = std * z[:P] + z[P:] @ deviations / (K - 1) ** 0.5
    return mean + offset / 2**0.5


torch.manual_seed(0)
samples = torch.stack([draw() for _ in range(30)])


@torch.no_grad()
def predict(points, samples=samples):
    total = 0
    for theta in samples:
        vector_to_parameters(theta, network.parameters())
        total += network(points).softmax(1)
    return total / len(samples)


# %% [markdown]
"""
**4. The check** compares our result with the code that made this book's records.
"""

# %% tags=["agreement"]
settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
settings["weight_decay"] = decay
averaged = toy.run("swa", toy.trained(), snapshots=epochs, **settings)
packaged = toy.run("swag", averaged, samples=len(samples))
toy.agree("snapshots", snapshots, averaged.state["snapshots"])
toy.agree("probabilities", predict(toy.plane), packaged.probs(toy.plane))

# %% tags=["remove-input"]
predictors = {"SWA": lambda points: predict(points, mean[None]), "SWAG": predict}
toy.show(predictors).captioned(
    "SWAG widens the uncertain regions around the decision boundaries of SWA, both near the "
    "training points and far from them."
)

# %% tags=["remove-cell"]
centre, spread = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
From SWA to SWAG, the confidence falls from {{ centre.edge:.0f }}% to {{ spread.edge:.0f }}% at the
edge of the picture, and from {{ centre.data:.0f }}% to {{ spread.data:.0f }}% on the training
points. All of this added uncertainty comes from the movement of SGD, so its size is set by the
learning rate and the batch size. Nothing in the method ties that size to the width of the
posterior.

Grounds:
- SWAG is less confident than SWA at the toy's edge: `spread.edge < centre.edge - 1`
"""

# %% [markdown]
"""
## The experiment

We take snapshots from each MAP network, following the [protocol](../book/protocol.md). The
[primer](primer.ipynb#how-uncertainty-is-scored) defines the metrics: the area under the ROC curve
(AUROC), the negative log likelihood (NLL) and the expected calibration error (ECE). Our first
question is whether SGD has converged, as SWAG assumes.
"""

# %% tags=["remove-input"]
report.provenance(covariances, strategies, on_lenet)

# %% tags=["remove-input"]
swag_trajectory(covariances.select("swa", dataset="mnist")).captioned(
    "The path of the snapshots, which starts at the black square. If SGD had converged, the path "
    "would cross the ellipses back and forth."
) if on_lenet else None

# %% [markdown] tags=["finding"]
"""
Question: Has SGD converged while SWAG takes its snapshots?

SGD has not converged. Along the first principal direction of the snapshots,
{{ one_way_share(facts):.0f }}% of the moves from one snapshot to the next go the same way. Because
the weights are still drifting, the Gaussian measures how far they have travelled, rather than their
spread around a minimum.

Grounds:
- over 95% of the moves between snapshots go one way: `one_way_share(facts) > 95`
"""

# %% [markdown]
r"""
### Low rank against diagonal

The diagonal variant of SWAG drops the low-rank term of $\Sigma$. We build both variants from the
same snapshots and the same random numbers.
"""

# %% tags=["remove-input"]
report.metrics_table(covariances).captioned(
    "The difference between MAP and SWA is the effect of the extra training. The difference "
    "between SWA and SWAG is the effect of the Gaussian."
)

# %% tags=["remove-cell"]
low_rank, rotated_nll = facts.gap("swag/diag", "swag"), facts.mean("swag", "nll", "rotated_90")

# %% [markdown] tags=["finding"]
"""
Question: Does the extra training of SWA raise the OOD confidence, and do the Gaussian and its
low-rank term each lower it slightly?

On {{ facts.title }}, the extra training *raises* the OOD confidence by
{{ facts.gap("swa", "map") }} points, and the Gaussian then lowers it by only
{{ facts.gap("swa", "swag") }} points. The sampled networks all make nearly the same predictions.
The low-rank term does lower the OOD confidence, as the blog says, but only by {{ low_rank:.2f }}
points.

Grounds:
- `facts.below("map", "swa")`
- `facts.below("swag", ["swa", "swag/diag"])`
- `facts.close("swag", "swa", within=1)`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `rotated_nll > 0`

Question: Is SWAG's NLL on digits rotated by 90° higher than the paper's?

Rotated digits are a harder test of the Gaussian, and on them our SWAG
[has a higher NLL than the paper's](shift.ipynb).

Grounds:
- at 90°, our SWAG's NLL is over 1.25 times the paper's: `facts.mean("swag", "nll", "rotated_90") >
  1.25 * facts.theirs("paper", "swag", "nll", "rotated_90")`
"""

# %% [markdown]
"""
### Whose BatchNorm statistics?

BatchNorm normalises each channel with a mean and a variance that it stored during training. A
sampled network was never trained, so it has no statistics of its own. We compare four strategies
for computing them:

- **For each sample**, from training data. This is the method as published, and our default.
- **Once**, from training data and with the mean weights.
- **For the last sample only**, whose statistics all the samples then use. This is a bug in the
  paper's released code.
- **From the batch that is being predicted**, as in the blog. This is a *leak*, because the
  prediction for one image then depends on the other test or OOD images in its batch.

LeNet has no BatchNorm, so this comparison needs a wide residual network (WideResNet, or WRN).
"""

# %% tags=["remove-input"]
on_each = [(metric, "cifar100") for metric in ("confidence", "auroc")] if has_cifar else []
report.metrics_table(strategies, "confidence", "auroc", *on_each, "accuracy", "nll").captioned(
    "SWAG with different BatchNorm strategies. A low OOD confidence is useful only if the AUROC "
    "and the accuracy stay high."
) if strategies else None

# %% tags=["remove-cell"]
harm, damage = cifar.gap("swag", leaky, "auroc", **near), cifar.gap("swag", bugged, "auroc", **near)

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: On CIFAR-10, do shared BatchNorm statistics lower SWAG's OOD confidence?

**Sharing one set of statistics lowers the OOD confidence, but it does not raise the AUROC.** We ran the strategies on
{{ cifar.networks("swag") }} for {{ cifar.label }}. We quote the results on CIFAR-100, which is the one OOD set that we share with the paper.
With statistics for each sample, the confidence is {{ cifar.mean("swag", **near) }}%. It falls to {{ cifar.mean(once, **near) }}% when they are
computed once, and to {{ cifar.mean(bugged, **near) }}% with the paper's bug. A likely reason is that a sample with the wrong statistics is a
noisier network, so the samples disagree more on every image.

Grounds:
- `cifar.below(once, "swag", **near, by=3)`
- `cifar.below(bugged, "swag", **near, by=3)`
- neither has a higher mean AUROC: `max(cifar.mean(run, "auroc", **near) for run in (once, bugged)) < cifar.mean("swag", "auroc", **near)`
- both have a lower mean test confidence too: `max(cifar.mean(run, eval_set="test") for run in (once, bugged)) < cifar.mean("swag", eval_set="test")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Does the BatchNorm bug of the released code explain the paper's results for SWAG on CIFAR-10?

**The bug may explain the paper's low AUROC for SWAG.** With the bug, our AUROC is {{ cifar.mean(bugged, "auroc", **near) }}, which is close to the paper's
{{ cifar.theirs("paper", "swag", "auroc", **near) }}. Without the bug, our AUROC is {{ cifar.mean("swag", "auroc", **near) }}. However, the fall in AUROC differs widely between our
seeds ({{ damage.interval }}), perhaps because it depends on which sample happens to be drawn last. The paper's confidence of
{{ cifar.theirs("paper", "swag", **near) }}% lies between our values with and without the bug.

Grounds:
- with the bug, our mean AUROC is within 0.5 of the paper's: `abs(cifar.mean(bugged, "auroc", **near) - cifar.theirs("paper", "swag", "auroc", **near)) < 0.5`
- the bug lowers the mean AUROC by over 1 point: `damage > 1`
- the paper's confidence lies between ours: `cifar.mean(bugged, **near) < cifar.theirs("paper", "swag", **near) < cifar.mean("swag", **near)`
"""

# %% tags=["remove-cell"]
slower = "swag/text_rate"
rates = facts.paired("cifar10", "swag", slower)

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar and rates.seeds(slower)`

Question: Does the learning rate in the paper's text bring SWAG closer to the paper's confidence?

The learning rate by itself does not explain why our SWAG is more confident than the paper's. The paper's text gives SWAG a rate of 0.002, whereas its released command uses 0.01. On
{{ rates.networks(slower) }}, the rate of 0.002 *raises* our confidence from {{ rates.mean("swag", **near) }}% to
{{ rates.mean(slower, **near) }}%, which is further from the paper's. We have not run that rate together with the bug.

Grounds:
- `rates.below("swag", slower, **near)`
- our confidence is above the paper's: `rates.mean("swag", **near) > rates.theirs("paper", "swag", **near)`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: Does the BatchNorm leak lower the AUROC and the accuracy on CIFAR-10?

**The leak does the most harm.** It lowers the AUROC by {{ harm }} points ({{ harm.interval }}). It normalises a batch of OOD images until their
statistics match those of the training data, which erases one sign that the images are unfamiliar. The leak also lowers the
accuracy from {{ cifar.mean("swag", "accuracy"):.1f }}% to {{ cifar.mean(leaky, "accuracy"):.1f }}%. A likely reason is that
random cropping gives the training images black borders, which the test images lack. As the blog would expect, the OOD confidence is higher with the
leak than with statistics that are computed once. It is no higher than with statistics for each sample.

Grounds:
- `cifar.below(leaky, ["swag", once], "auroc", **near)`
- `cifar.below(leaky, once, "accuracy")`
- `cifar.below(once, leaky, **near)`
- `cifar.close(leaky, "swag", **near)`
- `cifar.claim("B6b")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: How long does each BatchNorm strategy take to prepare on CIFAR-10?

The correct strategy takes the longest to prepare, because it passes over the training set once for each of the 30 samples. That took
{{ fit_seconds(cifar, "swag"):.0f }} seconds in our runs, against {{ fit_seconds(cifar, bugged):.0f }} for the last sample alone, and
{{ fit_seconds(cifar, once):.0f }} for reusing the statistics of the mean weights. These times are rough, because the runs shared a GPU with other runs.
Every strategy then needs the same 30 forward passes for a prediction.

Grounds:
- preparing each sample takes over five times as long: `fit_seconds(cifar, "swag") > 5 * max(fit_seconds(cifar, run) for run in (once, bugged))`
- the runs have 30 samples, and ran on a GPU: `all((run.spec.settings["samples"], run.record.provenance["device"]) == (30, "cuda") for run in cifar.results.select("swag"))`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.seeds("swag/wrn_leaky")`

Question: What does the BatchNorm leak change on a small WideResNet that is trained on digits?

These runs train a small WideResNet on {{ facts.title }}. Compared with statistics that are computed
once, the leak changes the OOD confidence by {{ facts.gap("swag/wrn_leaky", "swag/wrn_once"):+.1f }}
points, and the AUROC by {{ facts.gap("swag/wrn_leaky", "swag/wrn_once", "auroc"):+.1f }} points
({{ facts.gap("swag/wrn_leaky", "swag/wrn_once", "auroc").interval }}).

Grounds:
- both strategies have runs on this network:
  `facts.seeds("swag/wrn_leaky") and facts.seeds("swag/wrn_once")`
"""

# %% [markdown]
"""
### The blog's leak on LeNet

The blog measured the leak on LeNet, and its Table 7 reports that the OOD confidence rose from 76.0%
to 82.4%. However, the script that has the leak differs from the blog's other SWAG runs in several
more ways. It uses a diagonal covariance at twice the scale, smaller batches and no weight decay,
and it starts from random weights unless it is given a checkpoint. We therefore run the leak by
itself, and we run our own code with all of the script's settings, from both trained and random weights.
"""

# %% tags=["remove-input"]
report.metrics_table(on_lenet, "confidence", "auroc", "accuracy", "nll").captioned(
    "The first three rows differ only in their BatchNorm strategy."
) if on_lenet else None

# %% [markdown] tags=["finding"]
"""
Question: Do the BatchNorm strategies give the same results on LeNet, and what OOD confidence does
the blog's script give?

The first three rows are identical, as they must be for a network without BatchNorm. Started from
the trained weights, the script's settings give an OOD confidence of
{{ facts.mean("swag/blog_script") }}%, which reproduces the blog's number. From random weights they
give {{ facts.mean("swag/blog_script_random") }}%. We did not vary the script's other settings one
at a time. The most likely cause of the rise is the missing weight decay, which leaves the logits
free to grow.

Grounds:
- `facts.close("swag", ["swag/once", "swag/leaky"], within=0.01)`
- `facts.claim("B6c")`
- the start from trained weights is within 1 point of the blog's 82.4:
  `abs(facts.mean("swag/blog_script") - 82.4) < 1`
"""

# %% [markdown]
"""
### Our variants beside the blog's

The blog compares variants of SWAG in its Tables 6 and 7 and its Figures 10 to 12. The figure below
puts the numbers from those two tables beside our runs of the same variants.
"""

# %% tags=["remove-input"]
swag_beside_the_blog((covariances + on_lenet).select(dataset="mnist")).captioned(
    "SWAG's variants on LeNet. The blog has no run of the leak without the script's other settings."
) if on_lenet else None

# %% tags=["remove-input"]
our_costs = report.cost_table("swag", "swag/diag", "swag/once", "swag/leaky").captioned(
    "Our version of the leak normalises each batch during the forward pass that predicts it."
)
report.Folded(
    "What the BatchNorm strategies cost",
    *([our_costs] if has_cifar else []),  # it has rows for CIFAR-10
    report.blog_cost_table("blog/sweep_once", "blog/sweep_each").captioned(
        "The blog's script passes over the whole test set again for each of 30 samples and for "
        "each batch of 128 images."
    ),
)

# %% tags=["remove-cell"]
slowdown = facts.cost("blog/sweep_each", "prediction", over="blog/sweep_once")

# %% [markdown] tags=["finding"]
"""
Question: Does the blog's loop over samples and batches slow the prediction down as much as the blog
reports?

The blog also reports that its script predicts far more slowly, and we reproduce the slowdown. In
our benchmark, prediction with the script's loop takes {{ slowdown:.0f }} times as long as
prediction with a single BatchNorm update. That cost comes from the loop, and SWAG does not need it.
Statistics from the training data have to be computed only once for each sample, before any
prediction.

Grounds:
- `facts.claim("B7")`
"""

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
from repro.exercises import check

# %% [markdown]
r"""
**1. A diagonal sample.** From `snapshots` ($K$ × weights) and standard normal `noise`, return one
draw from $\mathcal N(\bar\theta, \operatorname{diag}(s^2))$. The variance $s^2$ divides by $K$.
There is no low-rank term here, so do not halve it.
"""


# %% tags=["exercise", "remove-output"]
def swag_sample(snapshots, noise):
    return None  # your answer


check("swag_sample", swag_sample)


# %% tags=["solution", "hide-cell"]
def swag_sample(snapshots, noise):
    return snapshots.mean(0) + snapshots.std(0) * noise


check("swag_sample", swag_sample, strict=True)

# %% [markdown]
"""
**2. The leak.** Normalise a `batch` (rows × features) by its own mean and standard deviation, with
the number of rows as the divisor. Then ask yourself what happens to the result if every input is
shifted by 100, as OOD inputs might be.
"""


# %% tags=["exercise", "remove-output"]
def leaky_batchnorm(batch):
    return None  # your answer


check("leaky_batchnorm", leaky_batchnorm)


# %% tags=["solution", "hide-cell"]
def leaky_batchnorm(batch):
    return (batch - batch.mean(0)) / batch.std(0)  # nothing: the shift is erased


check("leaky_batchnorm", leaky_batchnorm, strict=True)

# %% [markdown]
"""
## Summary

- SWAG fits a Gaussian, diagonal plus low rank, to snapshots of SGD at a constant learning rate.
- The width of the Gaussian depends on the optimiser's settings. It can resemble the width of the
  posterior only if SGD has converged.
- Each sample needs its own BatchNorm statistics, and they must come from training data. Other choices can
  change the results more than the Gaussian does.

### Questions

1. You halve the learning rate while taking snapshots. What happens to SWAG's uncertainty, and what
   happens to the true posterior?
2. Why is SWA, and not MAP, the right baseline for judging the Gaussian?
3. Under the leak, OOD and test images are predicted in separate batches. What would you expect if
   they were shuffled together, and if each batch held one image?
"""

# %% tags=["remove-input"]
on_cifar = ("B6b",) if has_cifar else ()
report.folded_verdicts(facts, "B5", "B5b", "B6", "B6c", *on_cifar, "B7")

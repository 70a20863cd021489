# %% tags=["header"]
experiments = ["dropout_rate", "dropout_passes"]

# %% [markdown]
"""
# MC Dropout

*Monte Carlo (MC) Dropout leaves dropout on at prediction time, and averages several passes through
the network. It is the easiest method in this course to add to a network, and it is not in the
paper's Table 1. How does it compare with the other methods, and how many passes does it need?*
"""

# %% tags=["remove-cell"]
from repro.chapters.mc_dropout import (
    TRUE_NOISE,
    monte_carlo_error,
    regression_bands,
    sine_regression,
)

rates = study.experiment("dropout_rate")
passes = facts.strongest(study.experiment("dropout_passes"), paired=True)
for dataset in passes.datasets:  # the plain network, which the findings compare with
    study.run("map", dataset)
wide = facts.paired("cifar10", "map", "mc_dropout")
has_cifar = "cifar10" in study.datasets

# %% [markdown] tags=["finding"]
"""
Question: Does MC Dropout lower the confidence on out-of-distribution (OOD) images, and does it
detect them better than the plain network (MAP)?

**On {{ facts.title }}, MC Dropout improves on the plain network (MAP).** It lowers the mean
confidence on out-of-distribution (OOD) images from {{ facts.mean("map") }}% to
{{ facts.mean("mc_dropout") }}%. It also separates those images from digits better: the area under
the ROC curve (AUROC) rises from {{ facts.mean("map", "auroc") }} to
{{ facts.mean("mc_dropout", "auroc") }}.

Grounds:
- `facts.below("mc_dropout", "map")`
- `facts.below("map", "mc_dropout", "auroc")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.seeds("de")`

Question: Is MC Dropout's OOD confidence close to that of a deep ensemble (DE)?

MC Dropout's OOD confidence is close to a deep ensemble's {{ facts.mean("de") }}%. With only five
passes, it achieves {{ facts.share("mc_dropout/passes_5", "mc_dropout/passes_100") }}% of the
drop in OOD confidence that it achieves with 100.

Grounds:
- `facts.close("mc_dropout", "de", within=3)`
- `facts.below("mc_dropout", "map")`
"""

# %% [markdown]
r"""
## What you will learn

- How dropout, left on, turns one network into many.
- How the error of a Monte Carlo average falls with the number of passes.
- How to switch dropout on without switching on anything else.
- Why a regression also needs a term for the noise in its targets.

## The idea

During training, dropout sets each unit to zero with probability $r$. Usually it is then switched
off. Keep it on, and every pass is a different network, with weights $\theta_t$ from which some
columns are missing. The prediction is the mean of $T$ passes,

$$
p(y \mid x) \approx \frac1T \sum_{t=1}^T p(y \mid x, \theta_t),
$$

and the variance of the passes measures how much they disagree. {cite:t}`gal2016` interpret this as
[variational inference](variational.ipynb), with the masks as the random part of the approximate
posterior. A Gaussian posterior learns its standard deviations, but the dropout rate is not trained,
so more data do not make the masks less random.

## From scratch

**1. Dropout** is a random mask. Dividing by the share that is kept leaves each unit's mean as it
was.
"""

# %% tags=["scratch"]
import torch
from torch.nn.functional import cross_entropy
from torch.optim import Adam
from torch.optim.lr_scheduler import CosineAnnealingLR

from repro.course import toy

x, y = toy.points, toy.labels
epochs, batch_size, lr, decay, rate = 50, 40, 0.03, 1e-3, 0.1
network = toy.network()
first, _, second, _, last = network


def dropout(h, rate):
    return h * torch.empty_like(h).bernoulli_(1 - rate) / (1 - rate)


def forward(points, rate=rate):
    h = dropout(first(points).relu(), rate)
    h = dropout(second(h).relu(), rate)
    return last(h)


# %% [markdown]
"""
**2. Training** works as in the [MAP chapter](map.ipynb), with the masks applied. The network learns
to give the same answer under any mask, but only on the training points.
"""

# %% tags=["scratch"]
torch.manual_seed(0)
optimiser = Adam(network.parameters(), lr, weight_decay=decay)
schedule = CosineAnnealingLR(optimiser, epochs * len(x) // batch_size)
for _ in range(epochs):
    for rows in torch.randperm(len(x)).split(batch_size):
        optimiser.zero_grad()
        cross_entropy(forward(x[rows]), y[rows]).backward()
        optimiser.step()
        schedule.step()

# %% [markdown]
"""
**3. Prediction** keeps the masks, and averages the probabilities.
"""


# %% tags=["scratch"]
@torch.no_grad()
def each_pass(points, count=50):
    torch.manual_seed(0)
    return torch.stack([forward(points).softmax(1) for _ in range(count)])


def predict(points):
    return each_pass(points).mean(0)


# %% [markdown]
"""
**4. The checks.** The first check compares our code with the package that computed this book's
results. The package uses `MCDropoutWrapper`, which works on any `nn.Module`, and the second check
calls that wrapper directly. Do not switch dropout on with `model.train()`, which also makes
BatchNorm [use the test batch's statistics](swag.ipynb#whose-batchnorm-statistics).
"""

# %% tags=["agreement"]
from repro import MCDropoutWrapper

settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
trained = toy.run("map", dropout=rate, weight_decay=decay, **settings)
packaged = toy.run("mc_dropout", trained, dropout=rate, n_mc=50)
toy.agree("probabilities", predict(toy.plane), packaged.probs(toy.plane))

variance = each_pass(x).var(0, correction=0)
wrapper = MCDropoutWrapper(trained.network(), n_mc=50, apply_softmax=True)
torch.manual_seed(0)
toy.agree("variance", variance, wrapper.predict_uq(x).epistemic_var)

# %% tags=["remove-input"]
predictors = {
    "dropout off": lambda points: forward(points, rate=0).softmax(1),
    "dropout on, 50 passes": predict,
}
toy.show(predictors).captioned(
    "The same weights, without and with the masks. The graininess is Monte Carlo error, because "
    "each point has masks of its own."
)

# %% tags=["remove-cell"]
off, on = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
The masks lower the confidence at the edge of the picture from {{ off.edge:.0f }}% to
{{ on.edge:.0f }}%. Dropping a unit removes its whole activation, so the noise grows with the
distance from the data just as the logits do. The uncertain class borders therefore widen into
wedges. Between the wedges every mask gives the same class, and the network stays certain.

Grounds:
- the masks lower the confidence at the toy's edge: `on.edge < off.edge - 1`
"""

# %% [markdown]
r"""
## Regression needs a noise term

In a regression, the variance of the passes measures only the model's uncertainty about the
function, which is called *epistemic* uncertainty. The targets also scatter around that function,
which is *aleatoric* uncertainty. A band that should contain 95% of new targets needs both:

$$
\text{mean} \pm 1.96 \sqrt{v + \sigma^2},
$$

where $v$ is the variance of the passes, and $\sigma$ is the standard deviation of the noise. If you
know $\sigma$, give it to the wrapper as
`noise_std`. Otherwise, `fit_noise` estimates it from validation data:

```python
wrapper = MCDropoutWrapper(network, n_mc=200)
wrapper.fit_noise(x_validation, y_validation)
prediction = wrapper.predict_uq(x)
half_width = 1.96 * prediction.total_var.sqrt()
```
"""

# %% tags=["remove-input"]
sine = sine_regression()
regression_bands(sine).captioned(
    "MC Dropout on a noisy sine. The training inputs lie in the same two ranges as these points."
)

# %% [markdown] tags=["finding"]
"""
**Without the noise term, the 95% band covers only {{ sine.without_noise:.0f }}% of the held-out
targets. With it, the band covers {{ sine.with_noise:.0f }}%.** The fitted noise has a standard
deviation of {{ sine.wrapper.noise_std.item():.2f }}, where the true value is {{ TRUE_NOISE }}. This
coverage holds only for inputs that resemble the validation inputs. In the gap between the two
groups of points, the same band covers {{ sine.in_the_gap:.0f }}% of new targets.

Grounds:
- the band without noise covers under 85%: `sine.without_noise < 85`
- the band with noise covers 92 to 98%: `92 < sine.with_noise < 98`
- it covers fewer targets in the gap: `sine.in_the_gap < sine.with_noise`
"""

# %% [markdown]
"""
This package's Laplace approximation is for classification only. For a Laplace approximation of a
regression network, use [laplace-torch](https://github.com/aleximmer/Laplace).

## The experiment

The paper's LeNet has no dropout, so we add dropout after its two hidden linear layers. We train one
network for each of three rates. For each seed, we then choose the rate with the lowest negative log
likelihood (NLL) on the validation set. The tables also give the expected calibration error (ECE).
"""

# %% tags=["remove-input"]
report.provenance(rates, passes)

# %% [markdown]
"""
### The dropout rate
"""

# %% tags=["remove-input"]
report.metrics_table(rates, settings=["dropout"]).captioned(
    "MC Dropout at three rates. Compare the change in OOD confidence with the change in test NLL."
)

# %% tags=["remove-cell"]
gain = facts.gap("mc_dropout/rate_low", "mc_dropout/rate_high")

# %% [markdown] tags=["finding"]
"""
Question: Does a higher dropout rate lower the OOD confidence, and what does it cost in test NLL and
AUROC?

From the lowest rate to the highest, the OOD confidence falls by only {{ gain }} points
({{ gain.interval }}). The test NLL worsens from {{ facts.mean("mc_dropout/rate_low", "nll") }} to
{{ facts.mean("mc_dropout/rate_high", "nll") }}, and the AUROC falls too. A higher rate adds little
uncertainty, because the network is trained at that rate and learns to withstand it. A low rate
already gives most of the benefit.

Grounds:
- `facts.below("mc_dropout/rate_high", "mc_dropout/rate_low")`
- `facts.below("mc_dropout/rate_low", "mc_dropout/rate_high", "nll")`
- `facts.below("mc_dropout/rate_high", "mc_dropout/rate_low", "auroc")`
- the low rate has over half the high rate's drop from MAP:
  `facts.share("mc_dropout/rate_low", "mc_dropout/rate_high") > 50`
"""

# %% tags=["remove-input"]
report.Folded(
    "The rate that each seed chose",
    report.tuning_table(passes.select("mc_dropout"), "dropout").captioned(
        "A choice at the edge of the range suggests that a wider range might do better."
    ),
)

# %% [markdown]
r"""
### The number of passes

The passes are independent, so the error of their mean should fall as $1/\sqrt T$.
"""

# %% tags=["remove-input"]
monte_carlo_error(passes.select(dataset="mnist")).captioned(
    "Both axes are logarithmic, so an error that falls as 1/√T follows the dotted line."
)

# %% [markdown] tags=["finding"]
"""
Question: Does the Monte Carlo error fall as 1/√T, which is a slope of −0.5 in the figure?

The error follows that law: four times as many passes halve the error. That is slow, so it is more
useful to ask how many passes the metrics need.

Grounds:
- `facts.claim("M1")`
"""

# %% tags=["remove-input"]
report.metrics_table(passes, settings=["n_mc"]).captioned(
    "MC Dropout with more and more passes. Compare the step from one pass to five with the later "
    "steps."
)

# %% [markdown] tags=["finding"]
"""
Question: Do five passes give nearly the same OOD confidence as 100 passes?

On {{ facts.title }}, going from one pass to five lowers the OOD confidence by
{{ facts.gap("mc_dropout/passes_1", "mc_dropout/passes_5") }} points. Going on to 100 passes lowers
it by only {{ facts.gap("mc_dropout/passes_5", "mc_dropout/passes_100") }} more. A metric is an
average over many images, so it settles long before the probabilities of any one image do.

Grounds:
- `facts.below("mc_dropout/passes_5", "mc_dropout/passes_1", by=2)`
- `facts.below("mc_dropout/passes_100", "mc_dropout/passes_5")`
- `facts.close("mc_dropout/passes_100", "mc_dropout/passes_5", within=2)`
"""

# %% [markdown]
"""
### Cost
"""

# %% [markdown] tags=["finding"]
"""
In the book's benchmark, training LeNet at one dropout rate takes
{{ facts.cost("mc_dropout/rate_medium") }} times as long as training MAP, and training a deep
ensemble takes {{ facts.cost("de") }} times as long. Choosing among three rates takes
{{ facts.cost("mc_dropout") }} times as long, which uses up much of MC Dropout's advantage.

Grounds:
- one rate costs less than an ensemble: `facts.cost("mc_dropout/rate_medium", over="de") < 1`
- choosing a rate costs over half as much as an ensemble:
  `facts.cost("mc_dropout", over="de") > 0.5`
"""

# %% tags=["remove-input"]
report.Folded(
    "The timings",
    report.cost_table("map", "mc_dropout/rate_medium", "mc_dropout", "de", "vb").captioned(
        "The plain MC Dropout row includes training a network for every rate that it chooses among."
    ),
)

# %% [markdown]
"""
### On CIFAR-10

Do the results on digits carry over to photographs? This section needs CIFAR-10 among the study's
data sets.
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar`

Question: On CIFAR-10, does MC Dropout lower the OOD confidence, and does it raise the AUROC?

**The gain in AUROC does not carry over to CIFAR-10.** Our wide residual networks (WRN) are already
trained with dropout, so MC Dropout uses MAP's weights. On {{ wide.label }}, with {{ wide.networks("mc_dropout") }}, the masks lower the OOD
confidence from {{ wide.mean("map") }}% to {{ wide.mean("mc_dropout") }}%. But the test confidence
falls too, and the AUROC goes *down*, from {{ wide.mean("map", "auroc") }} to
{{ wide.mean("mc_dropout", "auroc") }}. On MNIST we compared networks that were trained without and
with dropout, so part of the gain there may come from the training.

Grounds:
- `wide.below("mc_dropout", "map")`
- the mean test confidence falls: `wide.gap("map", "mc_dropout", "confidence", "test") > 0`
- `wide.below("mc_dropout", "map", "auroc")`
- `facts.below("map", "mc_dropout", "auroc")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `has_cifar and wide.standing("mc_dropout", of="one network")`

Question: On the paper's CIFAR-10 network, WRN-16-4, how does MC Dropout compare with MAP and with
temperature scaling?

The masks do improve the calibration on that network: they lower the ECE by
{{ wide.gap("map", "mc_dropout", "ece") }} points. Temperature scaling, tuned on validation
images, needs only one pass, and has about the same test confidence and ECE. Its OOD confidence is
{{ wide.gap("mc_dropout", "temperature") }} points lower than MC Dropout's, and its AUROC is
{{ wide.gap("temperature", "mc_dropout", "auroc") }} points higher.

Grounds:
- `wide.below("mc_dropout", "map")`
- `wide.below("mc_dropout", "map", "ece")`
- `wide.below("mc_dropout", ["map", "temperature"], "auroc")`
- `wide.below("temperature", "mc_dropout")`
- `wide.close("mc_dropout", "temperature", "ece", within=1)`
- their test confidences are within 1 point:
  `abs(wide.gap("temperature", "mc_dropout", "confidence", "test")) < 1`
"""

# %% tags=["remove-input"]
on_wide = wide.results.select("map", "temperature", *passes.runs)
details = report.Folded(
    f"Every metric on {wide.label}",
    report.metrics_table(on_wide, settings=["n_mc"] if on_wide.select("mc_dropout") else []),
)
details if has_cifar else None

# %% tags=["remove-input"]
report.folded_verdicts(facts, "M1", "M2", "M3")

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
import numpy as np

from repro.exercises import check

# %% [markdown]
"""
**1. The variance in closed form.** Dropout at `rate` is applied to a vector `x`, and the result is
multiplied by `weights` and summed. Return the variance of that sum.
"""


# %% tags=["exercise", "remove-output"]
def dropout_variance(weights, x, rate):
    return None  # your answer


check("dropout_variance", dropout_variance)


# %% tags=["solution", "hide-cell"]
def dropout_variance(weights, x, rate):
    return rate / (1 - rate) * ((weights * x) ** 2).sum()


check("dropout_variance", dropout_variance, strict=True)

# %% [markdown]
"""
**2. How many passes?** One pass has standard deviation `std`. Return the smallest whole number of
passes whose mean has a standard error of at most `error`.
"""


# %% tags=["exercise", "remove-output"]
def passes_needed(std, error):
    return None  # your answer


check("passes_needed", passes_needed)


# %% tags=["solution", "hide-cell"]
def passes_needed(std, error):
    return np.ceil((std / error) ** 2)


check("passes_needed", passes_needed, strict=True)

# %% [markdown]
r"""
## Summary

- MC Dropout averages the probabilities of passes with random masks, in a network that was trained
  with them.
- The error of that average falls as $1/\sqrt T$.
- The rate sets both the regularisation and the noise, and is not learnt from the data.
- In a regression, add the variance of the targets' noise to the variance of the passes.

### Questions

1. You train on a hundred times as much data at the same rate. What should happen to epistemic
   uncertainty, and what in this method could make it happen?
2. Confidence is the *largest* mean probability. Why does a small $T$ bias it upwards, and not
   merely make it noisy?
3. Design a run that would separate the effect of training with dropout from that of predicting with
   it.
"""

# %% tags=["header"]
experiments = ["vb_sweep"]
shipped = ["vb_grid"]

# %% [markdown]
"""
# Variational Bayes

*Variational Bayes (VB) has a hyperparameter τ, which sets how strongly the weights are pulled
towards the prior. [The blog](blog.ipynb), an earlier reproduction of the paper, tuned τ and the
number of epochs, and reported a better setting than the paper's. Is the blog's setting really
better?*
"""

# %% tags=["remove-cell"]
from repro.chapters.variational import blog_sweep_table, grid_choices, vb_sweep
from repro.course import readings

results = study.experiment("vb_sweep")
cifar, wide = facts.own("cifar10"), facts.on("cifar10", "map", "vb")

# %% [markdown] tags=["finding"]
"""
Question: Does the blog's setting of VB have a lower confidence on out-of-distribution (OOD) images
than longer training with τ = 0.1 under the blog's other settings, and about the same confidence as the paper's
own VB?

**The blog's setting is better only under the blog's definition of τ.** It has a confidence of
{{ facts.mean("vb/blog") }}% on out-of-distribution (OOD) images, where lower is better. The paper's
values of τ and the epochs give {{ facts.mean("vb/blog_long_tau_tenth") }}% with the blog's other settings.
However, the library behind the blog's code changed the definition of τ after the paper appeared. With the
earlier definition, which we infer the paper used, and with the paper's own prior and batch size, the paper's setting gives
{{ facts.mean("vb") }}%. The two settings then perform equally well.

Grounds:
- `facts.below("vb/blog", "vb/blog_long_tau_tenth")`
- `facts.close("vb/blog", "vb", within=2)`
- `facts.claim("B3")`
"""

# %% [markdown]
r"""
## What you will learn

- Where the evidence lower bound comes from, and how to train a network on it.
- How reparameterisation and flipout give usable gradients through random weights.
- Why the same value of τ can mean very different things in two implementations.

## The idea

Variational Bayes (VB) gives every weight its own Gaussian,
$q(\theta) = \prod_i \mathcal N(\mu_i, \sigma_i^2)$, and moves $q$ towards the posterior
{cite:p}`blundell2015`. It measures the distance to the posterior by the Kullback–Leibler divergence
(KL). By Bayes' rule,

$$
\begin{aligned}
&\mathrm{KL}\big(q \,\Vert\, p(\theta \mid \mathcal D)\big) - \log p(\mathcal D) \\
&\quad = \mathbb E_q\big[-\log p(\mathcal D \mid \theta)\big] \\
&\qquad + \mathrm{KL}\big(q \,\Vert\, p(\theta)\big).
\end{aligned}
$$

We cannot compute $\log p(\mathcal D)$, but it does not depend on $q$, so we can minimise the
right-hand side instead. The negative of the right-hand side is the *evidence lower bound* (ELBO).
If we divide by $N$ and multiply the KL term by a factor $\tau$, the loss is

$$
\mathbb E_q[\text{cross-entropy}] + \frac{\tau}{N}\, \mathrm{KL}(q \,\Vert\, p).
$$

The first term shrinks the $\sigma_i$ to fit the data, and the second widens them towards the prior.
The exact ELBO has $\tau = 1$. Networks often underfit at that value, so the paper uses
$\tau = 0.1$.

## From scratch

**1. Each weight has two parameters**, $\mu$ and $\rho$, which we keep in flat vectors. A softplus
turns $\rho$ into a positive $\sigma$.
"""

# %% tags=["scratch"]
import torch
from torch.nn.functional import cross_entropy, linear, softplus
from torch.optim import Adam
from torch.optim.lr_scheduler import CosineAnnealingLR

from repro.course import toy

x, y = toy.points, toy.labels
epochs, batch_size, lr, tau, prior_std = 100, 40, 0.03, 0.1, 1.0

tensors = list(toy.network().parameters())
mu = torch.cat([t.detach().flatten() for t in tensors]).requires_grad_()
rho = torch.full_like(mu, -3.0, requires_grad=True)


def layers(vector):
    """The (weight, bias) of each layer."""
    parts = vector.split([t.numel() for t in tensors])
    return [(parts[i].view_as(tensors[i]), parts[i + 1]) for i in (0, 2, 4)]


# %% [markdown]
r"""
**2. A random forward pass.** If we write a draw as $\theta = \mu + \sigma \varepsilon$ with
standard normal $\varepsilon$, gradients can reach $\mu$ and $\sigma$. This is the
*reparameterisation trick*. But then a whole batch shares one draw, and its noise does not average
out. *Flipout* {cite:p}`wen2018` multiplies the noise by random signs, different for each example. A
Gaussian is symmetric, so each example still sees weights drawn from $q$.
"""


# %% tags=["scratch"]
def signs(like):
    return torch.empty_like(like).uniform_(-1, 1).sign()


def flipout(inputs, mean, noise):
    shift = linear(inputs * signs(inputs), *noise)
    return linear(inputs, *mean) + shift * signs(shift)


def forward(h):
    means = layers(mu)
    noises = layers(softplus(rho) * torch.randn_like(mu))
    for i in range(3):
        h = flipout(h.relu() if i else h, means[i], noises[i])
    return h


# %% [markdown]
r"""
**3. The KL term** has a closed form. For one weight and a prior of standard deviation $s$,

$$
\mathrm{KL}_i = \log\frac{s}{\sigma_i} + \frac{\sigma_i^2 + \mu_i^2}{2 s^2} - \frac12 .
$$
"""


# %% tags=["scratch"]
def kl_of_each_weight():
    ratio = softplus(rho) / prior_std
    return -ratio.log() + (ratio**2 + (mu / prior_std) ** 2 - 1) / 2


# %% [markdown]
"""
**4. Training** takes one draw for each step, and prediction averages over many draws.
"""

# %% tags=["scratch"]
torch.manual_seed(0)
optimiser = Adam([mu, rho], lr)
schedule = CosineAnnealingLR(optimiser, epochs * len(x) // batch_size)
for _ in range(epochs):
    for rows in torch.randperm(len(x)).split(batch_size):
        misfit = cross_entropy(forward(x[rows]), y[rows])
        optimiser.zero_grad()
        (misfit + tau * kl_of_each_weight().sum() / len(x)).backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def predict(points):
    torch.manual_seed(0)
    return sum(forward(points).softmax(1) for _ in range(50)) / 50


# %% [markdown]
"""
**5. The checks.** The first check compares our result with the code that made this book's records,
given the same initial weights and random numbers.
"""

# %% tags=["agreement"]
settings = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
settings |= {"tau": tau, "prior_std": prior_std}
packaged = toy.run("vb", samples=50, **settings)
toy.agree("probabilities", predict(toy.plane), packaged.probs(toy.plane))

# %% [markdown]
"""
The second check copies our first layer into bayesian-torch {cite:p}`bayesiantorch`, the library
that the paper and the blog both use. To match the library's KL, we have to take the *mean* over
each tensor of weights, whereas the ELBO has a sum.
"""

# %% tags=["agreement"]
from bayesian_torch.layers import LinearFlipout

# The library reads its "variance" as a standard deviation.
theirs = LinearFlipout(2, 16, prior_variance=prior_std).double()
theirs.mu_weight.data, theirs.mu_bias.data = layers(mu)[0]
theirs.rho_weight.data, theirs.rho_bias.data = layers(rho)[0]
torch.manual_seed(0)
their_outputs, their_kl = theirs(x)

torch.manual_seed(0)
noise = [std * torch.randn_like(std) for std in layers(softplus(rho))[0]]
toy.agree("flipout", flipout(x, layers(mu)[0], noise), their_outputs)
mean_kl = sum(tensor.mean() for tensor in layers(kl_of_each_weight())[0])
toy.agree("mean KL", mean_kl, their_kl)

# %% tags=["remove-input"]
predictors = {"MAP": toy.trained().probs, "VB": predict}
toy.show(predictors).captioned(
    "VB beside an ordinary maximum a posteriori (MAP) network. VB's decision boundaries are thin "
    "near the training points, and widen further out. The picture is grainy because it averages "
    "only 50 draws."
)

# %% tags=["remove-cell"]
plain, varied = map(toy.confidence, predictors.values())

# %% [markdown] tags=["finding"]
"""
Noise in a weight is multiplied by that weight's input, so the uncertain regions widen with the
distance from the origin. The confidence at the edge of the picture falls from {{ plain.edge:.0f }}%
for MAP to {{ varied.edge:.0f }}% for VB. On the training points it changes only from
{{ plain.data:.0f }}% to {{ varied.data:.0f }}%, because the cross-entropy term keeps the noise
small there. Away from the decision boundaries, VB is as confident as MAP.

Grounds:
- VB is less confident than MAP at the toy's edge: `varied.edge < plain.edge - 2`
- the two are within 2 points on the training points: `abs(varied.data - plain.data) < 2`
"""

# %% [markdown]
r"""
## What τ multiplies

Until July 2021, bayesian-torch summed the KL over all weights. Since then, it has taken the mean
within each tensor of weights. The paper appeared before that change, so we infer that the paper's τ
= 0.1 multiplies the *summed KL* (`kl="sum"`). The blog's τ multiplies the *mean KL* (`kl="mean"`).

For a tensor of $m$ weights, a factor τ on the mean KL has the same effect as a factor $\tau/m$ on
the summed KL. LeNet's largest tensor has 30,720 weights, so in that tensor the blog's τ = 10 is
about 300 times *weaker* than the paper's τ = 0.1. No single factor converts one definition into the
other, because the tensors differ in size.

The priors differ too. In the paper's code, the prior has a standard deviation of 1. The blog passes
1/33 as the variance, but the library uses that argument as the standard deviation. The resulting
prior is narrow, and pulls the means $\mu_i$ towards zero much more strongly.

## The experiment

The run that is labelled simply "VB" has the paper's summed KL, τ and prior. All the other runs have
the blog's mean KL, prior, batch size and number of draws per prediction. We report every setting
that we ran, and we do not choose a setting by its OOD confidence, because that would be tuning on
the test data. The [primer](primer.ipynb#how-uncertainty-is-scored) defines the metrics, including
the area under the ROC curve (AUROC) and the negative log likelihood (NLL).
"""

# %% tags=["remove-input"]
report.provenance(results)

# %% [markdown]
"""
### The blog's two sweeps

The blog varies one hyperparameter at a time: τ in its Table 5, and the number of epochs in its
Table 4.
"""

# %% tags=["remove-input"]
sweep = results.select(*(run for run in results.runs if run != "vb"), dataset="mnist")
vb_sweep(sweep).captioned(
    "OOD confidence against τ in the first panel, and against the number of epochs in the second."
) if sweep else None

# %% tags=["remove-cell"]
by_tau, by_epochs = facts.gap("vb/blog_tau_tenth", "vb/blog"), facts.gap("vb/blog_long", "vb/blog")

# %% [markdown] tags=["finding"]
"""
Question: Do a larger τ and a shorter training each lower VB's OOD confidence, at the same accuracy?

Both of the blog's trends reproduce. Raising τ from 0.1 to 10 lowers the OOD confidence by
{{ by_tau }} points ({{ by_tau.interval }}). Training for 50 epochs instead of 100 lowers it by
{{ by_epochs }} points ({{ by_epochs.interval }}). Neither change affects the accuracy. The two
trends probably have the same cause: the cross-entropy keeps rewarding larger logits, and both a
larger τ and a shorter training limit how far the logits grow.

Grounds:
- `facts.claim("B1")`
- `facts.claim("B2")`
"""

# %% [markdown]
"""
### Choosing a setting without OOD data

The blog's Figure 8 is a heat map over both hyperparameters, and the blog chose its setting by the
confidence on the OOD test images. In practice, the unfamiliar inputs are not known in advance, so a
setting has to be chosen on held-out digits. We therefore also ask which setting has the lowest
validation NLL.
"""

# %% tags=["remove-cell"]
grid, choices = facts.experiment("vb_grid"), grid_choices(facts)
if choices:
    cells, chosen, blogs = choices.facts, choices.by_validation, choices.by_the_blog
    price = cells.gap(chosen, blogs)
    has_seeds = min(cells.seeds(chosen), cells.seeds(blogs)) > 1
    gain = cells.gap(blogs, chosen, "nll", "validation") if has_seeds else None

# %% tags=["remove-input"]
report.Blocks(
    report.heatmap(grid, "tau", "epochs", metric).captioned(
        f"{name} for each τ and number of epochs, with the blog's mean KL. Of the grid's "
        f"{choices.planned} settings, {len(choices.settings)} have been run. {choices.the_rest}"
    )
    for name, metric in (
        ("OOD confidence", "confidence"),
        ("Validation NLL", ("nll", "validation")),
    )
) if choices else None

# %% [markdown] tags=["finding"]
"""
Shown if: `choices and chosen != blogs`

Question: Which setting has the lowest validation NLL, and how does its OOD confidence compare with
that of the blog's setting?

Among these {{ len(choices.settings) }} settings, the validation NLL is lowest at
**{{ choices.settings[chosen] }}**. That setting has an OOD confidence of {{ cells.mean(chosen) }}%.
The blog's setting, which we run as {{ choices.settings[blogs] }}, has {{ cells.mean(blogs) }}%.
Choosing by validation NLL therefore changes the OOD confidence by {{ price:+.1f }} points
({{ price.interval }}).

Grounds:
- both settings have an OOD confidence on record: `abs(price) >= 0`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `choices and chosen != blogs and has_seeds and gain.bounds.low < 0`

Question: Can the validation NLL distinguish its best setting from the blog's setting?

However, the validation NLL barely distinguishes the two settings. The NLL of the blog's setting is
higher by only {{ gain }} nats ({{ gain.interval }}), so other seeds could reverse the choice.

Grounds:
- the interval of the difference in validation NLL includes zero:
  `gain.bounds.low < 0 < gain.bounds.high`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `choices and chosen == blogs`

Question: Does the validation NLL choose the same setting as the blog?

Among these {{ len(choices.settings) }} settings, the validation NLL is lowest at
**{{ choices.settings[chosen] }}**, which is the blog's setting. Its OOD confidence is
{{ cells.mean(chosen) }}%. The blog could therefore have made the same choice without looking at OOD
images.

Grounds:
- the blog's setting has the lowest validation NLL: `chosen == blogs`
"""

# %% [markdown]
"""
### The blog's setting against the paper's
"""

# %% tags=["remove-input"]
columns, shown = ("confidence", "auroc", "accuracy"), ["epochs", "tau", "kl"]
rivals = results.select("vb", "vb/blog", "vb/blog_long_tau_tenth")
report.metrics_table(rivals, *columns, settings=shown).captioned(
    "The paper's setting (VB) beside the blog's. The third MNIST row has the paper's τ and the "
    "longest training, but the blog's mean KL, prior and batch size."
)

# %% tags=["remove-cell"]
lead = facts.gap("vb", "vb/blog")

# %% [markdown] tags=["finding"]
"""
Question: Is the OOD confidence of the blog's setting close to that of the paper's setting?

On {{ facts.title }}, the OOD confidence of the blog's setting is only {{ lead }} points below that
of the paper's setting ({{ lead.interval }}). Together, the blog's mean KL, prior and batch size
raise the OOD confidence, and the blog's tuning merely undoes that rise.

Grounds:
- `facts.close("vb/blog", "vb", within=2)`
- the blog's setting has the lower mean: `lead > 0`
- `facts.below("vb", "vb/blog_long_tau_tenth")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `facts.seeds("map")`

Question: Is VB's OOD confidence close to that of an ordinary network (MAP)?

Neither setting is far from MAP, whose OOD confidence is {{ facts.mean("map") }}%. With so many
training digits and such a small factor on the KL term, VB predicts almost as MAP does.

Grounds:
- `facts.close("map", ["vb", "vb/blog"], within=3)`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `cifar.seeds("vb/blog")`

Question: Does the blog's τ for CIFAR-10 make the network underfit?

For CIFAR-10, the blog chose a far larger τ of {{ readings.setting(cifar, "vb/blog", "tau"):.0f }}.
On {{ cifar.label }}, that τ gives an OOD confidence of {{ cifar.mean("vb/blog") }}%, but only
because the network underfits: its accuracy is {{ cifar.mean("vb/blog", "accuracy") }}%. A value of
τ for the mean KL does not transfer between networks. Most tensors of our small WideResNet,
WRN-16-1, have a sixteenth as many weights as those of the blog's WRN-16-4, so the same τ acts
sixteen times as strongly. We also train for fewer epochs. These runs therefore say nothing about
the blog's network. We have not run the blog's settings on WRN-16-4; the page on [the costly runs](evidence.ipynb) has the commands.

Grounds:
- `cifar.below("vb/blog", "vb", "accuracy", by=10)`
- the network is WRN-16-1: `readings.setting(cifar, "vb/blog", "model") == "wrn-16-1"`
- it trains for under 100 epochs: `readings.setting(cifar, "vb/blog", "epochs") < 100`
"""

# %% tags=["remove-input"]
on_wide = wide.results.select("map", "vb")
report.provenance(on_wide) if cifar.results and wide.label != cifar.label else None

# %% [markdown] tags=["finding"]
"""
Shown if: `cifar.results and wide.seeds("vb") and wide.label != cifar.label`

Question: On the paper's CIFAR-10 network, does VB match the paper, and does it have a lower AUROC than MAP?

**On CIFAR-10, VB has a low OOD confidence, but it detects OOD images badly.** We ran the paper's setting on
{{ wide.label }}, with {{ wide.networks("vb") }}. On the OOD set CIFAR-100, VB has a confidence of
{{ wide.mean("vb", eval_set="cifar100") }}% and an AUROC of {{ wide.mean("vb", "auroc", "cifar100") }}, close to the paper's
{{ wide.theirs("paper", "vb", eval_set="cifar100") }}% and {{ wide.theirs("paper", "vb", "auroc", "cifar100") }}. MAP has
{{ wide.mean("map", eval_set="cifar100") }}% and {{ wide.mean("map", "auroc", "cifar100") }}. VB is also the less accurate, with
{{ wide.mean("vb", "accuracy"):.1f }}% against {{ wide.mean("map", "accuracy"):.1f }}%. The
[chapter on Table 1](table1.ipynb#cifar-10) shows the other methods.

Grounds:
- both of VB's numbers are within 1 point of the paper's, and over 3 points below MAP's:
  `all(abs(wide.mean("vb", m, "cifar100") - wide.theirs("paper", "vb", m, "cifar100")) < 1 and
  wide.mean("vb", m, "cifar100") < wide.mean("map", m, "cifar100") - 3 for m in ("confidence", "auroc"))`
- VB's accuracy is over 2 points below MAP's: `wide.mean("vb", "accuracy") < wide.mean("map", "accuracy") - 2`
"""

# %% tags=["remove-input"]
report.metrics_table(
    on_wide, ("confidence", "cifar100"), ("auroc", "cifar100"), "accuracy", "nll"
).captioned(
    "VB with the paper's setting beside MAP, on the paper's CIFAR-10 network."
) if cifar.results and wide.label != cifar.label else None

# %% tags=["remove-input"]
report.Folded(
    "The tables behind the sweeps, with the blog's own numbers",
    report.metrics_table(results, *columns, settings=shown).captioned(
        "Every run of the two sweeps."
    ),
    blog_sweep_table(results).captioned(
        "Our run of each of the blog's settings, beside the blog's result. A run that is not at "
        "the paper's settings may have a smaller network and fewer epochs than its row names."
    ),
)

# %% [markdown]
"""
## Exercises
"""

# %% tags=["hide-cell"]
import numpy as np

from repro.exercises import check

# %% [markdown]
"""
**1. The KL term.** Return the summed divergence of independent Gaussians, with the given means and
standard deviations, from a zero-mean prior.
"""


# %% tags=["exercise", "remove-output"]
def kl(means, stds, prior_std):
    return None  # your answer


check("kl", kl)


# %% tags=["solution", "hide-cell"]
def kl(means, stds, prior_std):
    return (np.log(prior_std / stds) + (stds**2 + means**2) / (2 * prior_std**2) - 0.5).sum()


check("kl", kl, strict=True)

# %% [markdown]
"""
**2. Two definitions of τ.** A tensor of `size` weights is trained with `kl="mean"` and the given τ.
Return the τ that has the same effect on that tensor under `kl="sum"`.
"""


# %% tags=["exercise", "remove-output"]
def equivalent_tau(tau, size):
    return None  # your answer


check("equivalent_tau", equivalent_tau)


# %% tags=["solution", "hide-cell"]
def equivalent_tau(tau, size):
    return tau / size


check("equivalent_tau", equivalent_tau, strict=True)

# %% [markdown]
"""
## Summary

- VB turns Bayesian inference into optimisation. Its loss is the expected cross-entropy plus the KL
  divergence from the prior.
- Reparameterisation carries gradients through the noise, and flipout gives each example noise of
  its own.
- Any τ other than 1 departs from Bayes' rule, and the meaning of τ depends on whether the KL is
  summed or averaged.

### Questions

1. What does $q$ become as τ goes to 0, and as it grows without limit? What OOD confidence and
   accuracy do you expect at each end?
2. Under the mean KL, which are held closer to the prior: the weights of a layer, or its biases?
3. The blog chose its τ and epochs by OOD confidence. What would you need before you believed that
   this choice helps on a new kind of OOD image?
"""

# %% tags=["remove-input"]
on_cifar = ("B4", "P5") if cifar.results else ()
report.folded_verdicts(facts, "B1", "B2", "B3", *on_cifar)

# %% tags=["header"]
experiments = ["frontier", "frontier_shift", "far"]
shipped = ["resnets"]

# %% [markdown]
"""
# Is Laplace more than a temperature?
"""

# %% tags=["remove-cell"]
from repro.chapters.controls import control_table, far_from_data

frontier = study.experiment("frontier")
turned = study.experiment("frontier_shift")
far = study.experiment("far")
resnets = facts.experiment("resnets")
to_la, to_star, two = "temperature/matched_la", "temperature/matched", "temperature/fixed-2"

# %% [markdown] tags=["finding"]
"""
Question: On the paper's OOD images, do LA and LA* beat a constant temperature?

**On the paper's task of doubting out-of-distribution (OOD) images, a constant temperature beats both LA and LA*.**
Of the methods in the paper's table, only the deep ensemble beats such a constant. Laplace does beat the constant
on upside-down digits, and on extreme inputs such as amplified noise.

Grounds:
- `facts.below(to_la, "la")`
- `facts.below(to_star, "la_star")`
- `facts.below("de", "temperature/matched_de")`
- `facts.standing("map", "de", "la", "la_star")`
- VB, CSGHMC and SWAG are no less confident than their temperatures:
  `all(facts.gap(m, f"temperature/matched_{m}") > 0 for m in ("vb", "csghmc", "swag"))`
- `facts.below("la_star", to_star, "confidence", "uniform_1000", by=20)`
- `facts.below("la_star", to_star, "nll", "rotated_180")`
"""

# %% [markdown]
r"""
Any method can lower its confidence on OOD images by being less confident on every image. The
simplest way is *temperature scaling* {cite:p}`guo2017`, which divides the network's logits $z$ by a
constant $T$:

$$
p = \operatorname{softmax}(z / T).
$$

A temperature above 1 lowers the confidence, and it involves no Bayesian reasoning. The paper does
not compare with it in Table 1. We give each method its own *matched temperature* as a control. That
is the value of $T$ at which MAP is exactly as confident on validation digits as the method is. A
method adds something only if it beats this control.

## On unfamiliar images
"""

# %% tags=["remove-input"]
report.provenance(frontier)

# %% [markdown] tags=["finding"]
"""
Question: Does a temperature of 2 do as well as LA* on Table 1's measures?

**A temperature of 2 already does as well as LA*.** At $T = 2$, the confidence on OOD images is
{{ facts.mean(two) }}%, against {{ facts.mean("la_star") }}% for LA*. The AUROC is
{{ facts.mean(two, "auroc") }} against {{ facts.mean("la_star", "auroc") }}, and the NLL on digits
is {{ facts.mean(two, "nll") }} against {{ facts.mean("la_star", "nll") }}. To make MAP as confident on digits
as LA* is, we need $T$ = {{ facts.note(to_star, "temperature"):.1f }}. MAP's confidence on OOD images is then
only {{ facts.mean(to_star) }}%.

Grounds:
- `facts.close(two, "la_star")`
- `facts.below("la_star", two, "auroc")`
- `facts.below(two, "la_star", "nll")`
- `facts.below(to_star, "la_star")`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the usual temperature, tuned on validation NLL, lower the OOD confidence as much?

In practice, a temperature is usually chosen in another way, by minimising the NLL on validation
digits. That method gives a $T$ of only {{ facts.note("temperature", "temperature"):.1f }}, which leaves
the OOD confidence at {{ facts.mean("temperature") }}%. So on MNIST, Laplace does add more doubt than the usual
temperature scaling. However, Laplace doubts some images more than others, and it chooses those
images badly. The matched temperature doubts every image equally, and does better.

Grounds:
- `facts.below("la", "temperature")`
"""

# %% tags=["remove-input"]
angles = [("nll", name) for name in ("rotated_90", "rotated_180")]
control_table(turned, "confidence", "auroc", *angles).captioned(
    "Each entry is the method's result minus the result of MAP at the matched temperature. A "
    "negative difference favours the method, except in the AUROC column."
)

# %% [markdown] tags=["finding"]
"""
Question: Do the deep ensemble and MC Dropout beat their matched temperatures?

The deep ensemble is {{ -facts.gap("de", "temperature/matched_de"):.1f }} points less confident on
OOD images than its control. Monte Carlo (MC) Dropout, which we add to the paper's methods, is
{{ -facts.gap("mc_dropout", "temperature/matched_mc_dropout"):.1f }} points less confident than its
control. VB and SWAG also average the predictions of several networks, but their OOD confidence is level with
that of their controls. So averaging alone does not guarantee a gain.

Grounds:
- `facts.below("de", "temperature/matched_de")`
- `facts.below("mc_dropout", "temperature/matched_mc_dropout")`
- `facts.close("vb", "temperature/matched_vb")`
- `facts.close("swag", "temperature/matched_swag")`
"""

# %% [markdown]
"""
## Under rotation
"""

# %% [markdown] tags=["finding"]
"""
Question: How much of the gain of LA* under rotation does a temperature recover?

Temperature scaling recovers nearly all of the gain that LA* shows [under rotation](shift.ipynb). At
90°, the NLL of LA* is {{ facts.gap("map", "la_star", "nll", "rotated_90"):.2f }} below MAP's NLL,
but only {{ facts.gap(to_star, "la_star", "nll", "rotated_90"):.2f }} below the control's NLL. LA*
has a clearer lead on upside-down digits, where the gap is
{{ facts.gap(to_star, "la_star", "nll", "rotated_180"):.2f }}.

Grounds:
- `facts.below("la_star", to_star, "nll", "rotated_180", by=0.2)`
- `facts.below("la_star", "map", "nll", "rotated_90", by=2)`
- `facts.close("la_star", to_star, "nll", "rotated_90", within=0.2)`
- `facts.below("la_star", to_star, "nll", "rotated_90")`
"""

# %% [markdown]
"""
## Far from the data

If we multiply the input of a ReLU network by a large factor, the logits grow in proportion and the
confidence approaches 100%. No constant temperature can prevent that. Under Laplace, however, the
weights are uncertain, so each logit has a standard deviation. Laplace divides the logit by roughly
that amount. The logit and its standard deviation grow at the same rate, so the confidence should level off
{cite:p}`kristiadi2020`.
"""

# %% tags=["remove-input"]
far_from_data(far.select("map", to_star, "la", "la_star")).captioned(
    "Confidence on amplified inputs. The two Laplace curves level off below 100%."
)


# %% tags=["remove-cell"]
def on(eval_set, run):
    return facts.mean(run, "confidence", eval_set)


laplace = "la", "la/mc", "la_star", "la_star/mc"

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace stay less confident than a temperature on amplified noise?

**Laplace beats temperature scaling on amplified noise.** When noise is multiplied by 1,000, the
matched temperature has a confidence of {{ on("uniform_1000", to_star):.0f }}%, while LA* levels off
at {{ on("uniform_1000", "la_star"):.0f }}%. However, LA* can also level off at a high
confidence. On digits that are
multiplied by 1,000, LA* stays at {{ on("scaled_1000", "la_star"):.0f }}%. Our one deep ensemble that was scored on
the noise does better than LA*, with {{ on("uniform_1000", "de/pooled"):.0f }}%.

Grounds:
- the ensemble has the lower mean on noise: `on("uniform_1000", "de/pooled") < on("uniform_1000", "la_star")`
- `facts.below("la_star", to_star, "confidence", "uniform_1000", by=20)`
- from a factor of 100 to 1,000, Laplace's confidence moves by under 0.5 points, below 95%:
  `all(abs(on("uniform_1000", run) - on("uniform_100", run)) < 0.5 and on("uniform_1000", run) < 95
  for run in laplace)`
- LA* is above 90% on scaled digits: `on("scaled_1000", "la_star") > 90`
"""

# %% [markdown]
"""
## On other networks

We repeat the comparison on OOD images with three architectures for CIFAR-10. One is the paper's WRN-16-4.
The other two are [publicly available ResNets](../book/protocol.md#sources), which Yerlan Idelbayev
trained. There are two OOD sets, CIFAR-100 and SVHN.
"""

# %% tags=["remove-cell"]
wide, pretrained = facts.on("cifar10"), facts.on("cifar10", "map/resnet20")
unfamiliar = cifar100, svhn = "cifar100_trainnorm", "svhn_test_recrop_trainnorm"
depths = "resnet20", "resnet56"


def gaps(a, b, metric="confidence"):
    """The least and the greatest of a − b, over both networks and both sets."""
    pairs = [(a.format(depth), b.format(depth)) for depth in depths]
    found = [pretrained.gap(*pair, metric, name) for pair in pairs for name in unfamiliar]
    return f"{min(found)} to {max(found)}"


# %% [markdown] tags=["finding"]
"""
Question: Does the matched temperature also beat LA* on CIFAR-10?

**The matched temperature also wins on CIFAR-10.** On {{ wide.networks(to_star) }} of the type WRN-16-4, its mean confidence over both sets is
{{ wide.mean(to_star) }}%, against {{ wide.mean("la_star") }}% for LA*. Its AUROC is
{{ wide.mean(to_star, "auroc") }} against {{ wide.mean("la_star", "auroc") }}. Unlike on MNIST, even the usual
temperature, which is tuned for the validation NLL, beats LA. It has an OOD confidence of {{ wide.mean("temperature") }}%, against {{ wide.mean("la") }}%.

Grounds:
- `wide.below("temperature", "la")`
- `wide.below(to_star, "la_star")`
- `wide.below("la_star", to_star, "auroc")`
- `wide.standing("la_star", to_star)`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds("temperature/matched_de")`

Question: Does the deep ensemble beat its matched temperature on CIFAR-10, and do the other methods?

As on MNIST, the deep ensemble beats its matched temperature, by {{ wide.gap("temperature/matched_de", "de") }} points
of OOD confidence. LA, VB, CSGHMC and MC Dropout are all more confident on OOD images than their matched
temperatures, although each of the last three has only one seed. Our two seeds of SWAG show no clear difference.

Grounds:
- `wide.claim("O5")`
- `wide.below("temperature/matched_" + run, run) for run in ("la", "vb", "csghmc", "mc_dropout")`
- SWAG's interval includes zero: `not wide.below("swag", "temperature/matched_swag") and not wide.below("temperature/matched_swag", "swag")`
- those three methods have one seed, and SWAG two: `[wide.seeds(run) for run in ("vb", "csghmc", "mc_dropout", "swag")] == [1, 1, 1, 2]`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the matched temperature also beat LA* on the two ResNets?

On the two ResNets, LA* lowers the OOD confidence by {{ gaps("map/{}", "la_star/{}-probit") }}
points, depending on the network and the OOD set. The matched temperature lowers it by a further
{{ gaps("la_star/{}-probit", "temperature/{}-la_star") }} points.

Grounds:
- `pretrained.below(f"temperature/{depth}-la_star", f"la_star/{depth}-probit", eval_set=name) for
  depth in depths for name in unfamiliar`
- `pretrained.claim("O8")`
"""

# %% tags=["remove-input"]
columns = ("confidence", "test"), ("confidence", cifar100), ("confidence", svhn), ("auroc", svhn)
report.Folded(
    "Every method on amplified inputs, and every link and prior on the ResNets",
    report.metrics_table(far, *(("confidence", f"{kind}_1000") for kind in ("scaled", "uniform"))),
    report.provenance(resnets),
    report.metrics_table(resnets, "nll", *columns).captioned(
        "All images are normalised like these networks' own training images."
    ),
)

# %% tags=["remove-input"]
report.folded_verdicts(facts, "O5", "O6", "O6b", "O7", "O7b", "O8", "O8b", "O8c", "O8d")

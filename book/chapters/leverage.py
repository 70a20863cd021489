# %% tags=["header"]
experiments = ["leverage", "scores", "leverage_costs"]

# %% [markdown]
"""
# Why a constant wins, and how to beat it
"""

# %% tags=["remove-cell"]
from repro.chapters.leverage import (
    CONTROL,
    COOLED,
    against_a_temperature,
    best_score,
    frontier_gaps,
    laplace_frontier,
    mechanism_picture,
    mechanism_table,
    rivals_table,
    span,
    variance_table,
)
from repro.chapters.networks import networks_of

costs = study.experiment("leverage_costs")
named = networks_of(facts)
networks = list(named.values())
unseen = [each for each in networks if not each.was_explored]
shorter = [each for name, each in named.items() if name != "fashion"]
fashion, wide = facts.on("fmnist"), facts.on("cifar10", COOLED)
matched, length, every = "temperature/matched", "leverage/length_matched", "la/all-kron-ggn-probit"

# %% [markdown] tags=["finding"]
"""
Question: Does a temperature that depends on the direction of the features beat a constant one?

**On the unfamiliar images of the paper's Table 1, LA and LA* lose to a constant because they respond to the length of the network's feature vector,
and unfamiliar images usually have shorter feature vectors.** A temperature that responds only to
the direction of the features beats the constant on every network in this chapter.

Grounds:
- `facts.below(COOLED, CONTROL)`
- `facts.below(CONTROL, COOLED, "auroc")`
- `facts.claim(claim) for claim in ("O13", "O14")`
- it has the higher AUROC and the lower OOD confidence on every network:
  `bool(unseen) and all(n.gap(COOLED, CONTROL) > 0 > n.gap(COOLED, CONTROL, "confidence") for n in
  networks)`
"""

# %% [markdown]
r"""
## The reason

The last layer of a network turns a *feature vector* $\phi$ into one logit $z_k$ for each class $k$.
Laplace gives a variance $V_k$ to each logit. The probit link then divides the logit by a number that
grows with that variance:

$$
\begin{gathered}
p_k \propto \exp\frac{z_k}{\sqrt{1 + \pi V_k / 8}}, \\
V_k = \phi^\top \Sigma_k \phi .
\end{gathered}
$$

Here $\Sigma_k$ is the covariance of the weights of class $k$. The divisor acts as a temperature for
each image. It can beat a constant temperature only if it is larger for out-of-distribution (OOD) images than for familiar
images. However, the divisor is usually larger for familiar images. They have the longer feature
vectors, and doubling the length of $\phi$ makes the variance four times as large. The first panel of the figure shows this.
"""

# %% tags=["remove-input"]
mechanism_picture().captioned(
    "LA* divides the logits of familiar images by the larger number, which is the wrong way round. "
    "The second panel shows our own method, which is described below."
)

# %% [markdown] tags=["finding"]
"""
Question: Does LA* give familiar images a larger variance than OOD images?

On MNIST, the median length of the features is
{{ facts.mean("distances", "median_feature_length", "test"):.1f }} for digits and
{{ facts.mean("distances", "median_feature_length", "ood_mean"):.1f }} for OOD images. If we flag
the images with the highest variance under LA* as OOD, the AUROC is only
{{ facts.mean("la_star", "auroc_laplace_variance"):.1f }}. Guessing would give 50, so the ranking is
almost exactly backwards. To check
that the length is the cause, we replaced the variance with a multiple of the squared length, which
uses no curvature at all. This *length-only control* has an OOD confidence of {{ facts.mean(length) }}%, close to
the {{ facts.mean("la_star") }}% of LA*.

Grounds:
- `facts.close(length, "la_star")`
- `facts.below(matched, length)`
- `facts.claim("O13")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `"fashion" in named`

Question: Does LA* beat its matched temperature where OOD images have the longer features?

**On Fashion-MNIST the lengths are reversed, and LA* wins.** These LeNets are trained on clothes, and
their OOD images are handwritten characters. We had predicted shorter OOD features here too, but they
are longer. LA* then has an OOD confidence of {{ fashion.mean("la_star") }}%, against
{{ fashion.mean(matched) }}% for the matched temperature. The length-only control again behaves like
LA*, at {{ fashion.mean(length) }}%. So the length explains both where LA* wins and where it loses.

Grounds:
- `fashion.below("la_star", matched)`
- `fashion.claim("O13", "no")`
- `fashion.claim("O14")`
- OOD features are the longer ones: `fashion.mean("distances", "auroc_feature_length") < 50`
"""

# %% tags=["remove-input"]
mechanism_table(networks).captioned(
    "The length of the features, and the OOD confidence (%) of LA* beside two controls. Both "
    "controls are as confident as LA* on validation images. The frozen ResNet-18 was pretrained on "
    "ImageNet, and we train only its last layer. "
    "On that network the lengths differ little, and LA* ties with the temperature. We designed our "
    "own method on the first WRN-16-4, so the other WRN-16-4s are listed apart."
)

# %% [markdown]
"""
## Other variants of Laplace
"""

# %% tags=["remove-cell"]
swept = [each for each in networks if frontier_gaps(each)]
gains = [max(auroc for _, auroc in frontier_gaps(each).values()) for each in swept]
drops = [-confidence for each in swept for confidence, _ in frontier_gaps(each).values()]
all_layers, variance = facts.on("mnist", every), "median_laplace_variance"  # which is negated

# %% [markdown] tags=["finding"]
"""
Shown if: `swept`

Question: Does any other last-layer Laplace detect OOD images much better than a temperature?

On MNIST and CIFAR-10, we tried {{ len(frontier_gaps(swept[0])) }} variants of last-layer Laplace, which differ in the
curvature, its structure, the prior and the link. We compared each variant with its own matched
temperature. **With the probit link, no variant detects OOD images clearly better than its
temperature.** With Monte Carlo sampling or the Laplace bridge, some variants do beat their matched
temperature, and on MNIST every variant with the bridge has the lower OOD confidence. Such variants lower the
OOD confidence by up to {{ max(drops):.0f }} points, and raise the AUROC by up to
{{ max(gains):.1f }} points. Our own method gains more AUROC than all of them, on every network in
the figure.

Grounds:
- on each network, no combination gains as much AUROC as the leverage temperature:
  `all(gain < each.gap(COOLED, CONTROL) for gain, each in zip(gains, swept))`
- on MNIST, every variant with the bridge has a lower mean OOD confidence than its temperature:
  `all(gap < 0 for run, (gap, _) in frontier_gaps(swept[0]).items() if "-bridge-" in run)`
- with the probit link, no combination gains 0.2 points of AUROC:
  `all(auroc < 0.2 for each in swept for run, (_, auroc) in frontier_gaps(each).items() if
  "-probit-" in run)`
"""

# %% tags=["remove-input"]
frontier = laplace_frontier(networks)
frontier and frontier.captioned("Each small marker is one variant. The top left is best.")

# %% [markdown] tags=["finding"]
"""
Shown if: `all_layers.seeds(every)`

Question: Does Laplace over all layers give OOD images the larger variance?

All those variants treat only the last layer as uncertain.
[Laplace over all layers](which_laplace.ipynb#against-a-temperature) behaves better, because it gives
OOD images the larger variance. On MNIST, its median variance is {{ -all_layers.mean(every, variance, "test"):.1f }} for digits
and {{ -all_layers.mean(every, variance, "ood_mean"):.1f }} for OOD images. The likely reason is that
Laplace over all layers also treats the features as uncertain. Last-layer Laplace treats them as exact.

Grounds:
- its variance ranks OOD images above digits: `all_layers.mean(every, "auroc_laplace_variance") > 50`
- `all_layers.claim("O12")`
"""

# %% [markdown]
r"""
## The repair

If the length misleads, we can remove it. Let $u = \phi / \lVert\phi\rVert$ be the direction of the
features, and let $S$ be the mean of $u u^\top$ over the training images. The *leverage temperature*
predicts

$$
\begin{gathered}
p = \operatorname{softmax}\frac{z}{\sqrt{1 + c\,h}}, \\
h = u^\top (S + \lambda I)^{-1} u .
\end{gathered}
$$

The *leverage* $h$ is large when $u$ points in a direction that is rare among the training images.
The small constant $\lambda$ is 0.01 times the mean eigenvalue of $S$. The single number $c$ is
tuned on validation images, just as a temperature is. All logits of an image share one divisor, so
the predicted class never changes. [The book's course](beyond_laplace.ipynb) has the code.

## The test

We chose this formula while looking at OOD results on MNIST and on one WRN-16-4, so those results
may flatter the method. The table below labels them *exploration*. (We also tried the formula once on a
ResNet-32, which is not in this book.) We then wrote down the formula and the criteria for
success, and ran the method on networks that it had never met. The table labels those results *confirmation*.
In each comparison, the constant temperature is 2, and $c$ is set so that both methods are equally
confident on validation images.
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `unseen`

Question: Does the leverage temperature beat a constant on networks that it had never met?

**The leverage temperature beats the constant on every new network.** It raises the AUROC by
{{ span(n.gap(COOLED, CONTROL) for n in unseen) }} points, and it lowers the OOD confidence by
{{ span(n.gap(CONTROL, COOLED, "confidence") for n in unseen) }} points. The NLL on familiar test
images changes by at most {{ max(abs(n.gap(COOLED, CONTROL, "nll")) for n in unseen):.3f }}.

In practice, one would tune both methods for the lowest validation NLL, so we repeated the test with
that tuning. The leverage temperature still beats the constant, by {{ span(n.gap("leverage", "temperature") for n in unseen) }} points of AUROC,
and its OOD confidence is {{ span(n.gap("temperature", "leverage", "confidence") for n in unseen) }} points
lower. Its test NLL is worse by at most
{{ max(n.gap("leverage", "temperature", "nll") for n in unseen):.3f }}.

Grounds:
- with that tuning, each AUROC is higher and each OOD confidence is lower:
  `all(n.gap("leverage", "temperature") > 0 > n.gap("leverage", "temperature", "confidence") for n in
  unseen)`
- `fashion.claim(claim) for claim in ("O16", "O16e")`
- `facts.on("cifar10", "leverage/resnet20-2").claim("O16b")`
- `facts.on("cifar10_few").claim("O16c")`
- `wide.claim("O16d")`
"""

# %% tags=["remove-input"]
against_a_temperature(networks).captioned(
    "The leverage temperature minus a constant temperature. A positive difference in AUROC, and a "
    "negative one in OOD confidence, favour the leverage temperature."
)

# %% [markdown]
"""
## Rivals

Several well-known *OOD scores* also use one network's logits or features {cite:p}`zhang2023openood`.
The *maximum logit* and the *energy* measure how large the logits are. The *Mahalanobis* and
*nearest-neighbour* distances measure how far an image's features are from the training features. A
score only ranks images from familiar to unfamiliar. It gives no class probabilities, so it cannot
lower a confidence or an NLL.
"""

# %% tags=["remove-cell"]
beaten = [each for each in networks if best_score(each)[1] > each.mean(COOLED)]

# %% [markdown] tags=["finding"]
"""
Shown if: `"fashion" in named`

Question: Does the leverage temperature detect OOD images as well as an ensemble?

**The leverage temperature is not the best detector.** We hoped that it would match the AUROC
of an ensemble of five networks. It does so for WRN-16-4 on CIFAR-10, and comes close on MNIST. On Fashion-MNIST, however, the leverage
temperature has an AUROC of {{ fashion.mean(COOLED, "auroc") }}, against
{{ fashion.mean("de/pooled", "auroc") }} for the ensemble. Even LA* does better there, with
{{ fashion.mean("la_star", "auroc") }}, because on that data set the OOD images have the longer feature
vectors.
Laplace over all layers beats the leverage temperature on MNIST and Fashion-MNIST, but predicts much more
slowly. On {{ len(beaten) }} of the {{ len(networks) }} networks in the table below, a Mahalanobis or
nearest-neighbour distance also beats the leverage temperature. If you only need to flag OOD inputs,
try those distances too.

Grounds:
- `fashion.below(COOLED, ["la_star", "de/pooled"], "auroc")`
- all-layer Laplace has the higher mean AUROC on both:
  `all(f.mean(every, "auroc") > f.mean(COOLED, "auroc") for f in (all_layers, fashion))`
- `fashion.claim("O17", "no")`
- `wide.claim("O17")`
- `facts.close(COOLED, "de", "auroc")`
- wherever a score wins, the best one is a distance:
  `bool(beaten) and all(best_score(n)[0].startswith(("Mahalanobis", "Nearest")) for n in beaten)`
"""

# %% tags=["remove-input"]
rivals_table(networks).captioned(
    "How well each method detects OOD images. Higher is better. “Unit” features are scaled to "
    "length 1. The score “feature length” calls an image OOD if its feature vector is short. The "
    "one ensemble on CIFAR-10 is made of all five WRN-16-4s."
)

# %% [markdown]
"""
## What the repair costs

In this section, we set $c$ so that the leverage temperature is as confident as LA* on validation images.
"""

# %% tags=["remove-cell"]
cooled_as_star = "leverage/matched"
far = {"metric": "confidence", "eval_set": "uniform_1000"}
turned = {"metric": "nll", "eval_set": "rotated_90"}
worst = {"metric": "nll", "eval_set": "corrupted_5"}

# %% [markdown] tags=["finding"]
"""
Question: Does the leverage temperature stay unsure on amplified noise, and on rotated digits?

**The leverage temperature gives up Laplace's protection [far from the data](controls.ipynb#far-from-the-data).**
On noise that is multiplied by 1,000, the leverage temperature has a confidence of
{{ facts.mean(cooled_as_star, **far):.0f }}%, while LA* has {{ facts.mean("la_star", **far):.0f }}%.
On digits that are rotated by 90°, however, the leverage temperature has the lower NLL, with
{{ facts.mean(cooled_as_star, **turned):.2f }} against {{ facts.mean("la_star", **turned):.2f }}. At
180°, LA* has the lower NLL, with {{ facts.mean("la_star", "nll", "rotated_180"):.2f }} against
{{ facts.mean(cooled_as_star, "nll", "rotated_180"):.2f }}.

Grounds:
- `facts.below("la_star", cooled_as_star, **far, by=20)`
- `facts.below(cooled_as_star, "la_star", **turned)`
- `facts.below("la_star", cooled_as_star, "nll", "rotated_180")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds(cooled_as_star)`

Question: Does the leverage temperature have a lower NLL than LA* on corrupted photographs?

On [the most severely corrupted photographs](corruptions.ipynb), the leverage temperature has an NLL
of {{ wide.mean(cooled_as_star, **worst):.2f }}, against {{ wide.mean("la_star", **worst):.2f }} for
LA*.

Grounds:
- `wide.below(cooled_as_star, "la_star", **worst)`
"""

# %% [markdown]
"""
Each part of the leverage temperature has been used before. [The discussion](discussion.ipynb#prior-work)
credits that earlier work.
"""

# %% tags=["remove-input"]
shifted = [("nll", f"rotated_{angle}") for angle in (45, 90, 180)]
amplified = [("confidence", name) for name in ("uniform_1", "uniform_1000", "scaled_1000")]
report.Folded(
    "The variances, the test with the usual tuning, and every shifted set",
    report.provenance(*(each.rows(COOLED, CONTROL) for each in networks)),
    variance_table(networks).captioned("The median variance of the logits."),
    against_a_temperature(networks, tuned=True).captioned(
        "The leverage temperature minus a constant, with both tuned for the lowest validation NLL."
    ),
    report.metrics_table(study.experiment("leverage"), "confidence", "auroc", "nll").captioned(
        "The run “raw” keeps the length of the features, and “length” keeps only the length."
    ),
    report.metrics_table(costs, *shifted, *amplified).captioned("Rotated and amplified inputs."),
)

# %% tags=["remove-input"]
claims = "O13", "O14", "O15", "O15b", "O16", "O16b", "O16c", "O16d", "O16e", "O17"
report.folded_verdicts(facts, *claims)

# %% tags=["header"]
experiments = []

# %% [markdown]
r"""
# Does "Laplace Redux" reproduce?

A neural network is often confident about images that are unlike anything it was trained on. Such
images are called *unfamiliar*, or *out of distribution* (OOD). The paper "Laplace Redux"
{cite:p}`daxberger2021` offers a cheap remedy, the *Laplace approximation*. It is applied after
training, and treats the weights of the network's last layer as uncertain. **MAP** is the plain
network. **LA** is the paper's default Laplace approximation, and **LA\*** is a more cautious variant.
We programmed these methods and four of the paper's baselines ourselves, and repeated the experiments.
"""

# %% tags=["remove-cell"]
from repro.chapters.controls import temperature_frontier
from repro.chapters.leverage import CONTROL, COOLED, span
from repro.chapters.networks import networks_of
from repro.chapters.overview import coverage_table

facts = report.PaperFacts(study, shipped=shipped)
wide, fashion = facts.on("cifar10"), facts.on("fmnist")
unseen = [each for each in networks_of(facts).values() if not each.was_explored]
matched, every = "temperature/matched", "la/all-kron-ggn-probit"

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the confidence on unfamiliar images, and does a constant do better?

**The paper's main results reproduce, but they do not show that being Bayesian is what helps.**
Laplace does make a network less confident on unfamiliar images. However, dividing the network's class scores (its *logits*)
by a constant, called a *temperature*, does better than Laplace on the measures of the paper's main table. We explain
why, and we propose a small change that beats the constant.

Grounds:
- `facts.below("la_star", "map")`
- `facts.below(matched, "la_star")`
- `facts.below(COOLED, CONTROL)`
- `facts.near_paper("confidence", 2)`
- `facts.near_paper("auroc", 1)`
- `facts.claim(claim) for claim in ("P1", "P3")`
"""

# %% tags=["remove-input"]
curves = [run for run in facts.results.runs if "/fixed-" in run]
temperature_frontier(facts.results.select(*facts.methods, *curves)).captioned(
    """
    A network is trained on handwritten digits, and is then shown clothes and other characters. The
    black curve shows what a constant temperature achieves, and the dashed curve shows our
    proposal. A method beats the constant if it lies below the black curve in the first panel, or
    above it in the second. AUROC measures how well the confidence separates unfamiliar images from
    digits, and 100 is perfect. DE is an ensemble of five networks. VB, CSGHMC and SWAG are other
    Bayesian methods.
    """
)

# %% [markdown]
"""
## What we found
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the paper's main table reproduce?

**[The main table reproduces on handwritten digits (MNIST).](table1.ipynb)** There, the confidence on
unfamiliar images falls from {{ facts.mean("map") }}% for MAP to {{ facts.mean("la") }}% for LA and
{{ facts.mean("la_star") }}% for LA*. The paper reports {{ facts.theirs("paper", "map") }}%,
{{ facts.theirs("paper", "la") }}% and {{ facts.theirs("paper", "la_star") }}%. Laplace keeps the
accuracy, and LA costs almost no extra time.

Grounds:
- `facts.below("la", "map")`
- `facts.below("la_star", "la")`
- `facts.near_paper("confidence", 2)`
- `facts.confirms_most_cells()`
- `facts.claim(claim) for claim in ("P1", "P3", "P6")`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the confidence on unfamiliar photographs, and do the methods match the paper there?

[On photographs (CIFAR-10)](table1.ipynb#cifar-10), we trained {{ wide.networks("la_star") }} of the
paper's kind, and all four baselines. On unfamiliar photographs from CIFAR-100, LA* lowers the confidence from
{{ wide.mean("map", eval_set="cifar100") }}% to {{ wide.mean("la_star", eval_set="cifar100") }}%. For six of the seven
methods, our confidence on those photographs is within {{ wide.largest_miss("confidence", "swag", eval_set="cifar100") }} points of the
paper's. The exception is SWAG, and [a bug in the paper's code](swag.ipynb#whose-batchnorm-statistics) may be the reason.

Grounds:
- `wide.below("la_star", "map", eval_set="cifar100")`
- `wide.claim("P1")`
- the other six methods are within 1 point of the paper: `wide.largest_miss("confidence", "swag", eval_set="cifar100") < 1`
- `wide.below("swag/last_sample", "swag", eval_set="cifar100", by=2)`
"""

# %% [markdown] tags=["finding"]
"""
Question: Is LA better calibrated than MAP, and does Laplace over all layers detect more?

**Some smaller results do not hold.** First, the paper finds that LA is the best *calibrated* method on
digits, which means that its confidence matches its accuracy. LA loses that lead when we correct
[a bug in the paper's metric](shift.ipynb#the-calibration-error). Second, the baseline
SWAG does [worse on rotated digits](shift.ipynb#the-loss) in our runs than in the paper. Third, the
paper advises treating only the last layer as uncertain, but
[treating all layers](which_laplace.ipynb) detects unfamiliar images better on MNIST, although it raises the loss on digits, as the paper warns. The table below lists
two further results that we could not match, one of which looks like a misprint.

Grounds:
- the ledger refutes exactly these claims of the paper:
  `{f.id for f in facts.ledger if (f.source, f.verdict) == ("the paper", "not reproduced")} ==
  {"P9", "P11b", "P12b", "P13"}`
- `facts.below("map", "la", "ece")`
- `facts.below("la/last-kron-ggn-probit", every, "auroc", by=0.5)`
- LA has the lowest mean ECE as released: `facts.place("la", "ece_as_released") == "first"`
- `facts.claim("O9", "no")`
- `facts.figure_4_agrees()`
- `facts.claim("P13", "not reproduced")`
- `facts.below("la/last-kron-ggn-probit", every, "nll")`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does a constant temperature beat LA* on unfamiliar images?

**[A constant temperature beats LA and LA* on the paper's task.](controls.ipynb)** We divide MAP's logits by a constant.
We choose the constant so that MAP becomes as confident on digits as LA* is. The confidence on
unfamiliar images then falls to {{ facts.mean(matched) }}%, against {{ facts.mean("la_star") }}% for LA*. The paper's
main table has no such control. Laplace does beat the constant on some extreme inputs, such as noise images
with huge pixel values. Note that the constant wins only if it is large enough. People usually choose the constant that
gives the lowest loss on familiar images. On MNIST that constant is too small to compete with Laplace. On CIFAR-10 it beats LA, but LA* has the lower confidence.

Grounds:
- `facts.below(matched, "la_star")`
- `facts.below("la_star", matched, "auroc")`
- `facts.below("la", "temperature")`
- `wide.below("temperature", "la")`
- `wide.below("la_star", "temperature")`
- `facts.standing("la_star", matched)`
- `facts.close(matched, "la_star", "confidence", "test", within=0.5)`
- `facts.below("la_star", matched, "confidence", "uniform_1000", by=20)`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the length of the features explain the behaviour of LA*?

**[The reason is the length of the feature vector.](leverage.ipynb#the-reason)** The *features* are
the numbers that enter the last layer. The longer this feature vector is, the larger the number by which
Laplace divides the logits. However, unfamiliar images usually have *shorter* feature vectors than familiar images, so
Laplace doubts the wrong images. A method that uses nothing but the length has almost the same confidence on unfamiliar images
as LA*. When we instead train on clothes (Fashion-MNIST), the unfamiliar images have the longer
vectors, and Laplace does beat the constant.

Grounds:
- `facts.close("leverage/length_matched", "la_star")`
- `facts.claim(claim) for claim in ("O13", "O14")`
- `fashion.below("la_star", matched)`
- `fashion.claim("O13", "no")`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the leverage temperature beat a constant temperature?

**[A separate temperature for each image can beat the constant.](leverage.ipynb#the-repair)** Our
*leverage temperature* is high for an image whose feature vector points in an unusual direction, whatever
its length. We
chose the formula first, and then tested it on new networks for Fashion-MNIST and CIFAR-10. Compared
with a constant of 2, it raised the AUROC by
{{ span(n.gap(COOLED, CONTROL) for n in unseen) }} points, and it never changes the accuracy.
On Fashion-MNIST, however, both an ensemble and LA* remain better. Our method also lacks Laplace's
protection against extreme inputs.

Grounds:
- `facts.below(CONTROL, COOLED, "auroc")`
- `fashion.claim("O16")`
- `facts.on("cifar10", "leverage/resnet20-2").claim("O16b")`
- `facts.on("cifar10_few").claim("O16c")`
- `wide.claim("O16d")`
- `fashion.below(COOLED, ["la_star", "de/pooled"], "auroc")`
- `facts.below("la_star", "leverage/matched", "confidence", "uniform_1000", by=20)`
"""

# %% [markdown] tags=["finding"]
"""
Question: Which method detects unfamiliar images best?

**[What should you use?](discussion.ipynb#which-method-when)** If you only need trustworthy
probabilities on familiar inputs, fit a constant temperature. If unfamiliar inputs matter and you
have one trained network, start with the leverage temperature. If you can afford to train five
networks, use their ensemble. Use LA if you have no held-out data for fitting a temperature. All our
evidence comes from small networks, so [run the comparison on your own network](audit.ipynb).

Grounds:
- `facts.below(run, "de", "auroc") for run in ("map", "la", "la_star", CONTROL)`
- `facts.below(CONTROL, COOLED, "auroc")`
- `facts.below("temperature", "la", "ece")`
- `facts.standing("de", COOLED)`
"""

# %% [markdown]
"""
## The paper, part by part

The table uses two more measures, and for both lower is better. The negative log likelihood (NLL) is
a loss that punishes confident mistakes. The expected calibration error (ECE) is the gap between
confidence and accuracy. [Chapter 1](../book/scope.md#the-laplace-approximation) explains the
other terms, such as "Kronecker factors" and "probit link".
"""

# %% tags=["remove-input"]
coverage_table(facts)

# %% [markdown]
"""
A program computes every verdict from the saved results of our runs. We changed some
[criteria for passing or failing](../book/rules.md) after we had seen results. We read a reprint of the paper, and we did not
contact its authors. [Others have used a temperature as a control](discussion.ipynb#prior-work)
before us.

To read the whole report, continue with [scope and method](../book/scope.md). If the subject is new
to you, start with [the course](primer.ipynb) or [the glossary](../book/glossary.md). You can also
[re-run everything](../book/manual/rerun.md) with your own seeds.
"""

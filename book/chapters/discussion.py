# %% tags=["header"]
experiments = []

# %% [markdown]
"""
# Discussion
"""

# %% tags=["remove-cell"]
facts = report.PaperFacts(study, shipped=shipped)
wide, fashion = facts.on("cifar10"), facts.on("fmnist")
matched = "temperature/matched"

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the confidence on unfamiliar images, and does a constant do better?

Is Laplace "effortless Bayesian deep learning", as the paper's title says? It is effortless, and our
new code reproduces most of the numbers that we could test. The errors that we found affect only smaller results and one baseline, SWAG. **Our main doubt is about what the numbers show.** Any method can lower its confidence on
out-of-distribution (OOD) images by doubting every image. A constant temperature does exactly that,
and it beats LA* on both measures of the paper's main table.

Grounds:
- `facts.below("la_star", "map")`
- `facts.below(matched, "la_star")`
- `facts.below("la_star", matched, "auroc")`
- `facts.near_paper("confidence", 2)`
- `facts.near_paper("auroc", 1)`
- `facts.confirms_most_cells()`
- `facts.claim("P6")`
"""

# %% [markdown]
"""
## What the numbers mean
"""

# %% [markdown] tags=["finding"]
"""
Question: Does the length of the features explain the behaviour of LA*?

Last-layer Laplace holds the network's features fixed, and its doubt grows with their length. Whether
that helps depends on the data. LA* is worse than a constant temperature on MNIST and CIFAR-10, and
better on Fashion-MNIST. The ensemble and Laplace over all layers both treat the features as uncertain, and both beat their matched temperatures on MNIST. The ensemble does so on CIFAR-10 too. VB and SWAG also treat the features as uncertain, yet on MNIST their OOD
confidence is no lower than that of their matched temperatures. So uncertain features alone are not enough.

Grounds:
- `facts.close("leverage/length_matched", "la_star")`
- `facts.claim(claim) for claim in ("O12", "O13", "O14")`
- `facts.below(matched, "la_star")`
- `wide.below(matched, "la_star")`
- `fashion.below("la_star", matched)`
- `facts.below("de", "temperature/matched_de")`
- `wide.below("de", "temperature/matched_de")`
- `facts.close(run, f"temperature/matched_{run}") for run in ("vb", "swag")`
"""

# %% [markdown] tags=["finding"]
"""
Question: How much of Laplace's effect depends on the link and on the prior?

The size of Laplace's effect also depends on details. On MNIST, LA lowers the OOD confidence by
{{ facts.gap("map", "la") }} points with the probit link, but by only {{ facts.gap("map", "la/mc") }}
points with [the more exact Monte Carlo link](laplace.ipynb#the-link). The prior matters too.
LA* lowers the OOD confidence by {{ facts.gap("map", "la_star") }} points when the prior is chosen from
the training data, as in the paper. When [the prior is tuned on validation images](laplace.ipynb#the-prior-precision),
LA* lowers the OOD confidence by only {{ facts.gap("map", "la_star/grid") }} points.

Grounds:
- `facts.below("la", "la/mc")`
- `facts.below("la_star", "la_star/grid")`
- `facts.standing("la/mc", "la_star/grid")`
- `facts.claim("O4", "no")`
"""

# %% [markdown]
"""
## The blog
"""

# %% [markdown] tags=["finding"]
"""
Question: Do the blog's findings on MNIST hold?

Most of [the blog's findings](blog.ipynb) on MNIST hold. One finding has the right number but the
wrong explanation. The blog reports [an OOD confidence of 82% for one SWAG run](swag.ipynb#the-blogs-leak-on-lenet),
against about 76% in its main table. The blog attributes that gap to batch normalisation, but its network has no such
layer. The likely cause is that this run used different training settings. With those settings, we measure
{{ facts.mean("swag/blog_script") }}%.

Grounds:
- `facts.claim(claim) for claim in ("B1", "B2", "B3", "B5", "B6c", "B7", "B9")`
- `facts.claim("B6", "not reproduced")`
"""

# %% [markdown] tags=["finding"]
"""
Shown if: `wide.seeds("la_star/blog")`

Question: Does the blog's network explain why its LA* is less confident than the paper's on CIFAR-10?

On CIFAR-10, the blog's LA* is far less confident than the paper's, and the blog suspects that the two tuned the prior
differently. We trained one network with the blog's recipe, and find that
[the network is the likely cause](laplace.ipynb#the-blogs-cifar-10-network). With one and the same tuning, LA* lowers the
confidence on CIFAR-100 by {{ wide.gap("map", "la_star", eval_set="cifar100"):.0f }} points on the paper's network, and by
{{ wide.gap("map/blog", "la_star/blog", eval_set="cifar100"):.0f }} points on the blog's, which trains for longer and without dropout.

Grounds:
- `wide.claim("B10", "not reproduced")`
- `wide.claim("B10c", "holds on one network")`
"""

# %% [markdown]
"""
## Which method, when
"""

# %% [markdown] tags=["finding"]
"""
Question: Which method is best calibrated, and which detects OOD images best?

This advice rests on small image classifiers, so [check it on your own network](audit.ipynb).

- **For calibrated probabilities on familiar data**, fit a constant temperature. It needs only a
  validation set, and its calibration error is lower than that of LA.
- **For one trained network that may meet OOD inputs**, use the leverage temperature. Tune it for
  the lowest validation NLL, as you would a constant. That tuning changes little if the network is already
  calibrated: on MNIST it gives an OOD confidence of {{ facts.mean("leverage") }}%, against {{ facts.mean("temperature") }}% for the constant.
  The larger gains come at the price of a lower confidence on familiar inputs. The method needs one pass over the training set, and it
  never changes a predicted class. If slow predictions are acceptable, Laplace over all layers
  detected OOD images better still on our LeNets. If you only need to flag OOD inputs, also try
  [a distance between features](leverage.ipynb#rivals).
- **If you can train five networks**, use their ensemble. It detects OOD images better than VB,
  CSGHMC and SWAG do, and it predicts faster.
- **If you have no validation set**, use LA. It chooses its own amount of doubt, and it lowers the
  loss on shifted inputs, although it is slightly underconfident on familiar digits. Laplace also [limits the confidence](controls.ipynb#far-from-the-data) on extremely large inputs, although the limit can be high.

Grounds:
- `facts.below("temperature", "la", "ece")`
- `facts.below("temperature", "leverage", "auroc")`
- `facts.close("leverage", "temperature", within=3)`
- all-layer Laplace has the higher mean AUROC:
  `facts.mean("la/all-kron-ggn-probit", "auroc") > facts.mean("leverage", "auroc")`
- `facts.below(run, "de", "auroc") for run in ("vb", "csghmc", "swag")`
- `facts.below("la", "map", "nll", "rotated_90")`
- LA's test confidence is below its accuracy: `facts.mean("la", "confidence", "test") < facts.mean("la", "accuracy")`
- `facts.below("la", "map", "confidence", "uniform_1000")`
- `facts.standing("temperature", "de", "la", "vb", "csghmc", "swag")`
- VB, CSGHMC and SWAG predict more slowly than DE:
  `all(facts.cost(run, "prediction", "de") > 1 for run in ("vb", "csghmc", "swag"))`
"""

# %% [markdown]
"""
## What was easy, and what was hard

The authors released their code, their settings and a library, and these answered almost every
question. Last-layer Laplace is short enough to write from the equations, and MNIST needs no GPU.

However, no released script trains the plain network, so we had to piece its recipe together. The
paper and its code [disagree](../book/protocol.md#profiles) about LeNet's learning rate, VB's prior, and SWAG's learning rate on
CIFAR-10. The code does not say which versions of its libraries it needs, and one of them (bayesian-torch) has
since changed the scale of VB's loss. We did not contact the authors of the paper or of the blog, so
they have had no chance to answer our reading of their code.

## Prior work

We claim no new idea. {cite:t}`liang2018` show that a temperature helps to detect OOD images.
{cite:t}`ashukha2020` ask that methods be compared only after tuning a temperature, and
{cite:t}`kristiadi2020` compare Laplace with a temperature that is tuned on validation data. Our
only change is how we choose the temperature: we make MAP as confident on familiar images as the
Bayesian method that we compare it with. {cite:t}`zhdanov2023` find
that the curvature matrix can harm Laplace's detection of OOD images. Others have shown that the probit link
can differ greatly from Monte Carlo sampling {cite:p}`lu2020,kristiadi2022`.

The parts of the leverage temperature also exist already. {cite:t}`park2023` study why the length of
the features can reveal OOD images. {cite:t}`mueller2025` improve a distance between features by
first scaling them to length 1. The method SNGP {cite:p}`liu2020sngp` gives each input its own
temperature, with the same square root that we use.
"""

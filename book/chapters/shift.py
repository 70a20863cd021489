# %% tags=["header"]
experiments = ["shift"]
shipped = ["swag_sweep"]

# %% [markdown]
"""
# Figure 4: rotated digits
"""

# %% tags=["remove-cell"]
from repro.chapters.shift import ece_two_ways, rotated_digits, rotation_against_paper, swag_sweep

results = study.experiment("shift")
sweep = facts.experiment("swag_sweep")
facts = report.PaperFacts(study, shipped=shipped)
wide = facts.on("cifar10")
turned = {"metric": "nll", "eval_set": "rotated_90"}

# %% [markdown] tags=["finding"]
"""
Question: Does Laplace lower the loss on rotated digits?

**Laplace lowers the loss on rotated digits, and our curves follow the paper's curves for six of the
seven methods.** The exception is SWAG. The paper's Figure 4 also ranks LA as the best calibrated
method on unrotated digits, but that ranking depends on a bug in the released code.

Grounds:
- `facts.below("la", "map", **turned)`
- `facts.below("la_star", "la", **turned)`
- `facts.figure_4_agrees()`
- `facts.near_paper("ece_as_released", 0.5, "swag")`
- LA has the lowest mean ECE as released: `facts.place("la", "ece_as_released") == "first"`
- `facts.claim("O9", "no")`
"""

# %% [markdown]
"""
Real inputs often drift away from the training data little by little. To imitate that, the paper
rotates the test digits by a growing angle {cite:p}`ovadia2019`, and does not retrain the network.
The measure is the *negative log likelihood* (NLL) of the true label. The NLL is a loss that
punishes confident mistakes most, so lower is better.

## The loss
"""

# %% tags=["remove-input"]
rotation_against_paper(results).captioned(
    "NLL against the angle of rotation. In the last panel, a ratio of 1 is a perfect match."
)

# %% tags=["remove-input"]
report.provenance(results)

# %% tags=["remove-cell"]
ours = {run: facts.mean(run, **turned) for run in facts.methods}
theirs = {run: facts.theirs("paper", run, **turned) for run in facts.methods}
ratios = [facts.ratio("swag", f"rotated_{angle}") for angle in range(30, 181, 30)]

# %% [markdown] tags=["finding"]
"""
Question: Does LA* have the lowest NLL on digits that are rotated by 90°?

At 90°, our NLL is {{ ours["map"]:.2f }} for MAP and {{ ours["la_star"]:.2f }} for LA*. The paper
reports {{ theirs["map"]:.2f }} and {{ theirs["la_star"]:.2f }}. As the paper says, LA* has the
lowest NLL of all methods from 45° on. However, LA* is still far too confident at 90°. It classifies
{{ facts.mean("la_star", "accuracy", "rotated_90"):.0f }}% of the digits correctly, with a mean
confidence of {{ facts.mean("la_star", "confidence", "rotated_90"):.0f }}%.

Grounds:
- `facts.below("la_star", ["map", "de"], **turned)`
- `facts.figure_4_agrees()`
- `facts.claim("P9b")`
- LA*'s NLL at 90° is above that of a uniform guess: `facts.mean("la_star", **turned) > 2.31`
"""

# %% [markdown] tags=["finding"]
"""
Question: Is SWAG's NLL at 90° any lower than MAP's?

**SWAG's curve does not reproduce.** From 30° on, our NLL for SWAG is about
{{ facts.ratio("swag", "rotated_90") }} times the paper's NLL. At 90°, we measure
{{ ours["swag"]:.2f }} and the paper reports {{ theirs["swag"]:.2f }}.

Grounds:
- `facts.below("map", "swag", **turned)`
- `facts.figure_4_agrees()`
- SWAG's ratio is steady from 30° on: `max(ratios) - min(ratios) < 0.2`
"""

# %% tags=["remove-cell"]
swept = facts.on("mnist", *sweep.runs)
released, noisier, noisiest, decayed, widest = (
    swept.mean(f"swag/{setting}", **turned)
    for setting in ("sgd-0.01-512", "sgd-0.03-128", "sgd-0.1-128", "scale-0.5", "scale-2")
)
drawn, tabled = swept.theirs("paper", "swag", **turned), swept.theirs("paper", "swag")

# %% [markdown] tags=["finding"]
"""
Question: Does noisier training lower SWAG's NLL at 90°?

The released scripts have no command for SWAG on rotated digits, so we tried other settings on one
seed. With our original settings, that seed has an NLL of {{ released:.1f }} at 90°. A higher learning rate with smaller batches
lowers the NLL to {{ noisiest:.1f }}, which is below the paper's value. However, no setting matches both the paper's
NLL and the paper's confidence on unfamiliar images. The paper's Figure 4 and Table 1 may therefore
come from different runs of SWAG.

Grounds:
- the paper's loss at 90° lies between those at rates 0.03 and 0.1, with batches of 128:
  `noisiest < drawn < noisier < released`
- every setting with a loss under 7 is over 5 points less confident than the paper's table:
  `all(swept.mean(run) < tabled - 5 for run in sweep.runs if swept.mean(run, **turned) < 7)`
- with MAP's weight decay, the loss stays over 1.3 times the paper's at either scale:
  `decayed > 1.3 * drawn and widest > 1.3 * drawn`
"""

# %% tags=["remove-input"]
at_right_angle = [(metric, "rotated_90") for metric in ("accuracy", "confidence", "nll", "ece")]
report.Folded(
    "The rotated digits, the other metrics, and SWAG's other settings",
    rotated_digits().captioned("Upside down, an 8 is an 8 again, and a 6 becomes a 9."),
    report.rotation_curves(results.select("map", "de", "mc_dropout", "la", "la_star")).captioned(
        "Accuracy falls much faster than confidence does."
    ),
    report.metrics_table(results, *at_right_angle, "nll", "ece").captioned(
        "Each method at 90°, and on unrotated digits."
    ),
    swag_sweep(sweep).captioned(
        "No setting lies on both dashed lines. The released setting has rate 0.01 and batch 512. "
        "The scale multiplies SWAG's covariance. No verdict depends on these runs."
    ),
)

# %% [markdown]
"""
## The calibration error

A network is *calibrated* if its predictions with 80% confidence are right 80% of the time, and
likewise at every other level. The *expected calibration error* (ECE) sorts the predictions into
bins by their confidence, and averages the gap between confidence and accuracy. The released code
has an off-by-one error that drops the top bin, and with it every prediction with a confidence of
99% or more. We score the same predictions both with that bug and by the textbook definition.
"""

# %% tags=["remove-input"]
ece_two_ways(results).captioned(
    "ECE on unrotated digits. Lower is better. LA is the best method in the first panel only."
)

# %% [markdown] tags=["finding"]
"""
Question: Is LA better calibrated than MAP on unrotated digits, with the bug and without it?

**Fixing the bug removes LA's lead on unrotated digits.** With the bug, we match the paper's ECE to
within {{ facts.largest_miss("ece_as_released", "swag") }} points for every method except SWAG, and
LA comes first by a narrow margin. Without the bug, LA comes {{ facts.place("la", "ece") }} of
seven, with an ECE of {{ facts.mean("la", "ece") }}% against MAP's {{ facts.mean("map", "ece") }}%.
Both of these ECEs are small, because LeNet is already well calibrated on these digits.

Grounds:
- `facts.below("map", "la", "ece")`
- `facts.below("la", "map", "ece_as_released")`
- `facts.near_paper("ece_as_released", 0.5, "swag")`
- LA has the lowest mean ECE as released: `facts.place("la", "ece_as_released") == "first"`
- LA's ECE is below 1%: `facts.mean("la", "ece") < 1`
- `facts.claim("O9", "no")`
"""

# %% [markdown] tags=["finding"]
"""
Question: On CIFAR-10, does the bug explain the paper's ECE?

CIFAR-10 gives further evidence that the paper's figure has this bug. The paper gives MAP an ECE of
{{ wide.theirs("paper", "map", "ece_as_released"):.1f }}% there. We measure
{{ wide.mean("map", "ece_as_released"):.1f }}% with the bug, and only
{{ wide.mean("map", "ece"):.1f }}% without it.

Grounds:
- with the bug, MAP, LA and LA* are within 1.5 points of the paper:
  `all(abs(wide.mean(run, "ece_as_released") - wide.theirs("paper", run, "ece_as_released")) < 1.5
  for run in ("map", "la", "la_star"))`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does LA improve calibration where the network is overconfident?

**LA does improve calibration where the network is overconfident**, even by the textbook definition.
At 90°, LA lowers the ECE from {{ facts.mean("map", "ece", "rotated_90"):.0f }}% to
{{ facts.mean("la", "ece", "rotated_90"):.0f }}%.

Grounds:
- `facts.below("la", "map", "ece", "rotated_90")`
"""

# %% [markdown] tags=["finding"]
"""
Question: Does LA improve calibration on CIFAR-10?

On clean CIFAR-10 images, LA lowers the ECE from {{ wide.mean("map", "ece"):.1f }}% to
{{ wide.mean("la", "ece"):.1f }}%, and needs no validation data to do so. Dividing the logits by
[a constant](controls.ipynb) that is tuned on validation data reaches {{ wide.mean("temperature", "ece"):.1f }}%.

Grounds:
- `wide.below("la", "map", "ece")`
"""

# %% tags=["remove-input"]
report.folded_verdicts(facts, "P9", "P9b", "P10", "O9")

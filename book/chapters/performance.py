# %% tags=["header"]
experiments = []

# %% [markdown]
"""
# Performance and checks

This page shows how fast the package is, what each method costs, and whether a second implementation
agrees with our Laplace approximation. The timings come from stored benchmark records, so they do not
change with the book's profile or seeds. The [glossary](../book/glossary.md) explains the names of the
methods and networks.

## Speed

`repro benchmark` times our optimised code against a *baseline*, which is the code that a competent
user would write. The baseline uses a torchvision data set with a `DataLoader`, torch's standard
float32 optimisers, and the libraries laplace-torch and bayesian-torch as their READMEs show them.
Both versions do the same work on the same cores, and are timed alternately. Tests check that each
optimisation gives the same answer as the plain code.
"""

# %% tags=["remove-cell"]
from repro.chapters.performance import (
    audit_cost_table,
    epoch_table,
    flops_reading,
    julia_check,
    overhead_table,
    predictor_misses,
    predictor_tables,
    profiles_of_misses,
    speed_table,
)

# %% tags=["remove-input"]
speed_table().captioned("Speed-ups over the baseline. Higher is better.")

# %% tags=["remove-input"]
overhead_table().captioned(
    "The cost of starting up, of larger inputs and of a busy machine. Lower is better."
)

# %% tags=["remove-input"]
flops_reading()

# %% tags=["remove-input"]
epoch_table().captioned("The time of one epoch of WRN-16-4 on CIFAR-10.")

# %% [markdown]
"""
In the rows on training, the baseline trains one seed at a time on all cores, with the fastest number
of loader workers among those tried. Our code trains one seed on each core, and its time includes
building and validating the network. Neither time includes starting the processes. The images are
random pixels, which take as long as real images, and the comments are real.

The row that starts from trained weights represents the late epochs. By then, weight decay has made
many weights *denormal*, which means so close to zero that the processor handles them separately.
Denormal numbers slow down an Intel processor about tenfold, and an AMD processor hardly at all.

| work | what makes it faster |
|---|---|
| all training | The images stay in memory as bytes, and a whole batch is augmented in one indexing operation. Tensors use the channels-last layout, optimisers are fused, freed memory is reused in the next step, and denormal numbers are rounded to zero. |
| LeNet | Pooling is done before the ReLU and the bias, so these act on fewer numbers. The six filters of the first layer are padded to eight, which fill a vector register. |
| WideResNet | A dropout mask uses only 16 random bits for each element, and bfloat16 is used on processors where it is faster. In float32, Numba compiles each sequence of BatchNorm, ReLU and dropout into one loop. SWA, VB and CSGHMC use the same layers. |
| wide 3×3 convolutions in float32 | Winograd's algorithm needs a quarter of the multiplications. The rate in GFLOP/s above counts the multiplications of a direct convolution, so it can exceed 100%. The algorithm is not used on AMD processors with AVX-512, where torch multiplies matrices at half the rate at which it convolves. |
| VB | Each random sign in flipout uses one random bit. A reparameterised layer needs one matrix product, where flipout needs two. The noise and the KL term are computed for all layers at once. |
| Laplace | The features are computed once, and one eigendecomposition is reused for every prior precision. |
| SWAG | The BatchNorm statistics of each weight sample are computed once, and stored. |
| MC Dropout | The layers before the first dropout layer run only once. |
| DistilBERT | A batch holds comments of similar length, and is padded only to its longest comment. The last feed-forward block runs only on the one token that the classifier reads. |
| on a GPU | A training step is recorded once as a CUDA graph, and then replayed. For a long training of a WideResNet, `torch.compile` also merges BatchNorm, ReLU and dropout into fewer kernels. |

### Where the rest of the time goes

The speed-ups depend on the processor, and those of LeNet and Laplace are smaller on an Intel Xeon than
on an AMD EPYC. Fitting LA* spends most of its time in the network's convolutions and in the matrix
products that build and use the full curvature matrix.

Most of the remaining training time is spent in the convolutions. LeNet uses the convolution of the
oneDNN library on its padded filters. Rewriting that convolution as a matrix product, merging it with
the pooling, or using a space-to-depth layout is no faster. The WideResNet uses oneDNN in bfloat16,
and the matrix products of Winograd's algorithm in float32.

The tables below show the operations that take the longest. The profiler slows down memory
allocation, so the tables overstate the operations that first use new memory.
"""

# %% tags=["remove-input"]
profiles_of_misses()

# %% [markdown]
"""
## Predictors

`repro benchmark predictors` times `repro.fit` and the [predictor](../book/manual/predictors.md) that
it returns. The inputs are random numbers and the networks are untrained. As above, our code and the
baseline are timed alternately on the same cores. There are three baselines:

- **laplace-torch**, used as its README shows, with a Laplace approximation of the last layer. The
  network is little more than that last layer, so the times are those of the two libraries.
- **The network alone**, for ResNet-20 and ResNet-50. A fit is compared with one pass over the training
  images, and a prediction with the network's own forward pass.
- **Our own Laplace predictor**, as the baseline for the leverage temperature.

With Kronecker factors, 2,048 features and 1,000 classes, laplace-torch builds a Jacobian of 8 GB for
each input, and so cannot predict on the benchmark machine. We therefore compare Kronecker
predictions at 100 classes. At 1,000 classes, both libraries use a diagonal posterior, for which
laplace-torch has a faster function.
"""

# %% tags=["remove-input"]
predictor_tables()

# %% [markdown]
"""
### Missed targets
"""

# %% tags=["remove-input"]
predictor_misses()

# %% [markdown]
"""
- **The large head with a diagonal posterior.** Both libraries spend nearly all their time in matrix
  products with the 2,048 × 1,000 weights, so a speed-up of five is out of reach. laplace-torch's
  shortcut needs two such products. We need four, because we also check on every batch that the last
  layer gives the network's own output, and then compute the logits again from the features.
- **One image on ResNet-20.** Every call has a fixed cost of under 2 milliseconds. In that time, the
  predictor sets the network's modes, captures the features, checks them, and applies the link. That
  cost matters beside a forward pass of 5 milliseconds, but not for a batch or for ResNet-50.

For a head with at least 2¹⁸ weights in float32, the probit link's products also run in float32, which
halves their time. The probabilities then differ from those in float64 by less than 0.01% of their
value. All smaller heads use float64.
"""

# %% [markdown]
"""
## What each method costs

`repro benchmark costs` runs the methods one after another on one machine. The book's verdicts on
computing time come from that record and from `repro benchmark blog`. Each method has the paper's network and settings. It trains for one
epoch on a part of the rows, and its time is then scaled up, which overstates any fixed cost of a fit.
The methods are not timed alternately here, so
the machine's speed must stay constant. As a check, MAP and temperature scaling do the same work to
predict, and should take the same time.

`repro benchmark sizes` measures how many megabytes each method has to store for WRN-16-4. A size
depends only on the shapes of the stored tensors, so this benchmark fits each method for a few steps
on random pixels.
"""

# %% tags=["remove-input"]
report.cost_table().captioned("The time that each method takes to train and to predict.")

# %% [markdown]
"""
## What an audit costs

`repro benchmark audit` runs [an audit](audit.ipynb) on two data sets, of which one has ten times as
many rows. An audit keeps the features and logits of each row in memory, but reads the inputs in
batches.
"""

# %% tags=["remove-input"]
audit_cost_table().captioned("The time and memory of an audit, for two numbers of rows.")

# %% [markdown]
"""
## An independent check in Julia

The blog checked its Laplace approximation against a second implementation in Julia, and so do we.
`repro/benchmarks/laplace.jl` uses only Julia's standard library. It builds the dense Hessian from the
equations, tunes the prior, inverts the matrix by a Cholesky factorisation, and predicts. It takes
only the features and the last layer's weights from the Python code. `repro benchmark julia` runs the
comparison.
"""

# %% tags=["remove-input"]
julia_check(study)

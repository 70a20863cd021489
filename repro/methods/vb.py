"""Variational Bayes: a mean-field Gaussian, trained with flipout (Wen et al., 2018)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, cast

from repro.core.lazy import torch
from repro.core.settings import Count, NonNegative, Positive
from repro.core.tensors import under_prefix
from repro.data.load import dummy_split
from repro.methods.base import Method, Parent, Work, require_trainable
from repro.methods.run import Run, State, network_state
from repro.models import Model, model_named, trial
from repro.training.inference import apply, average, place, softmax
from repro.training.loop import Step, train
from repro.training.optimisers import OptimiserName, build_optimiser, build_schedule

if TYPE_CHECKING:
    from repro.data.catalog import DataSpec
    from repro.data.splits import Split
    from repro.posterior.flipout import VariationalNetwork

# The cost of a pass, in plain passes. Flipout takes two products a layer, and random signs.
PASS_COST = {"all": 2.4, "ends": 1.1}


class VariationalBayes(Method, name="vb", label="VB"):
    """Variational Bayes: a mean-field Gaussian over the weights, trained with flipout.

    The loss is mean cross-entropy + τ × KL / N, for N training rows. Linear and convolutional
    layers are variational, except for 1×1 convolutions, as in the paper.

    Parameters
    ----------
    model
        The network: `lenet`, `wrn-DEPTH-WIDTH`, `mlp`, `mlp-WIDTH-WIDTH`, or a registered one.
    epochs
        The number of passes over the training set.
    batch_size
        The number of training rows in each step.
    optimiser
        `adam`, `adamw`, `momentum` (SGD with a momentum of 0.9) or `nesterov` (SGD with Nesterov's
        momentum). There is no weight decay.
    lr
        The learning rate at the first step. It falls to zero along a cosine.
    tau
        τ, the weight of the KL term. With `kl="sum"`, 1 gives the ELBO.
    kl
        `sum` adds the KL of every weight, as in the ELBO and the paper. `mean` averages the KL
        within each tensor, as today's bayesian-torch and the blog do.
    prior_std
        The standard deviation of each weight's zero-mean Gaussian prior.
    samples
        The number of random forward passes that a prediction averages.
    flipout
        `all` uses flipout in every variational layer, as the paper's LeNet and both of the blog's
        networks do. `ends` uses flipout in the first and the last layer, and plain
        reparameterisation between them, as the paper's WideResNet does.

    Attributes
    ----------
    network.*
        Each tensor of the variational network's `state_dict`, which `run.network()` cannot load.
        A variational weight or bias has two tensors of its own shape: the mean `mu_*`, and `rho_*`,
        whose softplus is the standard deviation.
    """

    keeps_one_network = False  # but a distribution over networks

    model: str = "lenet"
    epochs: Count = 100
    batch_size: Count = 512
    optimiser: OptimiserName = "adam"
    lr: Positive = 1e-3
    tau: NonNegative = 0.1
    kl: Literal["sum", "mean"] = "sum"
    prior_std: Positive = 1.0
    samples: Count = 10
    flipout: Literal["all", "ends"] = "all"

    def parents(self, seed: int) -> list[Parent]:
        return []

    def check(self, data: DataSpec) -> None:
        require_trainable(self, data)
        model_named(self.model).check(data)

    def check_network(self, model: Model, data: DataSpec) -> None:
        if model.is_built_in:
            return
        from repro.posterior.flipout import VariationalNetwork

        with torch.random.fork_rng([]), torch.no_grad():
            network = VariationalNetwork(
                model.build(data, 0.0), self.prior_std, self.kl, self.flipout
            )
            inputs = next(dummy_split(data, trial.ROWS, torch.device("cpu")).batches())
            trial.forward(network.eval(), inputs, f"With flipout layers, {model.name}")

    def work(self, data: DataSpec) -> Work:
        inferred = PASS_COST[self.flipout] * self.epochs * data.validation_rows
        return Work(self.epochs * data.train_rows, inferred, PASS_COST[self.flipout] * self.samples)

    def network(self, run: Run) -> VariationalNetwork:
        from repro.posterior.flipout import VariationalNetwork

        network = VariationalNetwork(run.fast_network(), self.prior_std, self.kl, self.flipout)
        place(network, run.device, run.spec.model.is_built_in)
        return network

    def training_step(self, run: Run) -> Step:
        network = self.network(run)
        optimiser = build_optimiser(self.optimiser, network, weight_decay=0.0)
        kl_weight = self.tau / len(run.train)
        return run.step(network, optimiser, lambda: network.kl() * kl_weight)

    def fit(self, run: Run) -> State:
        step, schedule = self.training_step(run), build_schedule("cosine", self.lr)
        train(run, step, schedule, epochs=self.epochs, batch_size=self.batch_size)
        network = cast("VariationalNetwork", step.network)
        with torch.no_grad():
            scales = [torch.nn.functional.softplus(rho).flatten() for rho in network.tensors("rho")]
            run.notes |= {"kl": network.kl(), "median_std": torch.cat(scales).median()}
        return network_state(network)

    def predict(self, run: Run, split: Split) -> torch.Tensor:
        return average(self.predict_samples(run, split))

    def predict_samples(self, run: Run, split: Split) -> Iterator[torch.Tensor]:
        network = self.network(run).eval()
        network.load_state_dict(under_prefix("network", run.state))
        return (softmax(apply(network, split)) for _ in range(self.samples))

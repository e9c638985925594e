"""The likeliest model is the one under which the data that were seen are the most probable.

Take minus the logarithm of that probability, and a familiar loss appears: squared error for Gaussian noise, and the
cross-entropies for yes-or-no and for classes. The control is `--absolute`, a loss that belongs to none of these.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, classic, optim
from ranvier.distributions import Bernoulli, Categorical, Normal
from ranvier.studies import kit
from ranvier.studies.kit import Between, Claim, Count, Findings, Picture


class Family(NamedTuple):
    loss_name: str
    truth: Any  # The distribution of the sample.
    link: Callable[[Tensor], Tensor]  # From free weights to the distribution's parameters.
    loss: Callable[[Tensor, Tensor], Tensor]  # Of those parameters, one row for each example, and the sample.
    model: Callable[[Tensor], Any]
    formula: Callable[[Any], Any]  # The parameters of greatest likelihood.


FAMILIES = {
    "Gaussian": Family(
        "half the squared error",
        Normal(0.6, 1.0),
        lambda w: w[0],
        lambda mean, x: F.mse_loss(mean, x) / 2,
        lambda mean: Normal(mean, 1.0),
        lambda x: classic.fit_gaussian(x).mean,
    ),
    "Bernoulli": Family(
        "binary cross-entropy",
        Bernoulli(0.3),
        lambda w: w[0].sigmoid(),
        F.binary_cross_entropy,
        Bernoulli,
        lambda x: classic.fit_bernoulli(x).probability,
    ),
    "categorical": Family(
        "cross-entropy",
        Categorical(rv.tensor([0.5, 0.3, 0.2])),
        lambda w: w.softmax(0),
        lambda chances, x: F.nll_loss(chances.log(), x),
        Categorical,
        lambda x: np.bincount(x, minlength=3) / len(x),
    ),
}


@kit.study
def run(*, examples: Annotated[int, Between(20, 100_000)] = 40, absolute: bool = False, seeds: Count = 3) -> Findings:
    """Where do the usual losses come from?

    Args:
        examples: The size of each sample.
        absolute: Lower the absolute error instead of each family's own loss.
        seeds: Repetitions of the experiment.
    """

    def trial(name: str) -> dict[str, Any]:
        family, weights = FAMILIES[name], rv.full((3,), -1.5, requires_grad=True)
        x, optimizer = family.truth.sample((examples,)), optim.SGD([weights], 0.5)

        @rv.compile
        def step() -> Tensor:
            optimizer.zero_grad()
            guess = family.link(weights)
            rows = guess.expand(examples, *guess.shape)
            loss = F.l1_loss(rows, F.one_hot(x, 3).float() if guess.ndim else x) if absolute else family.loss(rows, x)
            both = rv.stack([loss, -family.model(guess).log_prob(x).mean()]).detach()
            loss.backward()
            optimizer.step()
            return both

        losses, surprises = np.array([step().numpy() for _ in range(1000)]).T
        found, best = family.link(weights).detach().numpy(), family.formula(x.numpy())
        firsts = {"found": found.flat[0], "best": np.ravel(best)[0]}
        return {
            "path": [losses, surprises],
            "drift": np.ptp(losses - surprises),
            "gap": abs(found - best).max(),
            **firsts,
        }

    runs = kit.compare(trial, FAMILIES, seeds)
    loss_names = {name: "absolute error" if absolute else family.loss_name for name, family in FAMILIES.items()}

    figure, axes = kit.panels(3, height=2.9)
    for panel, name in zip(axes, FAMILIES):
        panel.set(title=name, xlabel="step", ylabel="mean over the sample")
        loss, surprise = runs["path"][name][0, :, :25]
        kit.curves(panel, range(25), {loss_names[name]: loss, "-log likelihood": surprise})

    def agrees(name: str) -> Claim:
        return Claim(
            f"For {name} data, {loss_names[name]} is the negative log-likelihood, up to a constant.",
            (runs["drift"][name] < 1e-4) & (runs["gap"][name] < 1e-3),
            f"Their difference changed by at most {runs['drift'][name].max():.1g} during the descent, which ended "
            f"within {runs['gap'][name].max():.1g} of the likeliest parameters.",
        )

    columns = {
        "By descent": (runs["found"], ".4f"),
        "By formula": (runs["best"], ".4f"),
        "Largest gap": (runs["gap"], ".0e"),
    }
    return Findings(
        f"Samples of {examples} are drawn from three distributions. Gradient descent fits each by lowering a loss, and "
        "is compared with the formula for the greatest likelihood: the sample's mean, or its share of each outcome.",
        [agrees(name) for name in FAMILIES],
        [
            Picture(
                "Two names for one curve", figure, "The first seed. The Gaussian's constant is log √(2π), or 0.92."
            ),
            kit.tabulate("The mean, or the chance of one outcome", "Family", columns),
        ],
    )

"""The output unit must be able to reach the targets, and the loss decides which errors matter.

The usual pairs are linear with squared error, sigmoid with binary cross-entropy, and softmax with cross-entropy. In
each, the gradient at the weighted sum is simply output - target. The control is `--scale 1 --wrong 0 --outliers 0`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Findings, NonNegative, Picture, Positive, Share

X = np.linspace(-2, 2, 200)[:, None]
OUTPUTS = {"linear": nn.Identity, "sigmoid": nn.Sigmoid}
CLASS_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross-entropy": F.cross_entropy,
    "squared error": lambda sums, labels: ((sums.softmax(1) - F.one_hot(labels, 10)) ** 2).sum(1).mean(),
}


def bump(x: Array) -> Array:
    return 0.1 + 0.8 * np.exp(-(x**2))


def regress(y: Array, output: str = "linear", loss: str = "mse") -> Array:
    model = nn.Sequential(kit.mlp([1, 8, 1], nn.Tanh), OUTPUTS[output]())
    optimizer = optim.Adam(model.parameters(), 0.03)
    kit.train(model, X, y, loss=loss, optimizer=optimizer, schedule="cosine", epochs=600, batch_size=None)
    return rv.predict(model, X)[:, 0]


@kit.study
def run(*, scale: Positive = 5.0, wrong: NonNegative = 10.0, outliers: Share = 0.15, seeds: Count = 3) -> Findings:
    """Which output unit and loss suit which task?

    Args:
        scale: The targets of the regression lie between 0 and this.
        wrong: The classifier starts out sure that every digit is a 0, by this much in its weighted sum.
        outliers: The share of the targets that are far too high.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits()
    truth = bump(X)[:, 0]

    def reach(output: str) -> dict[str, Any]:
        fit = regress(scale * bump(X), output)
        return {"fit": fit, "error": abs(fit / scale - truth).mean()}

    def resist(loss: str) -> dict[str, Any]:
        rng = kit.generator()
        seen = bump(X) + rng.normal(0, 0.05, X.shape) + rng.uniform(1, 2, X.shape) * (rng.random(X.shape) < outliers)
        fit = regress(seen, loss=loss.lower())
        return {"seen": seen, "fit": fit, "error": abs(fit - truth).mean()}

    def recover(loss: str) -> dict[str, Any]:
        model = kit.mlp([784, 10])
        model[0].bias.data[0] = wrong
        start, optimizer = kit.accuracy(model, test_x, test_y), optim.SGD(model.parameters(), 0.3)
        options = {"metrics": "accuracy", "validation": (test_x, test_y), "epochs": 5, "batch_size": 100}
        scores = kit.train(model, x, y, loss=CLASS_LOSSES[loss], optimizer=optimizer, **options)["val_accuracy"]
        return {"curve": [start, *scores], "first": scores[0], "last": scores[-1]}

    ranges, noisy = kit.compare(reach, OUTPUTS, seeds), kit.compare(resist, ["MSE", "MAE"], seeds)
    classes = kit.compare(recover, CLASS_LOSSES, seeds)
    (linear, sigmoid), (mse, mae) = ranges["error"].values(), noisy["error"].values()
    (entropy, squared), last = classes["first"].values(), classes["last"]

    figure, axes = kit.panels(4, columns=2, height=3)
    axes[0].set(title="Regression: the output's range", xlabel="x", ylabel="y")
    axes[0].plot(X, scale * truth, color="0.8", linestyle="-", linewidth=5, label="target")
    kit.curves(axes[0], X[:, 0], ranges["fit"])
    axes[1].set(title="Regression: outliers", xlabel="x", ylabel="y")
    axes[1].scatter(X, noisy["seen"]["MSE"][0], s=6, color="0.6")
    kit.curves(axes[1], X[:, 0], {loss: fits[0] for loss, fits in noisy["fit"].items()})
    z = rv.linspace(-8, 8, 161).requires_grad_()
    losses = {"cross-entropy": -F.logsigmoid(z), "squared error": (z.sigmoid() - 1) ** 2}
    axes[2].set(title="A sigmoid whose target is 1", xlabel="weighted sum", ylabel="size of the gradient")
    kit.curves(
        axes[2],
        z.detach().numpy(),
        {name: -rv.autograd.grad(loss.sum(), z)[0].numpy() for name, loss in losses.items()},
    )
    axes[3].set(title="Softmax from a wrong start", xlabel="epoch", ylabel="test accuracy", ylim=(0, 1))
    kit.curves(axes[3], range(6), classes["curve"])
    kit.percent(axes[3].yaxis)
    errors = {f"{name} output": error for name, error in ranges["error"].items()}
    errors |= {f"{name} with outliers": error for name, error in noisy["error"].items()}
    return Findings(
        f"A small network fits a bump of height {0.9 * scale:g} with a linear and a sigmoid output, then a bump with "
        f"{outliers:.0%} of outliers under squared error (MSE) and absolute error (MAE). A softmax layer learns 4,000 "
        "handwritten digits under two losses at one learning rate.",
        [
            Claim(
                "A sigmoid output cannot fit targets beyond 1, which a linear output fits to within 5% of their scale.",
                (linear < 0.05) & (sigmoid > 0.05),
                f"The sigmoid's mean error was {sigmoid.mean():.1%} of the scale, and the linear output's "
                f"{linear.mean():.1%}.",
            ),
            Claim(
                "Outliers drag a fit by MSE over three times as far as one by MAE.",
                mse > 3 * mae,
                f"The fits lay {mse.mean():.3f} and {mae.mean():.3f} from the true curve, on average.",
            ),
            Claim(
                "From a confident mistake, cross-entropy recovers sooner: one epoch puts it over 30 points ahead.",
                entropy > squared + 0.3,
                f"It had reached {entropy.mean():.1%} and squared error {squared.mean():.1%}. After five epochs "
                f"they had reached {last['cross-entropy'].mean():.1%} and {last['squared error'].mean():.1%}.",
            ),
        ],
        [
            Picture("Outputs and losses", figure, "Squared error has almost no gradient where a unit is most wrong."),
            kit.tabulate("Regression", "Fit", {"Mean error over the scale": (errors, ".3f")}),
            kit.tabulate(
                "Classification", "Loss", {"After 1 epoch": (classes["first"], ".1%"), "After 5": (last, ".1%")}
            ),
        ],
    )

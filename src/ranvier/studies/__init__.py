"""The claims of a first course in neural networks, each checked by an experiment of one file.

from ranvier.studies import batch_norm

batch_norm.run(depth=10)  # The result shows itself in a notebook, and prints as text.
"""

import importlib
from types import ModuleType

# In the order of a course. Described here, so that listing them imports none.
STUDIES = {
    "perceptron": "Convergence, XOR, and the Hebb and delta rules.",
    "cover": "How many random labels a hyperplane can separate.",
    "svm-margin": "The widest margin, support vectors and slack.",
    "likelihood": "The usual losses as negative log-likelihoods.",
    "random-surfer": "PageRank as a Markov chain, and what teleporting repairs.",
    "backpropagation": "One step in small numbers, checked and timed against finite differences.",
    "decision-regions": "The shapes that zero, one and two hidden layers can cut out.",
    "universal-approximation": "What one hidden layer can fit, and where it stops.",
    "depth": "Depth against width; plain against residual networks.",
    "output-and-loss": "Which output unit and loss suit which task.",
    "optimizers": "Paths down a valley, and ways out of local minima.",
    "batch-size": "On-line, mini-batch and full-batch descent.",
    "activations": "Saturation, sparsity and dying units.",
    "initialisation": "The signal and the gradient, layer by layer.",
    "gradient-clipping": "Exploding gradients, clipped by norm and by value.",
    "batch-norm": "Higher learning rates, and stored statistics.",
    "overfitting": "Bias and variance, and six remedies.",
    "validation": "Hold-out, k-fold, leave-one-out, and choosing on the test set.",
    "mc-dropout": "Dropout as an ensemble, and its spread as uncertainty.",
    "filters": "Feature maps by depth, padding and weight sharing.",
    "pixel-permutation": "Which networks care where a pixel is.",
    "long-memory": "A plain recurrent network against an LSTM.",
    "mode-collapse": "A GAN that forgets most of its data.",
    "replay-buffer": "Q-learning with and without experience replay.",
}


def load(name: str) -> ModuleType:
    """The module of the study with this name. Its `run` function takes the command's flags as arguments."""
    if name not in STUDIES:
        raise ValueError(f"There is no study called {name!r}. Choose among {list(STUDIES)}.")
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")

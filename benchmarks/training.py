"""One epoch on the 60,000 digits, against the same parameters, batches and Adam steps in PyTorch.

What is timed is the trainer that `MixtureClassifier.fit` runs, with its set-up, and without the EM before it.
"""

import math
import warnings
from functools import partial
from unittest import mock

import numpy as np
import torch
from inputs import digits
from sklearn.exceptions import ConvergenceWarning
from timing import Suite, agree
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from mixlib import MCE, MMP, GaussianMixture, Margin, MixtureClassifier
from mixlib.classify import train
from mixlib.classify.gradient import Objective
from mixlib.classify.model import Model, bayes_model
from mixlib.classify.train import Trainer
from mixlib.jit import Array

CASES = [  # criterion, components a class, rows a batch, whether the transforms are learned
    (MCE(), 8, 500, False),
    (MMP(), 8, 500, False),
    (Margin(), 8, 500, False),
    (Margin(), 16, 1000, True),
]


class Network(torch.nn.Module):
    """Class scores from orthogonal mixtures of one size. As in mixlib, parameters are steps from a start."""

    def __init__(self, start: Objective) -> None:
        super().__init__()
        classes, d = len(start.mixtures), start.means.shape[1]
        self.means, self.mean_unit, self.excess, self.floor = (
            torch.tensor(a).view(classes, -1, d)
            for a in (start.means, start.mean_unit, start.excess, start.floor)
        )
        self.log_weights = torch.tensor(start.log_weights).view(classes, -1)
        self.centres = torch.tensor(np.array([m.centre for m in start.mixtures]))
        self.transforms = torch.tensor(np.array(start.transforms))
        self.transform_unit = torch.tensor(start.transform_unit) if start.learn_transform else None
        self.log_lambda, self.t = torch.tensor(start.start.log_lambda), torch.tensor(start.start.t)
        self.step = torch.nn.ParameterDict({k: torch.tensor(v) for k, v in start.step.items() if v.size})

    def forward(self, X: Tensor) -> Tensor:
        step, transforms = self.step, self.transforms
        if "transforms" in step:
            transforms = transforms + self.transform_unit * step["transforms"]
        # One product transforms the batch for all classes, and two batched ones score all components.
        shifts = (transforms @ self.centres[..., None]).flatten(0, 1)
        Z = torch.addmm(-shifts, transforms.flatten(0, 1), X.T).view(*self.centres.shape, len(X))
        means = self.means + self.mean_unit * step["means"].view_as(self.means)
        precisions = 1 / (self.excess * step["spreads"].view_as(means).exp() + self.floor)
        log_weights = (self.log_weights + step["weights"].view_as(self.log_weights)).log_softmax(1)
        offsets = log_weights + ((precisions / math.tau).log() - precisions * means**2).sum(2) / 2
        joint = offsets[..., None].baddbmm(precisions * means, Z).baddbmm(precisions, Z.square(), alpha=-0.5)
        scores = self.log_lambda + self.t * joint.logsumexp(1).T
        return (scores * step["t"].exp() if "t" in step else scores) + step["lambda"]


def mean_loss(trainer: Trainer, scores: Tensor, codes: Tensor) -> Tensor:
    truth, priors = one_hot(codes, scores.shape[1]).bool(), torch.from_numpy(trainer.priors)
    if isinstance(trainer.criterion, MCE):
        lead = scores.masked_fill(truth, -math.inf).amax(1) - scores.gather(1, codes[:, None])[:, 0]
        return lead.sigmoid().mean()
    if isinstance(trainer.criterion, MMP):
        f = -torch.expm1(-scores.clamp(max=10).exp())
        return torch.where(truth, (f - 1) ** 2 / priors, f**2 / (1 - priors)).sum(1).mean()
    return cross_entropy(scores - trainer.criterion.margin * truth, codes)


def by_torch(trainer: Trainer, network: Network, X: Tensor, codes: Tensor) -> float:
    for parameter in network.parameters():
        parameter.detach().zero_()
    adam, total = torch.optim.Adam(network.parameters(), fused=True), 0.0
    batches = np.array_split(np.random.default_rng(0).permutation(len(X)), trainer.batches)
    for step, rows in enumerate(map(torch.from_numpy, batches)):
        rate = trainer.learning_rate * (1 + math.cos(math.pi * step / len(batches))) / 2
        adam.param_groups[0].update(lr=rate, eps=1e-9 / math.sqrt(1 - 0.999 ** (step + 1)))
        adam.zero_grad()
        loss = mean_loss(trainer, network(X.index_select(0, rows)), codes[rows])
        loss.backward()
        adam.step()
        total += loss.item() * len(rows) / len(X)
    return total


def by_mixlib(trainer: Trainer, model: Model, X: Array, codes: Array) -> tuple[Model, float]:
    return next(trainer.run(model, X, codes, np.random.default_rng(0)))


def main() -> None:
    suite, (X, y), fitted = Suite(__file__), digits(), {}
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows, codes = torch.from_numpy(X), torch.from_numpy(y)
    for criterion, k, batch, learn_transform in CASES:
        if k not in fitted:
            density = GaussianMixture(k, "orthogonal", max_iter=10, n_init=1)
            fitted[k] = MixtureClassifier(density, random_state=0).fit(X, y)
        priors, densities = fitted[k].priors_, list(fitted[k].densities_.values())
        start = bayes_model(densities, X, y, np.log(priors), criterion.sharpness)
        trainer = Trainer(criterion, priors, 1, len(X) // batch, 0.02, learn_transform)
        network = Network(Objective(start, criterion, priors, learn_transform))
        times, answers = suite.race(
            {
                "mixlib": partial(by_mixlib, trainer, start, X, y),
                "PyTorch": partial(by_torch, trainer, network, rows, codes),
            }
        )
        # The timed trainer skips negligible rows. It is the same trainer without that which must agree.
        with mock.patch.object(train, "NEGLIGIBLE", 0.0):
            model, loss = by_mixlib(trainer, start, X, y)
        agree("PyTorch's loss during the epoch, over ours", 1, answers["PyTorch"] / loss, 1e-3)
        ours, theirs = torch.from_numpy(model.scores(X[:5000])), network(rows[:5000]).detach()
        after = [mean_loss(trainer, scores, codes[:5000]).item() for scores in (ours, theirs)]
        agree("PyTorch's loss after the epoch, over ours", 1, after[1] / after[0], 1e-3)
        case = f"{type(criterion).__name__}{' with transforms' * learn_transform}, {k} components a class"
        timed = mean_loss(trainer, torch.from_numpy(answers["mixlib"][0].scores(X[:5000])), codes[:5000])
        note = f"batches of {batch:,}; skipping rows moves the final loss by {timed / after[0] - 1:+.2%}"
        suite.ratio(case, "PyTorch", times["mixlib"], times["PyTorch"], 3, note)
    suite.save()


if __name__ == "__main__":
    main()

"""The optimizer of both networks."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    """Adam, with a learning rate that falls to zero in the second half, which damps the last minibatches' noise.

    It calls torch's function. The class `torch.optim.Adam` imports torch's compiler, which takes longer than a fit.
    """

    def __init__(self, network: nn.Module, learning_rate: float, betas: tuple[float, float], n_steps: int) -> None:
        self._parameters: list[Tensor] = list(network.parameters())
        self._learning_rate = learning_rate
        self._betas = betas
        self._n_steps = n_steps
        self._first_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counters = [parameter.new_zeros(()) for parameter in self._parameters]

    def step(self, loss: Tensor, step: int) -> None:
        """Take step number `step` down the gradient of the loss."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        remaining = 1 - step / self._n_steps if self._n_steps else 0
        with torch.no_grad():
            adam(
                self._parameters,
                [gradient.contiguous() for gradient in gradients],
                self._first_moments,
                self._second_moments,
                max_exp_avg_sqs=[],
                state_steps=self._counters,
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=self._learning_rate * min(1, 2 * remaining),
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )

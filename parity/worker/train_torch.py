"""A torch.nn.Linear and a loss, fed by a DataLoader."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.data import DataLoader, TensorDataset


def train(loss: Any, activation: Any, features: Any, target: Any, weights: Any, batch: int, rate: float) -> Any:
    """The losses and the weight gradients that the reference's pipeline lists."""
    layer = torch.nn.Linear(features.shape[1], weights.shape[1]).to(weights)
    layer.load_state_dict({"weight": weights[:-1].T, "bias": weights[-1]})
    loader = DataLoader(TensorDataset(features, target), batch_size=batch)
    optimiser = torch.optim.SGD(layer.parameters(), lr=rate)

    def step(x: Any, y: Any) -> Any:
        optimiser.zero_grad()
        value = loss(activation(layer(x)), y)
        value.backward()
        return value.detach()

    losses, matrices = [], []
    for x, y in loader:
        losses.append(step(x, y))
        matrices.append(torch.vstack([parameter.grad.t() for parameter in layer.parameters()]))
    losses.append(step(features, target))
    running = 0
    for x, y in loader:
        running += step(x, y) * len(x)
        optimiser.step()
    matrices.append(torch.vstack([parameter.t() for parameter in layer.parameters()]))
    return torch.stack([*losses, running / len(features)]), torch.stack(matrices)

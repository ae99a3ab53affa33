"""Keller Jordan's Muon update. PyTorch's own works in bfloat16, which most processors do slowly."""

import torch
from torch import Tensor

MOMENTUM = 0.95


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def apply_muon_step(
    matrices: list[Tensor], momenta: list[Tensor], learning_rate: float, weight_decay: float
) -> None:
    with torch.no_grad():
        for matrix, momentum in zip(matrices, momenta, strict=True):
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalise_matrix(matrix.grad.lerp(momentum, MOMENTUM))
            matrix -= learning_rate * (update + weight_decay * matrix)
            matrix.grad = None

"""Products with sparse matrices, and the few other tensor operations that the whole model shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from threadpoolctl import ThreadpoolController
from torch import Tensor

CPU = torch.device("cpu")
# Finite, so that a row that is barred everywhere still has an answer.
_BARRED = 1e4
# Entries of a matrix from which its products are shared among threads.
_WORTH_THREADS = 200_000
# Rows whose intermediate results still fit into the processor's cache.
_CHUNK = 50_000
# A GPU adds up a row in one thread, so it takes longer rows in pieces of this many entries.
_PIECE = 512
_threads: ContextVar[int] = ContextVar("threads")


@contextmanager
def one_thread() -> Iterator[None]:
    """Add up over cells in one order, so that the labels do not depend on the number of threads."""
    threads = torch.get_num_threads()
    token = _threads.set(threads)
    torch.set_num_threads(1)
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)
        _threads.reset(token)


@contextmanager
def all_threads() -> Iterator[None]:
    """Within `one_thread`, use the threads again. This is for work in which each cell has its own sums."""
    threads = torch.get_num_threads()
    torch.set_num_threads(_threads.get(threads))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


class SparseMatrix:
    """A constant sparse matrix on a device. Gradients pass through `matrix @ values`."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self.matrix = matrix
        self.device = device
        starts = matrix.indptr
        self._sum_of_pieces = None
        if device.type == "cuda" and np.diff(starts).max(initial=0) > _PIECE:
            starts, sum_of_pieces = _cut_rows(starts)
            self._sum_of_pieces = SparseMatrix(sum_of_pieces, device)
        self._columns = torch.as_tensor(matrix.indices, device=device)
        self._starts = torch.as_tensor(starts.astype(matrix.indices.dtype), device=device)
        self._weights = torch.as_tensor(matrix.data, dtype=torch.float32, device=device)

    @cached_property
    def transposed(self) -> SparseMatrix:
        """Return the transpose."""
        return SparseMatrix(self.matrix.T.tocsr(), self.device)

    def __matmul__(self, values: Tensor) -> Tensor:
        return _Product.apply(self, values) if values.requires_grad else self.multiply(values)

    def multiply(self, values: Tensor) -> Tensor:
        """Return the product, without a gradient."""
        threads = all_threads() if self.matrix.nnz > _WORTH_THREADS else nullcontext()
        with threads:
            # This is a CSR product that every device has, and it is faster than torch's sparse one.
            product = torch.nn.functional.embedding_bag(
                self._columns,
                values.detach().contiguous(),
                self._starts,
                mode="sum",
                per_sample_weights=self._weights,
                include_last_offset=True,
            )
        return self._sum_of_pieces.multiply(product) if self._sum_of_pieces else product

    def repeat(self, values: Tensor, times: int) -> Tensor:
        """Multiply several times."""
        for _ in range(times):
            values = self @ values
        return values


def _cut_rows(starts: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Cut the rows of a CSR matrix into pieces. Return where those start, and rows × pieces, which adds them up."""
    cuts = np.union1d(starts, np.arange(0, starts[-1], _PIECE))
    pieces = np.arange(len(cuts) - 1)
    return cuts, sparse.csr_array((np.ones(len(pieces)), pieces, np.searchsorted(cuts, starts)))


class _Product(torch.autograd.Function):
    """The gradient of a product is one with the transpose, which is far quicker than that of `embedding_bag`."""

    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, values: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix.multiply(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.transposed.multiply(gradient)


def in_chunks(of_rows: Callable[[slice], Tensor], n_rows: int) -> Tensor:
    """Compute a result a run of rows at a time, which is several times faster for a large sample."""
    if n_rows <= _CHUNK:
        return of_rows(slice(None))
    return torch.cat([of_rows(slice(first, first + _CHUNK)) for first in range(0, n_rows, _CHUNK)])


def row_means(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale the rows of a sparse matrix to sum to 1. Empty rows stay empty."""
    totals = np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    values = (matrix.data / totals).astype(np.float32)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def shares(mass: Tensor) -> Tensor:
    """Scale rows to sum to 1. Empty rows stay empty."""
    return mass / mass.sum(dim=-1, keepdim=True).clamp_min(1e-12)


def softmax(logits: Tensor, barred: Tensor | None = None) -> Tensor:
    """Return the softmax of each row, over the entries that are not barred."""
    if barred is not None:
        logits = logits - _BARRED * barred
    # torch's own is slow on narrow rows, and its denormal numbers would slow every later product.
    peak = logits.detach().amax(dim=1, keepdim=True)
    odds = (logits - peak).clamp_(min=-25).exp_()
    return odds / odds.sum(dim=1, keepdim=True)


def one_hot(labels: np.ndarray | Tensor) -> Tensor:
    """Return rows × labels, with a 1 at each row's label."""
    labels = torch.as_tensor(labels).long()
    return torch.eye(int(labels.max()) + 1, device=labels.device)[labels]


def to_numpy(values: Tensor) -> np.ndarray:
    """Return a small tensor as an array of doubles."""
    return values.detach().cpu().numpy().astype(np.float64)

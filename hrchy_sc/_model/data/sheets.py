"""Cell types that form sheets one or two cells thick, such as a simple epithelium.

Averaging would drown a sheet in what lies on its two sides, so its cells are cut loose from all others.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .. import constants


def sheet_types(types: sparse.csr_array, near: sparse.csr_array, wide: sparse.csr_array) -> np.ndarray:
    """Say which types lie mostly in long chains, and thin out right beside them.

    `near` and `wide` are the two walks. A type that is strewn about is as frequent among its cells' wide neighbours
    as among their near ones, and one that forms regions is the majority of both.
    """
    n_cells = np.maximum(types.sum(axis=0), 1e-9)

    def own_type_share(walk: sparse.csr_array) -> np.ndarray:
        """Return, for each type, its share among the neighbours of its own cells."""
        return (walk @ types).multiply(types).sum(axis=0) / n_cells

    near_share = own_type_share(near)
    wide_share = own_type_share(wide)
    thin = (wide_share < 0.5) & (near_share > constants.SHEET * wide_share)
    in_long_chain = _chain_sizes(types, near, thin) >= 2 * constants.NEAR
    share_in_chains = in_long_chain @ types / n_cells
    return thin & (share_in_chains > 0.5)


def in_sheets(types: sparse.csr_array, near: sparse.csr_array, chosen: np.ndarray) -> np.ndarray:
    """Say which cells lie in a chain of one of the chosen types."""
    return _chain_sizes(types, near, chosen) >= constants.NEAR


def _chain_sizes(types: sparse.csr_array, near: sparse.csr_array, chosen: np.ndarray) -> np.ndarray:
    """Return how many cells of its own type each cell is linked to through near neighbours, if that type is chosen."""
    entries = types.tocoo()
    counted = (entries.data == 1) & chosen[entries.col]
    own_type = np.full(types.shape[0], -1)
    own_type[entries.row[counted]] = entries.col[counted]

    edges = near.tocoo()
    alike = (own_type[edges.row] == own_type[edges.col]) & (own_type[edges.row] >= 0)
    links = sparse.coo_array((edges.data[alike], (edges.row[alike], edges.col[alike])), shape=near.shape)
    _, chain = connected_components(links, directed=False)
    return np.bincount(chain)[chain]

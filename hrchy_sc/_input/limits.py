"""The stated limits on size. `docs/limits.md` repeats them."""

import psutil

from hrchy_sc._messages import InputError

MAX_TYPES = 2000
MAX_STRUCTURES = 200
MAX_LEVELS = 6
MAX_SMOOTHING = 20
MAX_FITS = 10_000
MAX_EDGES = 1_000_000_000
"""Cells × `n_neighs`. Both directions of that many edges still have 32-bit indices."""

# Peak bytes while the graph is built, for each of cells × neighbours; and while a sample is labelled, for each of
# cells × (types + structures).
_BYTES_PER_EDGE = 24
_BYTES_PER_ENTRY = 24


def check_types(count: int) -> None:
    """Refuse more types than a neighbourhood's composition can be estimated over."""
    if count > MAX_TYPES:
        raise InputError(f"There are {count:,} cell types, and the limit is {MAX_TYPES:,}. Use a coarser annotation.")


def check_edges(cells: int, n_neighs: int) -> None:
    """Refuse a graph that cannot be held."""
    limit = min(MAX_EDGES, psutil.virtual_memory().total // _BYTES_PER_EDGE)
    if cells * n_neighs > limit:
        raise InputError(
            f"{cells:,} cells with {n_neighs:,} neighbours each make {cells * n_neighs:,} edges, and the limit on this "
            f"machine is {limit:,}. Lower `n_neighs`, or keep each sample in a file and use `hs.batch.run`."
        )


def check_sample(cells: int, types: int, structures: int) -> None:
    """Refuse a sample whose compositions cannot be held."""
    limit = psutil.virtual_memory().total // _BYTES_PER_ENTRY // (types + structures)
    if cells > limit:
        raise InputError(
            f"A sample has {cells:,} cells, and with {types:,} types the limit on this machine is {limit:,}. "
            "Use coarser cell types, or split the sample."
        )

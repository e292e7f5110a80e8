"""`datasets.hypothalamus`."""

from anndata import AnnData

from hrchy_sc._input.build import UNIT
from hrchy_sc.io import read_cytocommunity

from ._download import fetch

_SAMPLE = "bregma-0.14"


def hypothalamus() -> AnnData:
    """Load a section of the mouse hypothalamus: MERFISH, 5,926 cells, 15 types (Moffitt et al., Science 2018).

    Returns
    -------
    `obs` has `"sample"`, `"cell_type"`, and in `"truth_CN"` nine nuclei, as annotated by the authors of
    CytoCommunity. Coordinates are in µm.

    Examples
    --------
    >>> adata = hs.datasets.hypothalamus()  # doctest: +SKIP
    """
    files = fetch(f"{_SAMPLE}_Coordinates.txt", f"{_SAMPLE}_CellTypeLabel.txt", f"{_SAMPLE}_fineGT.txt")
    adata = read_cytocommunity(files[0].parent, samples=[_SAMPLE])
    adata.uns[UNIT] = "µm"
    return adata

"""`datasets.visium_breast`."""

from anndata import AnnData

from hrchy_sc._input.build import UNIT
from hrchy_sc.io import read_cytocommunity

from ._download import fetch

_SAMPLE = "V1_Breast_Cancer_Block_A_Section_1"


def visium_breast() -> AnnData:
    """Load a breast cancer section: Visium, 3,798 spots (10x Genomics), deconvolved by the paper's authors with RCTD.

    Returns
    -------
    `obsm["proportions"]` has the fractions of nine cell types. Coordinates are in pixels.

    Examples
    --------
    >>> adata = hs.datasets.visium_breast()  # doctest: +SKIP
    """
    files = fetch(f"{_SAMPLE}_Coordinates.txt", f"{_SAMPLE}_NodeAttr.txt", f"{_SAMPLE}_NodeName.txt")
    adata = read_cytocommunity(files[0].parent, samples=[_SAMPLE])
    adata.uns[UNIT] = "px"
    return adata

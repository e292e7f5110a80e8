"""Where in an AnnData the inputs of a fit or a prediction are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from anndata import AnnData

from .layout import BatchKey, LibraryKey

CELL_TYPE = "cell_type"


@dataclass(frozen=True, kw_only=True)
class Keys:
    """The options of `tl.hierarchy` that name slots. None is not given."""

    cell_type_key: str | None = None
    proportions_key: str | None = None
    use_rep: str | None = None
    layer: str | None = None
    guide_key: str | None = None
    spatial_key: str | None = None
    library_key: LibraryKey = None
    batch_key: BatchKey = None
    table_key: str | None = None

    @property
    def names_types(self) -> bool:
        """Say whether cell types or fractions are named."""
        return self.cell_type_key is not None or self.proportions_key is not None

    @property
    def names_expression(self) -> bool:
        """Say whether expression or an embedding is named."""
        return self.use_rep is not None or self.layer is not None

    def completed(self) -> Self:
        """Fill in the usual slots: `X` for a layer, and the column of cell types where nothing else is named."""
        if self.names_expression:
            return replace(self, use_rep=self.use_rep or "X")
        if self.names_types:
            return self
        return replace(self, cell_type_key=CELL_TYPE)

    def like(self, fitted: Mapping[str, Any], adata: AnnData) -> Self:
        """Fill in what is not given from the parameters of a fit."""
        inherited: dict[str, Any] = {}
        if not self.names_types:
            inherited["cell_type_key"] = fitted.get("cell_type_key")
            inherited["proportions_key"] = fitted.get("proportions_key")
        if not self.names_expression:
            inherited["use_rep"] = fitted.get("use_rep")
            if fitted.get("layer", "") in adata.layers:
                inherited["layer"] = fitted["layer"]
        if fitted.get("guide_key") in adata.obs:
            inherited["guide_key"] = fitted["guide_key"]
        if self.library_key is None and fitted.get("library_key") in adata.obs:
            inherited["library_key"] = fitted["library_key"]
        if self.batch_key is None and "batch_key" in fitted:
            if not fitted["batch_key"]:  # a saved False is read back as numpy's
                inherited["batch_key"] = False
            elif fitted["batch_key"] in adata.obs:
                inherited["batch_key"] = fitted["batch_key"]
        if self.spatial_key is None and fitted["spatial_key"] in adata.obsm:
            inherited["spatial_key"] = fitted["spatial_key"]
        return replace(self, **inherited)

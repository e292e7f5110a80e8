"""The whole cohort, put together from the summaries of its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._result.markers import markers_of_levels
from hrchy_sc._result.result import KEY, ROW_SIZES
from hrchy_sc._result.tree import ancestors_in
from hrchy_sc._stats.markers import Sums
from hrchy_sc.pl._page.data import MapSample

from ._outputs import Summary
from ._quality import with_remarks

_SAMPLE = ["file", "sample"]


@dataclass(frozen=True)
class CohortTables:
    """The tables of a run. None of them grows with the number of cells."""

    summaries: Sequence[Summary]
    record: Mapping[str, Any]

    @property
    def levels(self) -> list[str]:
        """Return the levels, finest first."""
        return list(self.record["tree"].columns)

    @cached_property
    def _counted(self) -> pd.DataFrame:
        table = pd.concat([summary.composition for summary in self.summaries], ignore_index=True)
        return table.astype({"sample": str, "structure": str})

    @cached_property
    def ancestors(self) -> pd.DataFrame:
        """Return a row for each finest structure that has cells, with its structure at each level."""
        finest = self.levels[0]
        table = ancestors_in(self.record["tree"])
        present = self._counted.loc[self._counted["level"] == finest, "structure"]
        return table[table[finest].isin(present)].reset_index(drop=True)

    @cached_property
    def composition(self) -> pd.DataFrame:
        """Return the shares, also of the structures that a whole file lacks, since their zeros count."""
        top_down = [(level, name) for level in self.levels[::-1] for name in self.ancestors[level].unique()]
        parents = self._counted[["level", "structure", "parent"]].drop_duplicates()
        structures = pd.DataFrame(top_down, columns=["level", "structure"]).merge(parents)
        table = self._counted[_SAMPLE].drop_duplicates().merge(structures, how="cross").merge(self._counted, how="left")
        table = table.fillna({"n_cells": 0, "fraction": 0}).astype({"n_cells": int})
        of_parent = table.groupby([*_SAMPLE, "level", "parent"])["n_cells"].transform("sum")
        return table.assign(fraction_of_parent=table["n_cells"] / of_parent, present=table["present"].eq(True))

    @cached_property
    def counts(self) -> np.ndarray:
        """Return samples × finest structures of cells."""
        finest = self.composition[self.composition["level"] == self.levels[0]]
        return finest["n_cells"].to_numpy().reshape(-1, len(self.ancestors))

    @cached_property
    def enrichment(self) -> pd.DataFrame | None:
        """Return the enrichment of cell types in each sample, if there are any."""
        tables = [summary.enrichment for summary in self.summaries if summary.enrichment is not None]
        return pd.concat(tables, ignore_index=True) if tables else None

    @cached_property
    def markers(self) -> pd.DataFrame | None:
        """Return the markers of all levels, after a fit on genes."""
        sums = [summary.gene_sums for summary in self.summaries if summary.gene_sums]
        if not sums:
            return None
        components = self.record["programs"]["components"]
        ancestors = ancestors_in(self.record["tree"])
        return markers_of_levels(Sums.join(sums), ancestors, pd.Index(components["genes"]), components["kind"])

    @cached_property
    def type_counts(self) -> pd.DataFrame:
        """Return the finest structures × cell types."""
        table = pd.concat([summary.type_counts for summary in self.summaries]).groupby(level=0).sum()
        return table.reindex(self.ancestors[self.levels[0]], fill_value=0)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Return each sample's name in the cohort, its patient, its measures and what is odd about it."""
        table = pd.concat([summary.samples for summary in self.summaries], ignore_index=True)
        repeated = table["sample"].duplicated(keep=False)
        table.insert(2, "name", table["sample"].mask(repeated, table["file"] + ": " + table["sample"]))
        table["patient"] = table["patient"].where(table["patient"].notna(), table["name"])
        types = None
        if self.enrichment is not None:
            finest = self.enrichment[self.enrichment["level"] == self.levels[0]].astype({"sample": str})
            by_type = finest.groupby([*_SAMPLE, "cell_type"], observed=True)["n_cells"].sum().unstack(fill_value=0)
            types = by_type.reindex(pd.MultiIndex.from_frame(table[_SAMPLE]), fill_value=0).to_numpy(float)
        return with_remarks(table, self.counts / self.counts.sum(axis=1, keepdims=True), types)

    @property
    def map_samples(self) -> list[MapSample]:
        """Return the samples of the interactive map, under their names in the cohort."""
        samples = [sample for summary in self.summaries for sample in summary.map_samples]
        return [replace(sample, name=name) for sample, name in zip(samples, self.samples["name"], strict=True)]

    def as_result(self) -> AnnData:
        """Return a result with a row for each sample and finest structure, on which the tools for shares work."""
        sample, structure = np.nonzero(self.counts)
        obs = pd.DataFrame({"sample": self.samples["name"].to_numpy()[sample]})
        obs["patient"] = self.samples["patient"].to_numpy()[sample]
        for level, names in self.ancestors.items():
            obs[level] = pd.Categorical(names.to_numpy()[structure], names.unique())
        obs[ROW_SIZES] = self.counts[sample, structure]
        record = {**self.record, "params": {**self.record["params"], "library_key": "sample"}}
        return AnnData(obs=obs.set_axis(obs.index.astype(str)), uns={KEY: record})

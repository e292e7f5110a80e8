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

_SAMPLE_COLUMNS = ["file", "sample"]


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
    def _file_compositions(self) -> pd.DataFrame:
        table = pd.concat([summary.composition for summary in self.summaries], ignore_index=True)
        return table.astype({"sample": str, "structure": str})

    @cached_property
    def ancestors(self) -> pd.DataFrame:
        """Return a row for each finest structure that has cells, with its structure at each level."""
        finest = self.levels[0]
        table = ancestors_in(self.record["tree"])
        present = self._file_compositions.loc[self._file_compositions["level"] == finest, "structure"]
        return table[table[finest].isin(present)].reset_index(drop=True)

    @cached_property
    def composition(self) -> pd.DataFrame:
        """Return each sample's share of every structure, with zeros for the structures that its whole file lacks."""
        observed = self._file_compositions
        coarsest_first = [(level, name) for level in reversed(self.levels) for name in self.ancestors[level].unique()]
        parents = observed[["level", "structure", "parent"]].drop_duplicates()
        structures = pd.DataFrame(coarsest_first, columns=["level", "structure"]).merge(parents)
        samples = observed[_SAMPLE_COLUMNS].drop_duplicates()

        all_pairs = samples.merge(structures, how="cross")
        table = all_pairs.merge(observed, how="left")
        table = table.fillna({"n_cells": 0, "fraction": 0}).astype({"n_cells": int})
        cells_in_parent = table.groupby([*_SAMPLE_COLUMNS, "level", "parent"])["n_cells"].transform("sum")
        table["fraction_of_parent"] = table["n_cells"] / cells_in_parent
        table["present"] = table["present"].eq(True)  # the added rows have NaN
        return table

    @cached_property
    def counts(self) -> np.ndarray:
        """Return the numbers of cells, as samples × finest structures."""
        finest = self.composition[self.composition["level"] == self.levels[0]]
        return finest["n_cells"].to_numpy().reshape(-1, len(self.ancestors))

    @property
    def shares(self) -> np.ndarray:
        """Return `counts` as shares of each sample."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)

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
        """Return the numbers of cells, as finest structures × cell types."""
        table = pd.concat([summary.type_counts for summary in self.summaries]).groupby(level=0).sum()
        return table.reindex(self.ancestors[self.levels[0]], fill_value=0)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Return each sample's name in the cohort, its patient, its measures and what is odd about it."""
        table = pd.concat([summary.samples for summary in self.summaries], ignore_index=True)
        is_repeated = table["sample"].duplicated(keep=False)
        name_with_file = table["file"] + ": " + table["sample"]
        table.insert(2, "name", table["sample"].mask(is_repeated, name_with_file))
        table["patient"] = table["patient"].where(table["patient"].notna(), table["name"])
        return with_remarks(table, self.shares, self._types_in_samples(table))

    def _types_in_samples(self, samples: pd.DataFrame) -> np.ndarray | None:
        """Return the numbers of cells, as these samples × cell types, if there are types."""
        if self.enrichment is None:
            return None
        finest = self.enrichment[self.enrichment["level"] == self.levels[0]].astype({"sample": str})
        n_cells = finest.groupby([*_SAMPLE_COLUMNS, "cell_type"], observed=True)["n_cells"].sum()
        sample_order = pd.MultiIndex.from_frame(samples[_SAMPLE_COLUMNS])
        return n_cells.unstack(fill_value=0).reindex(sample_order, fill_value=0).to_numpy(float)

    @property
    def map_samples(self) -> list[MapSample]:
        """Return the samples of the interactive map, under their names in the cohort."""
        samples = [sample for summary in self.summaries for sample in summary.map_samples]
        return [replace(sample, name=name) for sample, name in zip(samples, self.samples["name"], strict=True)]

    def as_result(self) -> AnnData:
        """Return a small stand-in for the cohort's result, for the tools that need only the structures' shares.

        It has a row for each pair of a sample and a finest structure, weighted by its number of cells.
        """
        sample_index, structure_index = np.nonzero(self.counts)
        obs = pd.DataFrame({"sample": self.samples["name"].to_numpy()[sample_index]})
        obs["patient"] = self.samples["patient"].to_numpy()[sample_index]
        for level, names in self.ancestors.items():
            obs[level] = pd.Categorical(names.to_numpy()[structure_index], categories=names.unique())
        obs[ROW_SIZES] = self.counts[sample_index, structure_index]
        obs.index = obs.index.astype(str)
        params = {**self.record["params"], "library_key": "sample"}
        record = {**self.record, "params": params}
        return AnnData(obs=obs, uns={KEY: record})

"""The input files. A source is small enough to send to a worker, which reads the file itself."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import anndata as ad

from hrchy_sc import io
from hrchy_sc._input.build import PROPORTIONS
from hrchy_sc._input.cell_types import TYPE_COLUMN
from hrchy_sc._input.container import Data, read_slots, table_of
from hrchy_sc._input.graph import Recipe
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import CELL_TYPE, Keys
from hrchy_sc._input.layout import coordinates_in_obs
from hrchy_sc._messages import InputError, listing
from hrchy_sc.io._counts import is_10x
from hrchy_sc.io._output_folders import is_zarr, sample_name
from hrchy_sc.io._second_table import SecondTable
from hrchy_sc.io._table import stem

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, kw_only=True)
class FileKeys(Keys):
    """Where each file has its inputs."""

    read_options: Mapping[str, Any]

    def second_tables(self) -> dict[str, Path]:
        """Return the tables that are joined to the files, by option. A worker may have another working folder."""
        given = {name: self.read_options.get(name) for name in ("cell_types", "proportions", "counts")}
        return {name: Path(path).absolute() for name, path in given.items() if isinstance(path, str | os.PathLike)}


@dataclass(frozen=True)
class Source:
    """One file, zarr store or output folder."""

    path: Path
    name: str
    """What its outputs are called."""
    keys: FileKeys
    own_folder: bool
    """Whether its outlines need a folder, since "<name>_<sample>" could be the name of another file's."""

    @property
    def is_table(self) -> bool:
        """Say whether it is read by `io.read_cells`."""
        return not is_zarr(self.path) if self.path.is_dir() else self.path.suffix.lower() != ".h5ad"

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Say which file an error is about."""
        try:
            yield
        except InputError as error:
            raise InputError(str(error) if self.path.name in str(error) else f"{self.path.name}: {error}") from error

    def read(self, whole: bool) -> Data:
        """Read the file, with its expression matrices only if `whole` or if they are named."""
        if self.is_table:
            types, samples = self.keys.cell_type_key, self.keys.library_key or None
            return io.read_cells(self.path, cell_type_key=types, library_key=samples, **self.keys.read_options)
        if (self.path / "tables").is_dir():
            from spatialdata import read_zarr

            return read_zarr(self.path)
        if whole or self.keys.use_rep == "X" or self.keys.layer:
            adata = ad.read_zarr(self.path) if self.path.is_dir() else ad.read_h5ad(self.path)
        else:
            adata = ad.AnnData(**read_slots(self.path, ("obs", "obsm", "obsp", "uns")))
        if columns := self.keys.read_options.get("coordinate_keys"):
            adata.obsm[self.keys.spatial_key or "spatial"] = coordinates_in_obs(adata, columns)
        return adata

    def inputs(self, data: Data, recipe: Recipe | None = None, fitted: Mapping[str, Any] | None = None) -> Inputs:
        """Validate the inputs. A `recipe` replaces any stored graph; `fitted` has the parameters of a reference."""
        inputs = self._inputs(data, recipe, fitted)
        return replace(inputs, graph=inputs.graph.without_distances())

    def _inputs(self, data: Data, recipe: Recipe | None, fitted: Mapping[str, Any] | None) -> Inputs:
        adata = table_of(data, self.keys.table_key)
        keys = Keys(**{field.name: getattr(self.keys, field.name) for field in fields(Keys)})
        if keys.guide_key not in adata.obs:  # only some files may be annotated
            keys = replace(keys, guide_key=None)
        if self.is_table:
            wants_types = fitted is None or bool({"cell_type_key", "proportions_key"} & {*fitted})
            keys = self._as_read(keys, adata, wants_types)
        if fitted is not None:
            return Inputs.like(fitted, data, keys)
        has_types = keys.names_types or any(TYPE_COLUMN.search(str(name)) for name in adata.obs)
        if not has_types and not keys.names_expression and self._has_genes(adata):
            data = data if adata.n_vars else self.read(whole=True)
            keys = replace(keys, use_rep="X")
        return Inputs.read(data, keys, recipe, rebuild=bool(recipe))

    def _as_read(self, keys: Keys, adata: ad.AnnData, wants_types: bool) -> Keys:
        """Return the usual names, which the reader has given to a table's columns."""
        if keys.library_key is not False:
            several = keys.library_key or adata.obs["sample"].nunique(dropna=False) > 1
            keys = replace(keys, library_key="sample" if several else None)
        named = keys.cell_type_key is not None or bool(self.keys.read_options.keys() & {"cell_types", "proportions"})
        if not wants_types or (keys.names_expression and not named):
            return keys
        if PROPORTIONS in adata.obsm and keys.cell_type_key is None:
            return replace(keys, proportions_key=PROPORTIONS)
        if CELL_TYPE not in adata.obs and adata.n_vars:
            return keys
        return replace(keys, cell_type_key=CELL_TYPE, proportions_key=None)

    def _has_genes(self, adata: ad.AnnData) -> bool:
        if adata.n_vars or self.is_table or (self.path / "tables").is_dir():
            return bool(adata.n_vars)
        return bool(len(read_slots(self.path, ("var",)).get("var", ())))


def sources_of(files: Files, keys: FileKeys) -> list[Source]:
    """Check that the files are there, and name them. Files of the same name are told apart by their folders."""
    paths = [Path(file).absolute() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"No such file: {listing(missing)}.")
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give at least one file, and each file once.")
    keys = replace(keys, read_options={**keys.read_options, **keys.second_tables()})
    if len(paths) > 1:
        _check_shared_tables(keys)
    for depth in range(max(len(path.parts) for path in paths)):
        names = [_name(path, depth) for path in paths]
        if len({name.casefold() for name in names}) == len(names):
            starts = {name[:end].casefold() for name in names for end, letter in enumerate(name) if letter == "_"}
            return [
                Source(path, name, keys, name.casefold() in starts) for path, name in zip(paths, names, strict=True)
            ]
    raise InputError("Two files differ only in their endings, so their outputs would have the same name. Rename one.")


def _name(path: Path, depth: int) -> str:
    """Return a file's name, with this many of its folders in front."""
    folders = path.parts[1:-1]
    own = sample_name(path) if path.is_dir() and not is_zarr(path) else stem(path)
    return "_".join([*folders[max(len(folders) - depth, 0) :], own])


def _check_shared_tables(keys: FileKeys) -> None:
    """Refuse a second table that would give the cells of every file the types of one."""
    options = {name: value for name, value in keys.read_options.items() if name in {"id_key", "encoding", "decimal"}}
    for path in keys.second_tables().values():
        if is_10x(path):
            raise InputError(f"{path.name} holds one sample's counts, so it cannot serve several files.")
        if not SecondTable(path, keys.cell_type_key, keys.library_key or None, **options).has_several_samples():
            raise InputError(f"To serve several files, {path.name} needs a column that names their samples.")


def input_paths(sources: Sequence[Source]) -> list[Path]:
    """Return every file that is read."""
    return [*(source.path for source in sources), *sources[0].keys.second_tables().values()]

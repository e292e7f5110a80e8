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
from hrchy_sc._messages import InputError, listing, warn
from hrchy_sc.io._counts import is_10x
from hrchy_sc.io._output_folders import is_zarr, sample_name
from hrchy_sc.io._second_table import SecondTable
from hrchy_sc.io._table import stem

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, kw_only=True)
class FileKeys(Keys):
    """The keys of a fit's inputs, and the options for reading tables. They are the same for all files."""

    read_options: Mapping[str, Any]

    def second_tables(self) -> dict[str, Path]:
        """Return the tables that are joined to the files, by the name of their option.

        The paths are absolute, because a worker may have another working directory.
        """
        paths = {}
        for option in ("cell_types", "proportions", "counts"):
            value = self.read_options.get(option)
            if isinstance(value, str | os.PathLike):
                paths[option] = Path(value).absolute()
        return paths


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
        """Say whether it is a table or an instrument's output folder, which `io.read_cells` reads."""
        if self.path.is_dir():
            return not is_zarr(self.path)
        return self.path.suffix.lower() != ".h5ad"

    @property
    def _is_spatialdata(self) -> bool:
        return (self.path / "tables").is_dir()

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put the file's name in front of any `InputError` that lacks it."""
        try:
            yield
        except InputError as error:
            message = str(error)
            if self.path.name not in message:
                message = f"{self.path.name}: {message}"
            raise InputError(message) from error

    def read(self, whole: bool) -> Data:
        """Read the file. An AnnData's expression matrices are left out unless `whole` is set or the keys name them."""
        keys = self.keys
        if self.is_table:
            return io.read_cells(
                self.path, cell_type_key=keys.cell_type_key, library_key=keys.library_key or None, **keys.read_options
            )
        if self._is_spatialdata:
            from spatialdata import read_zarr

            return read_zarr(self.path)
        if whole or keys.use_rep == "X" or keys.layer:
            adata = ad.read_zarr(self.path) if self.path.is_dir() else ad.read_h5ad(self.path)
        else:
            adata = ad.AnnData(**read_slots(self.path, ("obs", "obsm", "obsp", "uns")))
        coordinate_keys = keys.read_options.get("coordinate_keys")
        if coordinate_keys:
            adata.obsm[keys.spatial_key or "spatial"] = coordinates_in_obs(adata, coordinate_keys)
        return adata

    def inputs(self, data: Data, recipe: Recipe | None = None, fitted: Mapping[str, Any] | None = None) -> Inputs:
        """Validate what `read` returned.

        For a fit, a `recipe` replaces any stored graph. For a prediction, `fitted` has the reference's parameters.
        """
        adata = table_of(data, self.keys.table_key)
        keys = self._keys_for(adata, fitted)
        if fitted is not None:
            inputs = Inputs.like(fitted, data, keys)
        else:
            if self._defaults_to_expression(adata, keys):
                keys = replace(keys, use_rep="X")
                if not adata.n_vars:  # it was read without its matrices
                    data = self.read(whole=True)
            inputs = Inputs.read(data, keys, recipe, rebuild=recipe is not None)
        return replace(inputs, graph=inputs.graph.without_distances())

    def _keys_for(self, adata: ad.AnnData, fitted: Mapping[str, Any] | None) -> Keys:
        """Adapt the run's keys to this file."""
        keys = Keys(**{field.name: getattr(self.keys, field.name) for field in fields(Keys)})
        if keys.guide_key not in adata.obs:  # only some files may be annotated
            keys = replace(keys, guide_key=None)
        if not self.is_table:
            return keys

        # `io.read_cells` has stored the samples, types and fractions under standard names, whatever the table's were.
        if keys.library_key is not False:
            has_samples = keys.library_key or adata.obs["sample"].nunique(dropna=False) > 1
            keys = replace(keys, library_key="sample" if has_samples else None)
        if not self._needs_types(fitted):
            return keys
        if PROPORTIONS in adata.obsm and keys.cell_type_key is None:
            return replace(keys, proportions_key=PROPORTIONS)
        if CELL_TYPE not in adata.obs and adata.n_vars:
            return keys
        return replace(keys, cell_type_key=CELL_TYPE, proportions_key=None)

    def _needs_types(self, fitted: Mapping[str, Any] | None) -> bool:
        """Say whether the model is to read a table's cell types or fractions, and not only its expression."""
        if fitted is not None and "cell_type_key" not in fitted and "proportions_key" not in fitted:
            return False
        has_types_table = "cell_types" in self.keys.read_options or "proportions" in self.keys.read_options
        return self.keys.cell_type_key is not None or has_types_table or not self.keys.names_expression

    def _defaults_to_expression(self, adata: ad.AnnData, keys: Keys) -> bool:
        """Say whether to fit on `X`: no input is named, and the file has genes but nothing like cell types."""
        if keys.names_types or keys.names_expression:
            return False
        if any(TYPE_COLUMN.search(str(column)) for column in adata.obs):
            return False
        if adata.n_vars or self.is_table or self._is_spatialdata:
            return adata.n_vars > 0
        # An AnnData may have been read without its genes, so look in the file.
        genes = read_slots(self.path, ("var",)).get("var", ())
        return len(genes) > 0


def sources_of(files: Files, keys: FileKeys) -> list[Source]:
    """Check that the files exist, and give each a name for its outputs."""
    if isinstance(files, str | os.PathLike):
        files = [files]
    paths = [Path(file).absolute() for file in files]
    missing = [path for path in paths if not path.exists()]
    if missing:
        raise InputError(f"No such file: {listing(missing)}.")
    distinct_paths = {path.resolve() for path in paths}
    if not paths or len(distinct_paths) < len(paths):
        raise InputError("Give at least one file, and each file once.")

    keys = replace(keys, read_options={**keys.read_options, **keys.second_tables()})
    if len(paths) > 1:
        _check_shared_tables(keys)

    names = _unique_names(paths)
    prefixes = _prefixes(names)
    sources = [
        Source(path, name, keys, own_folder=name.casefold() in prefixes)
        for path, name in zip(paths, names, strict=True)
    ]
    second_tables = [path.name for path in keys.second_tables().values()]
    annotated = [source.path.name for source in sources if not source.is_table]
    if second_tables and 0 < len(annotated) < len(sources):
        warn(f"{listing(second_tables)} is joined to the tables of cells only, and not to {listing(annotated)}.")
    if second_tables and len(annotated) == len(sources):
        raise InputError(
            f"{listing(second_tables)} can only be joined to a table of cells, not to h5ad or zarr. Store its content "
            "in the AnnData, and name it with `cell_type_key`, `proportions_key` or `layer`."
        )
    return sources


def _unique_names(paths: Sequence[Path]) -> list[str]:
    """Name the files, with as few of their parent folders in front as make the names differ in more than case."""
    max_depth = max(len(path.parts) for path in paths)
    for n_folders in range(max_depth):
        names = [_name(path, n_folders) for path in paths]
        distinct_names = {name.casefold() for name in names}
        if len(distinct_names) == len(names):
            return names
    raise InputError("Two files differ only in their endings, so their outputs would have the same name. Rename one.")


def _name(path: Path, n_folders: int) -> str:
    """Return a file's name without its ending, with this many of its parent folders in front."""
    is_output_folder = path.is_dir() and not is_zarr(path)
    own_name = sample_name(path) if is_output_folder else stem(path)
    folders = path.parts[1:-1]
    nearest_folders = folders[-n_folders:] if n_folders else ()
    return "_".join([*nearest_folders, own_name])


def _prefixes(names: Sequence[str]) -> set[str]:
    """Return, in lower case, every start of a name that an underscore follows: "a" and "a_b" for "a_b_c"."""
    prefixes = set()
    for name in names:
        words = name.casefold().split("_")
        for n_words in range(1, len(words)):
            prefixes.add("_".join(words[:n_words]))
    return prefixes


def _check_shared_tables(keys: FileKeys) -> None:
    """Refuse a second table without a column of samples: it would be joined to the cells of every file alike."""
    options = {name: value for name, value in keys.read_options.items() if name in {"id_key", "encoding", "decimal"}}
    for path in keys.second_tables().values():
        if is_10x(path):
            raise InputError(f"{path.name} holds one sample's counts, so it cannot serve several files.")
        table = SecondTable(path, keys.cell_type_key, keys.library_key or None, **options)
        if not table.has_several_samples():
            raise InputError(f"To serve several files, {path.name} needs a column that names their samples.")


def input_paths(sources: Sequence[Source]) -> list[Path]:
    """Return the paths of the files and of their second tables."""
    files = [source.path for source in sources]
    second_tables = sources[0].keys.second_tables()
    return [*files, *second_tables.values()]

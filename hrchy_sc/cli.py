"""The command line. It only parses arguments, and imports nothing heavy before a command runs."""

import gc
import re
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import hrchy_sc as hs

app = typer.Typer(
    help="Find cellular neighborhoods (CNs) inside tissue compartments (TCs).",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _option(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, show_default=False, **more)


Files = Annotated[
    list[Path], typer.Argument(help="h5ad files, zarr stores, folders of Space Ranger or Xenium, or tables of cells.")
]
Out = Annotated[Path, _option("The folder for the results.")]
CellTypeKey = Annotated[str | None, _option("The column with the cell types.")]
ProportionsKey = Annotated[str | None, _option("For spots in h5ad or zarr: the fractions in obsm.")]
UseRep = Annotated[str | None, _option("Fit on expression: X, or an embedding in obsm.")]
Layer = Annotated[str | None, _option("The layer with the expression, in place of X.")]
LibraryKey = Annotated[str | None, _option("The column that names the samples in a file.")]
BatchKey = Annotated[str | None, _option("The column of patients or slides in a file. By default the samples.")]
OneTissue = Annotated[bool, _option("Treat each file as one tissue, whatever its columns suggest.", "--one-tissue")]
SpatialKey = Annotated[str | None, _option("For h5ad or zarr: the coordinates in obsm.")]
TableKey = Annotated[str | None, _option("For a SpatialData store: the table.")]
CoordinateKeys = Annotated[str | None, _option("The coordinate columns of a table or of obs, as in 'x,y'.")]
CellTypes = Annotated[Path | None, _option("For tables: a second table with the cell types.")]
Proportions = Annotated[Path | None, _option("For tables: a second table with the spots' fractions.")]
Counts = Annotated[Path | None, _option("For tables: a count matrix, as 10x h5, 10x folder or table.")]
IdKey = Annotated[str | None, _option("For tables: the column of cell IDs by which the second table is joined.")]
Decimal = Annotated[str | None, _option("For tables: the decimal mark, if it is in doubt.")]
Encoding = Annotated[str | None, _option("For tables: the text's encoding, if not UTF-8.")]
Clinical = Annotated[Path | None, _option("A table of patients or samples, for the report's tests.")]
ConditionKey = Annotated[str | None, _option("The clinical column whose groups are compared.")]
TimeKey = Annotated[str | None, _option("The clinical column with the follow-up time.")]
EventKey = Annotated[str | None, _option("The clinical column with 1 for an event and 0 for none.")]
Covariates = Annotated[str | None, _option("Clinical columns to adjust for, as in 'age,grade'.")]
Device = Annotated[str, typer.Option(help="cpu, cuda or auto.")]
Scheduler = Annotated[str | None, _option("The address of a dask scheduler to run on.")]
Overwrite = Annotated[bool, _option("Replace the outputs of an earlier run.", "--overwrite")]
Quiet = Annotated[bool, _option("Show no progress.", "--quiet")]


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder for demo.h5ad and demo.png.")] = Path("hrchy_demo"),
) -> None:
    """Fit a simulated tissue, and score the result against the planted truth."""
    with _plain_messages():
        from hrchy_sc.batch._demo import demo

        typer.echo(demo(out).to_string(index=False, float_format="{:.3f}".format))
        typer.echo(f"Wrote demo.h5ad and demo.png to {out}")


@app.command()
def run(
    context: typer.Context,
    files: Files,
    out: Out,
    n_cn: Annotated[int | None, _option("The most CNs. By default chosen from the data.")] = None,
    n_tc: Annotated[int | None, _option("The most TCs. By default chosen from the data.")] = None,
    levels: Annotated[str | None, _option("Any depth instead, finest first, as in 'CN=14,zone=5,TC=2'.")] = None,
    guide: Annotated[
        str | None, _option("Your own TCs: a column, a table of cell types and lineages, or QuPath's GeoJSON files.")
    ] = None,
    pixel_size: Annotated[float | None, _option("For GeoJSON: a pixel's side in the unit of the coordinates.")] = None,
    outside: Annotated[str | None, _option("For GeoJSON: a name for the cells outside the drawn regions.")] = None,
    support_runs: Annotated[int, typer.Option(help="Refits for the structures' support. 0 leaves it out.")] = 3,
    preset: Annotated[Literal["default", "paper"], typer.Option(help="'paper' is the published model.")] = "default",
    smoothing: Annotated[float | None, _option("A factor on the measured scale. Larger is smoother.")] = None,
    no_batches: Annotated[bool, _option("Give all samples one version of each structure.", "--no-batches")] = False,
    n_neighs: Annotated[int | None, _option("Build the graph with this many neighbours. Usually 20.")] = None,
    max_distance: Annotated[float | None, _option("Build the graph without longer edges.")] = None,
    rng: Annotated[int, typer.Option("--rng", "--seed", help="The seed.")] = 0,
    cell_type_key: CellTypeKey = None,
    proportions_key: ProportionsKey = None,
    use_rep: UseRep = None,
    layer: Layer = None,
    library_key: LibraryKey = None,
    one_tissue: OneTissue = False,
    batch_key: BatchKey = None,
    spatial_key: SpatialKey = None,
    table_key: TableKey = None,
    coordinate_keys: CoordinateKeys = None,
    cell_types: CellTypes = None,
    proportions: Proportions = None,
    counts: Counts = None,
    id_key: IdKey = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    clinical: Clinical = None,
    condition_key: ConditionKey = None,
    time_key: TimeKey = None,
    event_key: EventKey = None,
    covariates: Covariates = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Fit one model to all files, and write labels, tables, outlines and a report."""
    _call("run", context.params)


@app.command()
def predict(
    context: typer.Context,
    files: Files,
    reference: Annotated[Path, _option("An h5ad file or zarr store with a result, such as one that `run` wrote.")],
    out: Out,
    cell_type_key: CellTypeKey = None,
    proportions_key: ProportionsKey = None,
    use_rep: UseRep = None,
    layer: Layer = None,
    library_key: LibraryKey = None,
    one_tissue: OneTissue = False,
    batch_key: BatchKey = None,
    spatial_key: SpatialKey = None,
    table_key: TableKey = None,
    coordinate_keys: CoordinateKeys = None,
    cell_types: CellTypes = None,
    proportions: Proportions = None,
    counts: Counts = None,
    id_key: IdKey = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    clinical: Clinical = None,
    condition_key: ConditionKey = None,
    time_key: TimeKey = None,
    event_key: EventKey = None,
    covariates: Covariates = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Label new files with a saved result."""
    _call("predict", context.params)


def _call(function: str, given: dict[str, Any]) -> None:
    """Turn a command's options into those of the function in `hs.batch`, and call it."""
    options = {name: value for name, value in given.items() if value is not None}
    with _plain_messages():
        if options.pop("one_tissue"):
            options["library_key"] = False
        if options.pop("no_batches", False):
            options["batch_key"] = False
        for name in options.keys() & {"coordinate_keys", "covariates"}:
            options[name] = [key.strip() for key in options[name].split(",")]
        if "levels" in options:
            pairs = [re.fullmatch(r"\s*(.+?)\s*=\s*(\d+)\s*", part) for part in options["levels"].split(",")]
            if not all(pairs):
                raise hs.InputError("--levels must look like 'CN=14,zone=5,TC=2'.")
            options["levels"] = {pair[1]: int(pair[2]) for pair in pairs if pair}
        reading = options.keys() & {
            "coordinate_keys",
            "cell_types",
            "proportions",
            "counts",
            "id_key",
            "decimal",
            "encoding",
        }
        options["read_options"] = {name: options.pop(name) for name in reading}
        options["show_progress_bar"] = not options.pop("quiet")
        _load(function)(**options)
    typer.echo(f"Wrote {Path(options['out'], 'report.html')}")


def _load(function: str) -> Any:
    """Import a function of `hs.batch`. The garbage collector would spend a second on what the libraries create."""
    gc.disable()
    try:
        return getattr(hs.batch, function)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Print warnings and errors as single lines that name the shell's options. Clean up when told to stop."""

    def say(kind: str, message: object) -> None:
        text = str(message).replace("`library_key=False`", "--one-tissue")
        text = re.sub(
            r"`(\w+_keys?|use_rep|layer|guide|pixel_size|clinical|covariates|n_cn|n_tc|n_neighs|max_distance|smoothing|device|decimal|encoding|overwrite)(?:=([^`]*))?`",
            lambda match: f"--{match[1].replace('_', '-')} {match[2] or ''}".strip(),
            text,
        )
        typer.echo(f"{kind}: {' '.join(text.split())}", err=True)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("default", hs.HierarchyWarning)
            warnings.showwarning = lambda message, *_, **__: say("Warning", message)
            yield
    except (hs.InputError, OSError) as error:
        say("Error", error)
        raise typer.Exit(1) from error
    finally:
        signal.signal(signal.SIGTERM, previous)

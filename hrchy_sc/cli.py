"""The command line. It only parses arguments, and imports nothing heavy before a command runs."""

import gc
import re
import signal
import warnings
from collections.abc import Callable, Iterator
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

# Options that take a comma-separated list.
_LIST_OPTIONS = ("coordinate_keys", "covariates")
# Options of `io.read_cells`, which `hs.batch` takes together as `read_options`.
_READ_OPTIONS = ("coordinate_keys", "cell_types", "proportions", "counts", "id_key", "decimal", "encoding")
# A Python argument as messages quote it: `name` or `name=value`.
_QUOTED_ARGUMENT = (
    r"`(?P<name>\w+_keys?|use_rep|layer|guide|pixel_size|clinical|covariates|n_cn|n_tc|n_neighs|max_distance"
    r"|smoothing|device|decimal|encoding|overwrite)(?:=(?P<value>[^`]*))?`"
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

        scores = demo(out)
        typer.echo(scores.to_string(index=False, float_format="{:.3f}".format))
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


def _call(function_name: str, options: dict[str, Any]) -> None:
    """Call a function of `hs.batch` with a command's options."""
    with _plain_messages():
        arguments = _python_arguments(options)
        function = _import_function(function_name)
        function(**arguments)
    typer.echo(f"Wrote {Path(arguments['out'], 'report.html')}")


def _python_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Translate a command's options into keyword arguments. Those not given keep the function's defaults."""
    arguments = {name: value for name, value in options.items() if value is not None}

    arguments["show_progress_bar"] = not arguments.pop("quiet")
    if arguments.pop("one_tissue"):
        arguments["library_key"] = False
    if arguments.pop("no_batches", False):  # only `run` has it
        arguments["batch_key"] = False

    if "levels" in arguments:
        arguments["levels"] = _parse_levels(arguments["levels"])
    for name in _LIST_OPTIONS:
        if name in arguments:
            arguments[name] = [item.strip() for item in arguments[name].split(",")]

    read_options = {}
    for name in _READ_OPTIONS:
        if name in arguments:
            read_options[name] = arguments.pop(name)
    arguments["read_options"] = read_options
    return arguments


def _parse_levels(text: str) -> dict[str, int]:
    """Turn 'CN=14,TC=2' into {"CN": 14, "TC": 2}."""
    levels = {}
    for item in text.split(","):
        match = re.fullmatch(r"\s*(.+?)\s*=\s*(\d+)\s*", item)
        if match is None:
            raise hs.InputError("--levels must look like 'CN=14,zone=5,TC=2'.")
        name, count = match.groups()
        if name in levels:
            raise hs.InputError(f"--levels names {name!r} twice. Give each level its own name.")
        levels[name] = int(count)
    return levels


def _import_function(name: str) -> Callable[..., Any]:
    """Import a function of `hs.batch`, and with it the heavy libraries.

    The garbage collector would spend a second on the objects that they create, so it is paused during the import and
    skips those objects afterwards.
    """
    gc.disable()
    try:
        return getattr(hs.batch, name)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Print our warnings and errors as single lines, and hide the warnings of libraries.

    SIGTERM is treated as Ctrl-C, so that a terminated run also removes its temporary files.
    """
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("default", hs.HierarchyWarning)
            warnings.showwarning = lambda message, *_, **__: _print_message("Warning", message)
            yield
    except (hs.InputError, OSError) as error:
        _print_message("Error", error)
        raise typer.Exit(1) from error
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _print_message(kind: str, message: object) -> None:
    """Print a message on one line, with command line options in place of Python's argument names."""
    text = str(message).replace("`library_key=False`", "--one-tissue")
    text = re.sub(_QUOTED_ARGUMENT, _as_option, text)
    one_line = " ".join(text.split())
    typer.echo(f"{kind}: {one_line}", err=True)


def _as_option(argument: re.Match[str]) -> str:
    """Turn `n_cn=5` into --n-cn 5."""
    option = "--" + argument["name"].replace("_", "-")
    return f"{option} {argument['value']}" if argument["value"] else option

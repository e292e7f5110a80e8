"""What instruments and their software call the columns of a cell table."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hrchy_sc._messages import InputError, listing

from .names import simplified

# "{}" is the axis. Coordinates on the slide come before those within a field of view.
_AXES = (
    "center{}globalpx",  # CosMx
    "{}globalpx",
    "{}slidemm",
    "global{}",
    "{}global",
    "{}centroid",  # Xenium, MCMICRO
    "center{}",  # MERSCOPE
    "centroid{}um",  # QuPath
    "centroid{}px",
    "centroid{}",
    "cell{}position",  # inForm
    "atlas{}",  # QuPath with ABBA
    "locationcenter{}",  # CellProfiler
    "{}coordinate",
    "{}coord",
    "{}position",
    "pos{}",
    "{}um",
    "{}",
)
_ROW_AND_COLUMN = (("centroid1", "centroid0"), ("pxlcolinfullres", "pxlrowinfullres"), ("imagecol", "imagerow"))
_LOCAL = ("centerxlocalpx", "centerylocalpx")
_BOX: list[tuple[str, ...]] = [("xmin", "xmax"), ("ymin", "ymax")]  # HALO

TYPES = ("celltype", "celltypes", "phenotype", "classification", "firsttype", "annotation", "class", "cluster")
SAMPLES = ("sample", "sampleid", "samplename", "libraryid", "image", "imageid", "imagenumber", "imagelocation", "roi")
IDS = (
    "cellid",
    "objectid",
    "entityid",
    "barcode",
    "barcodes",
    "cell",
    "object",
    "objectnumber",
    "spotid",
    "id",
    "unnamed0",
)
FRACTION_PREFIX = re.compile(
    r"((frac|fraction|prop|proportion)[_ .]|(q05|q95|means?)_?cell_abundance_w_sf_)", re.IGNORECASE
)


def find(columns: Iterable[str], usual: Iterable[str], given: str | None = None) -> str | None:
    """Return the column that was named, which must be there, or else the first with one of the usual names."""
    columns = list(columns)
    if given in columns:
        return given
    wanted = usual if given is None else [simplified(given)]
    for name in wanted:
        matches = [column for column in columns if simplified(column) == name]
        if sorted(matches) == ["cell_ID", "cell_id"]:  # CosMx: the first starts again in each field of view
            return "cell_id"
        if len(matches) > 1:
            raise InputError(f"The columns {listing(matches)} have the same name but for case or spacing. Name one.")
        if matches:
            return matches[0]
    if given is not None:
        raise InputError(f"There is no column {given!r}. Columns: {listing(columns, 20)}.")
    return None


def find_named(columns: Iterable[str], given: str) -> str:
    """Return the column that was named, in any letter case or spacing. It must be there."""
    return str(find(columns, (), given))


def find_all(columns: Iterable[str], usual: Iterable[str]) -> list[str]:
    """Return the column of each usual name that is there, in the order of the names."""
    columns = list(columns)
    found = []
    for name in usual:
        found += [column for column in columns if simplified(column) == name]
    return found


def axes_in(columns: Sequence[str], given: Sequence[str] | None) -> list[list[str]]:
    """Return the columns of each axis: those that were named, or else those with known names."""
    if given:
        return [[find_named(columns, key)] for key in given]
    return find_axes(columns)


def find_axes(columns: Iterable[str]) -> list[list[str]]:
    """Return, for each axis, the columns whose mean is the coordinate. The list is empty if there are none."""
    columns = list(columns)
    present = {simplified(column) for column in columns}
    for convention in _axis_conventions():
        x_names, y_names = convention[:2]
        if not present.issuperset(x_names + y_names):
            continue
        axes = []
        for names in convention:
            if present.issuperset(names):  # z is optional
                axes.append([str(find(columns, [name])) for name in names])
        return axes
    return []


def _axis_conventions() -> Iterator[list[tuple[str, ...]]]:
    """Yield each known way to name coordinates, the preferred first: the names for x, for y and perhaps for z."""
    for pattern in _AXES:
        yield [(pattern.format(axis),) for axis in "xyz"]
    for x, y in (*_ROW_AND_COLUMN, _LOCAL):
        yield [(x,), (y,)]
    yield _BOX

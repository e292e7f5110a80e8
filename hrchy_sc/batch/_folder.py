"""The output folder, which gets all of its files or none."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hrchy_sc._messages import InputError, listing

from ._output_names import earlier_outputs


@contextmanager
def staged(
    out: Path, names: Iterable[str], inputs: Iterable[Path], overwrite: bool, replace_run: bool = True
) -> Iterator[tuple[Path, Path]]:
    """Yield a temporary folder for the outputs, and one for scratch files.

    On success the outputs move to `out`, and with `replace_run` all those of an earlier run are deleted. On failure
    `out` stays as it was.

    `names` are the files and folders that may be written, and `inputs` the paths that must never be overwritten.
    """
    out = out.absolute()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and the output needs a folder.")
    earlier = earlier_outputs(out) if replace_run else []
    planned = [out / name for name in names]
    targets = [path.resolve() for path in planned + earlier]
    _protect_inputs(out, targets, inputs)
    existing = [target.name for target in targets if target.exists()]
    if existing and not overwrite:
        raise InputError(f"{out} already has {listing(existing, 3)}. Choose another folder, or allow `overwrite`.")

    # On the disk of the output, so that moving is renaming and the workers of a cluster can reach it.
    nearest_existing = next(folder for folder in (out, *out.parents) if folder.exists())
    with tempfile.TemporaryDirectory(
        prefix=".hrchy_sc-", dir=nearest_existing, ignore_cleanup_errors=True
    ) as temporary:
        staging = Path(temporary, "ready")
        scratch = Path(temporary, "scratch")
        staging.mkdir()
        scratch.mkdir()
        yield staging, scratch
        _move_outputs(staging, out, earlier)


def _protect_inputs(out: Path, targets: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write into an input folder, or to replace an input."""
    for path in map(Path.resolve, inputs):
        contains_out = out.resolve().is_relative_to(path)
        is_target = any(path.is_relative_to(target) for target in targets)
        if contains_out or is_target:
            raise InputError(f"The output would overwrite the input {path}. Choose another folder.")


def _move_outputs(staging: Path, out: Path, earlier: Iterable[Path]) -> None:
    """Delete the earlier outputs, and move the new ones to `out`. Other files there are kept."""
    if not out.exists():
        out.parent.mkdir(parents=True, exist_ok=True)
        staging.rename(out)
        return
    for path in earlier:
        path.unlink()
    new_files = [path for path in staging.rglob("*") if path.is_file()]
    for path in new_files:
        destination = out / path.relative_to(staging)
        destination.parent.mkdir(parents=True, exist_ok=True)
        path.replace(destination)

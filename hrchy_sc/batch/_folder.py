"""The output folder, which gets all of its files or none."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hrchy_sc._messages import InputError, listing

from ._outputs import earlier_outputs


@contextmanager
def staged(out: Path, names: Iterable[str], inputs: Iterable[Path], overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield a folder for the outputs of these names and one for scratch files.

    On success the outputs move to `out`, in place of all those of an earlier run.
    """
    out = out.absolute()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and the output needs a folder.")
    earlier = earlier_outputs(out)
    targets = [path.resolve() for path in [*(out / name for name in names), *earlier]]
    inputs = [path.resolve() for path in inputs]
    for path in inputs:
        if out.resolve().is_relative_to(path) or any(path.is_relative_to(target) for target in targets):
            raise InputError(f"The output would overwrite the input {path}. Choose another folder.")
    if not overwrite and (taken := [target.name for target in targets if target.exists()]):
        raise InputError(f"{out} already has {listing(taken, 3)}. Choose another folder, or allow `overwrite`.")

    # On the disk of the output, so that moving is renaming and the workers of a cluster can reach it.
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    with tempfile.TemporaryDirectory(prefix=".hrchy_sc-", dir=nearest, ignore_cleanup_errors=True) as temporary:
        (ready := Path(temporary, "ready")).mkdir()
        (scratch := Path(temporary, "scratch")).mkdir()
        yield ready, scratch
        if not out.exists():
            out.parent.mkdir(parents=True, exist_ok=True)
            ready.rename(out)
        else:
            for old in earlier:
                old.unlink()
            for new in [path for path in ready.rglob("*") if path.is_file()]:
                (place := out / new.relative_to(ready)).parent.mkdir(parents=True, exist_ok=True)
                new.replace(place)

"""Errors, warnings, log messages and progress bars."""

import logging
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tqdm import tqdm

logger = logging.getLogger("hrchy_sc")
if logger.level == logging.NOTSET:  # the user may have set one before this module was loaded
    logger.setLevel(logging.INFO)


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the fix."""


class HierarchyWarning(UserWarning):
    """The call succeeded, but its result differs from what was asked for."""


class _UnlessConfigured(logging.Handler):
    """Print notes, unless the application has set up logging and will show them itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            tqdm.write(record.getMessage(), file=sys.stderr)


logger.addHandler(_UnlessConfigured())


def warn(message: str) -> None:
    """Warn, pointing at the user's line."""
    package = Path(__file__).parent
    frame = sys._getframe()
    stacklevel = 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(package):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, HierarchyWarning, stacklevel=stacklevel)


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values, for a message."""
    quoted = [repr(str(value)) for value in islice(values, most + 1)]
    if not quoted:
        return "none"
    text = ", ".join(quoted[:most])
    return f"{text}, …" if len(quoted) > most else text


def progress_bar(total: int, description: str, shown: bool) -> tqdm:
    """Start a bar that disappears when it is closed. `TQDM_DISABLE=1` in the environment hides all of them."""
    # Passing `disable=False` would override the environment.
    options = {} if shown else {"disable": True}
    return tqdm(total=total, desc=description, leave=False, mininterval=0.25, **options)

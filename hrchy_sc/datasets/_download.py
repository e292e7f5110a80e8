"""The published files, downloaded once and checked against their hashes."""

from pathlib import Path

import pooch


def fetch(*names: str) -> list[Path]:
    """Return the files' paths in the cache: the folder in `HRCHY_SC_DATA`, or else the user's cache folder."""
    cache = pooch.create(path=pooch.os_cache("hrchy_sc"), base_url="", env="HRCHY_SC_DATA", retry_if_failed=2)
    cache.load_registry(Path(__file__).with_name("registry.txt"))
    return [Path(cache.fetch(name)) for name in names]

"""What a fit is asked to do, checked before any work."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, get_args

from hrchy_sc._messages import InputError, listing, logger, warn
from hrchy_sc._model.settings import PRESETS, Options, Settings

from .keys import Keys
from .limits import MAX_LEVELS, MAX_SMOOTHING, MAX_STRUCTURES
from .names import check_key
from .options import Rng, one_of, positive, seed_of, whole_number

if TYPE_CHECKING:
    import torch

    from hrchy_sc._model.model import Model

_LARGEST_SETTING = {"dropnode": 0.95, "alpha_start": 1, "alpha_end": 1}


@dataclass(frozen=True)
class Request:
    """The levels and the model."""

    levels: dict[str, int | None]
    """Finest first. None is chosen from the data."""
    preset: str
    settings: Settings
    smoothing: float
    seed: int

    @classmethod
    def check(
        cls,
        n_cn: int | None,
        n_tc: int | None,
        levels: Mapping[str, int | None] | None,
        preset: str,
        settings: Mapping[str, Any] | None,
        smoothing: float | None,
        rng: Rng,
    ) -> Self:
        """Validate the options that `tl.hierarchy` and its relatives share."""
        one_of(preset, PRESETS, "preset")
        checked_smoothing = 1.0 if smoothing is None else positive(smoothing, "smoothing", MAX_SMOOTHING)
        checked_settings = _settings(preset, settings or {})
        checked_levels = check_levels(n_cn, n_tc, levels)
        return cls(checked_levels, preset, checked_settings, checked_smoothing, seed_of(rng))

    def options(self, keys: Keys, guided: bool = False) -> Options:
        """Return the model's options. The published model has no batches."""
        corrects_batches = keys.batch_key is not False and self.preset == "default"
        if keys.batch_key and not corrects_batches:
            raise InputError("The paper preset has no batches. Leave `batch_key` out, or use the default preset.")
        if guided and self.preset == "paper":
            raise InputError("The paper preset takes no `guide`. Use the default preset.")
        if keys.names_expression and self.preset == "paper":
            raise InputError("The paper preset reads cell types or fractions. For `use_rep`, use the default preset.")
        if keys.names_expression and not keys.names_types:
            corrects_batches = False  # each batch's shift is taken out of the programs themselves
        counts = tuple(self.levels.values())
        return Options(counts, self.settings, self.smoothing, corrects_batches, self.seed, keys.names_expression)

    def check_room(self, cells: int) -> None:
        """Refuse more structures than cells."""
        for name, count in self.levels.items():
            if count and count > cells:
                raise InputError(f"{count} structures at level {name!r} cannot be found among {cells} cells.")

    def params(self) -> dict[str, Any]:
        """Return the record of the request. A number that was left open is 0."""
        return {
            "requested": [count or 0 for count in self.levels.values()],
            "preset": self.preset,
            "settings": asdict(self.settings),
            "smoothing": self.smoothing,
            "rng": self.seed,
        }

    def report(self, model: Model, found: list[int]) -> None:
        """Say where the numbers found differ from those given, and which were chosen."""
        if not model.scale.information:
            warn("The cells show no spatial structure, so all cells are in one structure at each level.")
            return
        found_by_level = dict(zip(self.levels, found, strict=True))
        if model.guide:
            top_level, n_found = found_by_level.popitem()
            n_regions = len(model.guide.bias)
            if n_found < n_regions:
                warn(f"Only {n_found} of the guide's {n_regions} names prevail anywhere, so {top_level} has {n_found}.")
        chosen = []
        fewer = []
        for level, n_found in found_by_level.items():
            n_requested = self.levels[level]
            if n_requested is None:
                chosen.append(f"{n_found} at level {level}")
            elif n_found < n_requested:
                fewer.append(f"{n_found} of {n_requested} at level {level}")
        if chosen:
            logger.info(f"Numbers chosen from the data: {', '.join(chosen)}.")
        if fewer:
            logger.info(f"The tissue supports fewer structures than asked for: {', '.join(fewer)}.")


def check_levels(n_cn: int | None, n_tc: int | None, levels: Mapping[str, int | None] | None) -> dict[str, int | None]:
    """Return the size of each level, finest first."""
    if levels is None:
        levels = {"CN": n_cn, "TC": n_tc}
        options = ["n_cn", "n_tc"]
    elif n_cn is not None or n_tc is not None:
        raise InputError("Pass either `levels` or `n_cn` and `n_tc`, not both.")
    elif not isinstance(levels, Mapping) or not 1 <= len(levels) <= MAX_LEVELS:
        raise InputError(f"`levels` must map 1 to {MAX_LEVELS} names to numbers, such as {{'CN': 12, 'TC': 2}}.")
    else:
        options = [f"levels[{name!r}]" for name in levels]
    given = {}
    for (name, count), option in zip(levels.items(), options, strict=True):
        check_key(name, "levels")
        if count is not None:
            given[option] = whole_number(count, option, most=MAX_STRUCTURES)
    for fine, coarse in pairwise(given):
        if given[coarse] > given[fine]:
            raise InputError(
                f"`{coarse}` ({given[coarse]}) cannot exceed `{fine}` ({given[fine]}): levels go from fine to coarse."
            )
    return {name: None if count is None else int(count) for name, count in levels.items()}


def _settings(preset: str, changes: Mapping[str, Any]) -> Settings:
    """Return the preset's settings with these changes, each checked against the type of its field."""
    field_types = {field.name: field.type for field in fields(PRESETS[preset])}
    for name, value in changes.items():
        if name not in field_types:
            raise InputError(f"The {preset} preset has no setting {name!r}. It has {listing(field_types, 20)}.")
        option = f"settings[{name!r}]"
        field_type = field_types[name]
        if field_type is int:
            whole_number(value, option, least=0 if name == "steps" else 1, most=100_000)
        elif field_type is float:
            if value != 0:
                positive(value, option, most=_LARGEST_SETTING.get(name, 1000))
        elif field_type is bool:
            if not isinstance(value, bool):
                raise InputError(f"`{option}` must be True or False, not {value!r}.")
        else:  # a Literal
            one_of(value, get_args(field_type), option)
    return PRESETS[preset](**changes)


def check_device(device: str | torch.device) -> torch.device:
    """Return the device, or refuse one that is not there."""
    import torch

    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in {"cpu", "cuda"} or (index and not index.isdigit()):
        raise InputError(f"`device` must be 'cpu', 'cuda', 'cuda:<number>' or 'auto', not {device!r}.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"`device={str(device)!r}` is not available: torch sees {torch.cuda.device_count()} GPUs.")
    return torch.device(device)

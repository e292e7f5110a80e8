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
        factor = 1.0 if smoothing is None else positive(smoothing, "smoothing", MAX_SMOOTHING)
        checked = _settings(preset, settings or {})
        return cls(check_levels(n_cn, n_tc, levels), preset, checked, factor, seed_of(rng))

    def options(self, keys: Keys, guided: bool = False) -> Options:
        """Return what the model is told. The published model has no batches."""
        adapts = keys.batch_key is not False and self.preset == "default"
        if keys.batch_key and not adapts:
            raise InputError("The paper preset has no batches. Leave `batch_key` out, or use the default preset.")
        if guided and self.preset == "paper":
            raise InputError("The paper preset takes no `guide`. Use the default preset.")
        if keys.names_expression and self.preset == "paper":
            raise InputError("The paper preset reads cell types or fractions. For `use_rep`, use the default preset.")
        if keys.names_expression and not keys.names_types:
            adapts = False  # each batch's shift is taken out of the programs themselves
        counts = tuple(self.levels.values())
        return Options(counts, self.settings, self.smoothing, adapts, self.seed, keys.names_expression)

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

    def report(self, model: "Model", found: list[int]) -> None:
        """Say where the numbers found differ from those given, and which were chosen."""
        if not model.scale.information:
            warn("The cells show no spatial structure, so all cells are in one structure at each level.")
            return
        pairs = list(zip(self.levels.items(), found, strict=True))
        if model.guide:
            (name, _), n = pairs.pop()
            if n < len(model.guide.bias):
                warn(f"Only {n} of the guide's {len(model.guide.bias)} names prevail anywhere, so {name} has {n}.")
        if chosen := [f"{n} at level {name}" for (name, count), n in pairs if count is None]:
            logger.info(f"Numbers chosen from the data: {', '.join(chosen)}.")
        if fewer := [f"{n} of {count} at level {name}" for (name, count), n in pairs if count and n < count]:
            logger.info(f"The tissue supports fewer structures than asked for: {', '.join(fewer)}.")


def check_levels(n_cn: int | None, n_tc: int | None, levels: Mapping[str, int | None] | None) -> dict[str, int | None]:
    """Return the size of each level, finest first."""
    if levels is None:
        levels, options = {"CN": n_cn, "TC": n_tc}, ["n_cn", "n_tc"]
    elif n_cn is not None or n_tc is not None:
        raise InputError("Pass either `levels` or `n_cn` and `n_tc`, not both.")
    elif not isinstance(levels, Mapping) or not 1 <= len(levels) <= MAX_LEVELS:
        raise InputError(f"`levels` must map 1 to {MAX_LEVELS} names to numbers, such as {{'CN': 12, 'TC': 2}}.")
    else:
        options = [f"levels[{name!r}]" for name in levels]
    given = []
    for (name, count), option in zip(levels.items(), options, strict=True):
        check_key(name, "levels")
        if count is not None:
            given.append((option, whole_number(count, option, most=MAX_STRUCTURES)))
    for (fine, many), (coarse, few) in pairwise(given):
        if few > many:
            raise InputError(f"`{coarse}` ({few}) cannot exceed `{fine}` ({many}): levels go from fine to coarse.")
    return {name: None if count is None else int(count) for name, count in levels.items()}


def _settings(preset: str, changes: Mapping[str, Any]) -> Settings:
    kinds = {field.name: field.type for field in fields(PRESETS[preset])}
    for name, value in changes.items():
        if name not in kinds:
            raise InputError(f"The {preset} preset has no setting {name!r}. It has {listing(kinds, 20)}.")
        option = f"settings[{name!r}]"
        if kinds[name] is int:
            whole_number(value, option, least=0 if name == "steps" else 1, most=100_000)
        elif kinds[name] is float:
            if value != 0:
                positive(value, option, {"dropnode": 0.95, "alpha_start": 1, "alpha_end": 1}.get(name, 1000))
        elif kinds[name] is not bool:
            one_of(value, get_args(kinds[name]), option)
        elif not isinstance(value, bool):
            raise InputError(f"`{option}` must be True or False, not {value!r}.")
    return PRESETS[preset](**changes)


def check_device(device: "str | torch.device") -> "torch.device":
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

"""The interactive map as HTML, with every script inside it."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2

_BOKEH_BUNDLES = ("bokeh", "bokeh-api")


@dataclass(frozen=True)
class Page:
    """A whole HTML document. A notebook shows it in a frame."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 680px; border: 1px solid #ddd"
        return f'<iframe title="Interactive map" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def render(template: str, data: Mapping[str, Any], **values: Any) -> str:
    """Fill in a template that includes the map. Its path is relative to the package."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("hrchy_sc", ""), autoescape=True)
    own = Path(__file__).parent
    scripts = [_bokeh_folder() / f"{name}.min.js" for name in _BOKEH_BUNDLES] + [own / "map.js"]
    return environment.get_template(template).render(
        map_data=data,
        map_style=(own / "map.css").read_text(encoding="utf-8"),
        map_scripts=[path.read_text(encoding="utf-8") for path in scripts],
        **values,
    )


def _bokeh_folder() -> Path:
    """Find BokehJS without importing bokeh, which would take longer than the whole page."""
    spec = find_spec("bokeh")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The interactive map needs bokeh.", name="bokeh")
    return Path(spec.origin).parent / "server" / "static" / "js"

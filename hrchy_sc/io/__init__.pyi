from ._read_cells import read_cells as read_cells
from ._read_cytocommunity import read_cytocommunity as read_cytocommunity
from ._read_regions import read_regions as read_regions
from ._to_shapes import to_shapes as to_shapes
from ._write_geojson import write_geojson as write_geojson
from ._write_xenium_groups import write_xenium_groups as write_xenium_groups

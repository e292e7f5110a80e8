from ._composition import composition as composition
from ._tree import tree as tree

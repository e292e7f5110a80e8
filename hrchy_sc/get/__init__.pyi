from ._composition import composition as composition
from ._features import features as features
from ._pseudobulk import pseudobulk as pseudobulk
from ._tree import tree as tree

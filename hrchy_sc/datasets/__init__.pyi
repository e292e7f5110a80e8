from ._hypothalamus import hypothalamus as hypothalamus
from ._osmfish import osmfish as osmfish
from ._simulate import simulate as simulate
from ._spleen import spleen as spleen
from ._tnbc import tnbc as tnbc
from ._visium_breast import visium_breast as visium_breast

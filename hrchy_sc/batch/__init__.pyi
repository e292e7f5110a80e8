from ._predict import predict as predict
from ._run import run as run

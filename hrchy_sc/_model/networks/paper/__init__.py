"""The published network, HRCHY-CytoCommunity."""

import warnings

# On import, PyG calls torch.jit.script for layers that are not used here, and torch warns of that.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning)
    import torch_geometric.nn  # noqa: F401

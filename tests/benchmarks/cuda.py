"""A GPU beside the same machine's processor, on real tissue: `python -m benchmarks.cuda`."""

import pandas as pd
import torch
from helpers import ari

from .measure import show, warm_up
from .recipe import ROUNDS, fit, imc, spleen

TISSUES = {
    "Spleen, 3,000,000 cells": (lambda: spleen(3_000_000), 7),
    "IMC, 2,860,000 cells in 1,000 images": (lambda: imc(10), 12),
}


def one_round(cells, n_cn):
    torch.cuda.reset_peak_memory_stats()
    cpu_seconds, on_cpu = fit(cells, n_cn, "cpu")
    gpu_seconds, on_gpu = fit(cells, n_cn, "cuda")
    return {
        "CPU, s": cpu_seconds,
        "GPU, s": gpu_seconds,
        "GPU memory, GB": torch.cuda.max_memory_allocated() / 1e9,
        "CN ARI": ari(on_gpu["CN"], on_cpu["CN"]),
        "TC ARI": ari(on_gpu["TC"], on_cpu["TC"]),
    }


def compare(make, n_cn):
    """The medians of some rounds, in which the devices take turns."""
    cells = make()
    row = pd.DataFrame([one_round(cells, n_cn) for _ in range(ROUNDS)]).median()
    row["CPU / GPU"] = row["CPU, s"] / row["GPU, s"]
    return row


if __name__ == "__main__":
    warm_up(["default"])
    fit(spleen(150_000), 7, "cuda")  # starts CUDA
    rows = {name: compare(*case) for name, case in TISSUES.items()}
    show(torch.cuda.get_device_name(), pd.DataFrame(rows).T.rename_axis("Tissue"), 2)

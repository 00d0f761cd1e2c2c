"""Preparing a Visual Genome of the real size: python -m benchmarks.genome_scale --help"""

import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.generated import write_visual_genome
from lightning_modules.runs.options import call_with


def genome_scale(images: int = 108_077) -> None:
    """Generate annotations, prepare them twice, and print the seconds and the peak memory.

    Args:
        images: Each has 50 regions and 35 objects.
    """
    with tempfile.TemporaryDirectory() as folder:
        write_visual_genome(Path(folder), images)
        result = {}
        for attempt in ("first", "from_cache"):
            started = time.perf_counter()  # A new process, so its imports count too.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                result[attempt] = pool.submit(_prepare, Path(folder)).result()
            result[attempt]["seconds"] = round(time.perf_counter() - started, 1)
    print(json.dumps(result, indent=2))


def _prepare(folder: Path) -> dict[str, object]:
    from datamodules import VisualGenomeDataModule

    data = VisualGenomeDataModule(folder, keep_evaluation_images=True, cache_dir=folder / ".cache")
    summary = data.summary()
    return summary | {"peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2)}


if __name__ == "__main__":
    call_with(genome_scale)

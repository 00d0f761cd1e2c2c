"""Preparing a Visual Genome of the real size: python -m benchmarks.genome_scale --help"""

import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import orjson

import cli

REGIONS, OBJECTS = 50, 35  # An image's, as in v1.2
NAMES, QUALITIES = 30_000, 15_000
FILLERS = "a the on of is in with and near behind".split()


def genome_scale(images: int = 108_077) -> None:
    """Generate annotations, prepare them twice, and print the seconds and the peak memory.

    Args:
        images: Each has 50 regions and 35 objects.
    """
    with tempfile.TemporaryDirectory() as folder:
        _generate(Path(folder), images)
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


def _generate(folder: Path, images: int) -> None:
    """Words follow Zipf's law; a description has two objects, one attribute and two fillers."""
    chance = np.random.default_rng(0)

    def words(prefix: str, kinds: int, count: int) -> list[str]:
        ranks = (kinds ** chance.random(count)).astype(int)
        return [f"{prefix}{rank}" for rank in ranks.tolist()]

    names = ("image_data", "objects", "attributes", "region_descriptions")
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"{name}.json").open("wb")) for name in names]
        for number in range(images):
            things, qualities = (
                words("thing", NAMES, 2 * REGIONS),
                words("quality", QUALITIES, REGIONS),
            )
            boxes = chance.integers(-1, 400, (REGIONS, 4)).tolist()
            objects = [
                {
                    "object_id": n,
                    "x": x,
                    "y": y,
                    "w": w,
                    "h": h,
                    "names": [things[n]],
                    "synsets": [],
                }
                for n, (x, y, w, h) in enumerate(boxes[:OBJECTS])
            ]
            regions = [
                {"region_id": n, "image_id": number, "x": x, "y": y, "width": w, "height": h}
                | {"phrase": f"A {qualities[n]} {things[n]} {FILLERS[n % 10]} {things[-n]}."}
                for n, (x, y, w, h) in enumerate(boxes)
            ]
            described = [one | {"attributes": [qualities[n]]} for n, one in enumerate(objects)]
            entries = (
                {"image_id": number, "url": f"{number}.jpg", "width": 800, "height": 600},
                {"image_id": number, "objects": objects},
                {"image_id": number, "attributes": described},
                {"id": number, "regions": regions},
            )
            for file, entry in zip(files, entries, strict=True):
                start, end = b"," if number else b"[", b"]" if number == images - 1 else b""
                file.write(start + orjson.dumps(entry) + end)


if __name__ == "__main__":
    cli.call_with(genome_scale)

"""`cli.py import-features`, on files written here in each published layout."""

import base64
import io
import json
import pickle
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from datamodules import InputError
from datamodules.features.published import entry, pickles
from datamodules.features.store import FeatureStore, TwoStores
from tests import generated
from tests.helpers import error_of, run

WIDTH, HEIGHT, SIZE = 640, 480, 8
EXTENT = np.array([WIDTH, HEIGHT] * 2, np.float32)


def drawn(counts):
    """Each image's regions, and its boxes in pixels. The first box is the whole image."""
    chance, images = np.random.default_rng(0), {}
    for number, count in enumerate(counts, 1):
        boxes = np.sort(chance.random((count, 2, 2), np.float32), 1).reshape(-1, 4) * EXTENT
        boxes[:1] = [0, 0, WIDTH, HEIGHT]
        images[number] = chance.random((count, SIZE), np.float32), boxes
    return images


def coded(array):
    return base64.b64encode(np.ascontiguousarray(array).tobytes()).decode()


def spatial(boxes):
    return np.hstack([boxes / EXTENT, (boxes[:, 2:] - boxes[:, :2]) / EXTENT[:2]])


def coco_name(number):
    return f"COCO_val2014_{number:012}"


def vinvl(regions, boxes):
    return coded(np.hstack([regions, spatial(boxes)]))


ROWS = {
    "bottom_up": lambda n, r, b: [n, WIDTH, HEIGHT, len(r), coded(b), coded(r)],
    "lxmert": lambda n, r, b: [coco_name(n), HEIGHT, WIDTH, *"abcd", len(r), coded(b), coded(r)],
    "vinvl": lambda n, r, b: [n, len(r), vinvl(r, b)],
    "oscar": lambda n, r, b: [n, json.dumps({"num_boxes": len(r), "features": vinvl(r, b)})],
    "scene_graph": lambda n, r, b: [
        n,
        json.dumps([{"rect": y.tolist(), "feature": coded(x)} for x, y in zip(r, b, strict=True)]),
    ],
}


def write_tsv(path, images, layout="bottom_up"):
    rows = ("\t".join(map(str, ROWS[layout](n, *image))) for n, image in images.items())
    path.write_text("\r\n".join([*rows, ""]))
    return path


def write_hdf5(folder, images, adaptive):
    join = np.concatenate if adaptive else np.stack
    with h5py.File(folder / "train.hdf5", "w") as file:
        file["image_features"] = join([regions for regions, _ in images.values()])
        file["spatial_features"] = join([spatial(boxes) for _, boxes in images.values()])
        if adaptive:
            ends = np.cumsum([0, *(len(regions) for regions, _ in images.values())])
            file["pos_boxes"] = np.stack([ends[:-1], ends[1:]], 1)
    index = {number: row for row, number in enumerate(images)}
    (folder / "train_imgid2idx.pkl").write_bytes(pickle.dumps(index, protocol=0))


def write_files(folder, images, layout):
    for number, (regions, boxes) in images.items():
        stem = folder / coco_name(number)
        info = {"bbox": boxes, "image_width": np.int64(WIDTH), "image_height": HEIGHT}
        if layout == "openvqa":
            np.savez(f"{stem}.jpg.npz", x=regions.T, bbox=boxes, image_w=WIDTH, image_h=HEIGHT)
        elif layout == "mmf":
            np.save(stem, np.vstack([regions, np.zeros((2, SIZE), np.float32)]))
            np.save(f"{stem}_info", info | {"num_boxes": len(regions)})
        else:
            np.save(stem, info | {"image_feat": regions})


@pytest.mark.parametrize("layout", [*ROWS, "fixed", "adaptive", "openvqa", "mmf", "mmf_dict"])
def test_each_layout_gives_the_same_store(tmp_path, layout):
    images = drawn([3, 3, 3] if layout == "fixed" else [3, 0, 5, 1])
    if layout in ROWS:
        write_tsv(tmp_path / "features.tsv", images, layout)
    elif layout in ("fixed", "adaptive"):
        write_hdf5(tmp_path, images, layout == "adaptive")
    else:
        write_files(tmp_path, images, layout)
    for _ in range(2):  # The second time, the store itself lies among the inputs.
        run("import-features", tmp_path, "--output", tmp_path / "store.h5")
    store = FeatureStore(tmp_path / "store.h5")
    rows = store.rows_of([f"images/{coco_name(number)}.jpg" for number in images])
    for row, (regions, boxes) in zip(rows, images.values(), strict=True):
        assert (store.image(row).regions == regions.astype(np.float16)).all()
        assert store.image(row).boxes == pytest.approx(boxes / EXTENT, abs=1e-6)


def test_a_zipped_file_is_read_in_place(tmp_path):
    with zipfile.ZipFile(tmp_path / "trainval.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_tsv(tmp_path / "a.tsv", drawn([2, 3])), "trainval/shard.tsv.0")
    run("import-features", tmp_path / "trainval.zip", "--output", tmp_path / "store.h5")
    assert FeatureStore(tmp_path / "store.h5").counts.tolist() == [2, 3]


@pytest.mark.parametrize("cut", [1, 4, 32, 100, 180])
def test_a_truncated_row_is_named_and_never_stored(tmp_path, cut):
    path = write_tsv(tmp_path / "f.tsv", drawn([3] * 5))
    whole = path.read_bytes()
    lines = whole.split(b"\r\n")
    lines[3] = lines[3][:-cut]
    path.write_bytes(b"\r\n".join(lines))
    importing = "import-features", path, "--output", tmp_path / "store.h5"
    assert "f.tsv, line 4: " in error_of(*importing)
    [partial] = tmp_path.glob("store.h5*")
    assert FeatureStore(partial, unfinished=True).written.sum() == 4

    run(*importing, "--skip_unreadable")
    assert FeatureStore(tmp_path / "store.h5").names == ["1", "2", "3", "5"]
    path.write_bytes(whole)
    run(*importing)
    assert FeatureStore(tmp_path / "store.h5").regions.any(1).sum() == 15


def test_values_that_half_precision_cannot_hold_are_refused(tmp_path):
    images = drawn([2, 2, 2])
    images[2][0][0, 0], images[3][0][0, 0] = np.nan, 1e6
    error = error_of(
        "import-features", write_tsv(tmp_path / "f.tsv", images), "--output", tmp_path / "s.h5"
    )
    assert "line 2" in error and "line 3" in error and "half precision" in error


def test_an_endless_row_is_refused_unread(tmp_path):
    with (path := tmp_path / "f.tsv").open("wb") as file:
        file.truncate(100 * entry.MAX_ROW_BYTES)
    assert "line 1: it is past" in error_of("import-features", path, "--output", tmp_path / "s.h5")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_pickle_runs_code(tmp_path):
    trap = Touches(tmp_path / "touched")
    np.save(tmp_path / "1.npy", {"features": trap})
    assert "could run code" in error_of("import-features", tmp_path, "--output", tmp_path / "s.h5")
    write_hdf5(tmp_path, drawn([1]), adaptive=False)
    (tmp_path / "train_imgid2idx.pkl").write_bytes(pickle.dumps(trap))
    assert "could run code" in error_of("import-features", tmp_path, "--output", tmp_path / "s.h5")
    assert not trap.path.exists()


@given(
    arrays.arrays(st.sampled_from(["<f4", ">f8", "<i8"]), arrays.array_shapes(min_side=0)),
    st.integers(0, 5),
    st.booleans(),
)
def test_pickled_arrays_load_as_pickle_loads_them(array, protocol, transposed):
    array = array.T if transposed else array
    content = pickle.dumps({"array": array, np.int64(3): np.float32(0.5)}, protocol)
    loaded = pickles.load_plain(io.BytesIO(content))
    np.testing.assert_array_equal(loaded["array"], array)
    assert loaded[3] == 0.5


@given(st.sampled_from([*ROWS, "openvqa", "mmf", "mmf_dict"]), st.data())
def test_damage_anywhere_gives_an_error_or_a_sound_store(tmp_path_factory, layout, data):
    folder = tmp_path_factory.mktemp("fuzzed")
    if layout in ROWS:
        write_tsv(folder / "f.tsv", drawn([1, 2]), layout)
    else:
        write_files(folder, drawn([1]), layout)
    path = data.draw(st.sampled_from(sorted(folder.iterdir())))
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    end = start + data.draw(st.sampled_from([0, 1, 7, len(content)]))
    path.write_bytes(content[:start] + data.draw(st.binary(max_size=3)) + content[end:])
    with suppress(InputError):
        run("import-features", folder, "--output", folder / "store.h5")
        assert np.isfinite(FeatureStore(folder / "store.h5").regions).all()


def test_regions_and_grid_from_two_stores_train_and_test(project, tmp_path):
    mine = project.data / "mine"
    names = sorted({r[0] for table in mine.glob("*.csv") for r in generated.read_csv(table)})
    stems = [name.removeprefix("images/").removesuffix(".jpg") for name in names]
    images = dict(zip(stems, drawn([n % 4 for n in range(len(stems))]).values(), strict=True))
    run("import-features", write_tsv(tmp_path / "f.tsv", images), "--output", tmp_path / "r.h5")
    (tmp_path / "grids").mkdir()
    for number, stem in enumerate(stems):
        np.save(tmp_path / "grids" / stem, np.full((1, 2, 2, 5), number, np.float32))
    run("import-features", tmp_path / "grids", "--output", tmp_path / "g.h5", "--name", "grids")

    stores = (
        f"--data.target.features={tmp_path / 'r.h5'}",
        f"--data.target.grid_features={tmp_path / 'g.h5'}",
    )
    checkpoint = project.adapt(*stores, method="target_only")
    assert run("test", "--ckpt_path", checkpoint)["questions"] == 33

    both = TwoStores(tmp_path / "r.h5", tmp_path / "g.h5")
    rows = both.rows_of(names)
    assert pickle.loads(pickle.dumps(both)).gather(rows).grid[:, 0].tolist() == list(
        range(len(names))
    )
    assert "imported features" in error_of(
        "ask", "--checkpoint", checkpoint, "--image", mine / names[0], "--question", "What?"
    )


def test_the_published_samples(real_data, tmp_path):
    run("import-features", real_data / "features", "--output", tmp_path / "store.h5")
    store = FeatureStore(tmp_path / "store.h5")
    assert sorted(store.counts) == [34] + [36] * 12 and store.spec.region_size == 2048
    [row] = store.rows_of(["COCO_val2014_000000058350.jpg"])
    published = np.load(real_data / "features" / "COCO_val2014_000000058350.jpg.npz")
    assert store.image(row).regions == pytest.approx(published["x"], rel=1e-3, abs=1e-4)


def test_a_second_import_neither_overwrites_nor_deletes_other_work(tmp_path):
    store, images = tmp_path / "store.h5", drawn([1, 2, 3])
    with write_tsv(cut := tmp_path / "cut.tsv", images).open("a") as file:
        file.write("4\t640")
    assert "line 4" in error_of("import-features", cut, "--output", store)
    other = write_tsv(tmp_path / "other.tsv", {1: images[3]})
    run("import-features", other, "--output", store)
    assert len(list(tmp_path.glob("*.partial"))) == 1
    again = "import-features", cut, "--output", store, "--skip_unreadable"
    assert "other features for 1" in error_of(*again)
    run(*again, "--replace")
    assert FeatureStore(store).counts.tolist() == [1, 2, 3] and not any(tmp_path.glob("*.partial"))


def test_images_of_one_name_in_two_splits_do_not_share_features(project, tmp_path):
    run(
        "import-features",
        write_tsv(tmp_path / "f.tsv", drawn([1] * 4)),
        "--output",
        tmp_path / "f.h5",
    )
    (mine := tmp_path / "mine").mkdir()
    for split, numbers in {"train": (1, 2), "val": (3, 4), "test": (1,)}.items():
        generated.write_csv(
            mine / f"{split}.csv", [[f"{split}/{n}.jpg", "q", "a"] for n in numbers]
        )
    options = f"--data.target={mine}", f"--data.target.features={tmp_path / 'f.h5'}"
    assert "test/1.jpg, train/1.jpg" in error_of(
        "fit", *project.adaptation(*options, method="target_only")
    )


def test_a_suffix_may_be_in_capitals_and_an_unknown_file_is_named(tmp_path, caplog):
    files = [write_tsv(tmp_path / name, drawn([1, 2])) for name in ("a.TSV", "b.tsv.gz")]
    run("import-features", *files, "--output", tmp_path / "f.h5")
    assert FeatureStore(tmp_path / "f.h5").names == ["1", "2"] and "b.tsv.gz" in caplog.text


@given(st.data())
def test_no_damage_to_an_hdf5_index_crashes_the_import(tmp_path_factory, data):
    write_hdf5(folder := tmp_path_factory.mktemp("fuzzed"), drawn([2, 0, 1]), adaptive=True)
    content = bytearray((index := folder / "train_imgid2idx.pkl").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    index.write_bytes(content)
    with suppress(InputError):
        run("import-features", folder, "--output", folder / "f.h5")
        assert set(FeatureStore(folder / "f.h5").counts) <= {2, 0, 1}

import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from transformers.image_transforms import center_to_corners_format

from datamodules import InputError
from datamodules.features.backbone import Backbone
from datamodules.features.detector import DETECTOR_IMAGE_SIZE
from datamodules.features.images import read_pixels
from datamodules.features.spec import Features, FeatureSpec
from datamodules.features.store import FeatureStore
from datamodules.features.writer import Planned, fill_store
from datamodules.files import File
from lightning_modules import Answerer
from tests import generated
from tests.helpers import error_of, run


@pytest.fixture
def images(project, tmp_path):
    (folder := tmp_path / "images").mkdir()
    for number in range(10):
        shutil.copy(project.data / "mine" / "images" / f"train{number}.jpg", folder)
    return folder


@pytest.fixture
def encoded(monkeypatch):
    """The names of the images that are decoded."""
    names, read = [], Backbone.read
    monkeypatch.setattr(Backbone, "read", lambda self, f: names.append(f.name) or read(self, f))
    return names


def extraction(images, backbone):
    return "extract", "--images", images, "--output", images.parent / "f.h5", "--backbone", backbone


def test_a_resnet_gives_its_own_7_by_7_grid_and_windows_with_boxes(images, tmp_path):
    folder = generated.write_resnet(tmp_path / "resnet", size=224)
    run(*extraction(images, folder))
    stored = FeatureStore(tmp_path / "f.h5").image(0)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = processor(Image.open(images / "train0.jpg"), return_tensors="pt")
    cells = transformers.AutoModel.from_pretrained(folder)(**pixels).last_hidden_state[0].detach()
    assert stored.grid.dtype == np.float16 and stored.regions.shape == (35, 24)
    assert stored.grid == pytest.approx(F.normalize(cells.flatten(1).T).numpy(), abs=0.03)
    assert stored.boxes[:2].tolist() == [[0, 0, 1, 1], [0, 0, 0.5, 0.5]]
    corner = F.interpolate(cells[None], scale_factor=2.0)[0, :, :7, :7].mean((1, 2))
    assert stored.regions[1] == pytest.approx(F.normalize(corner, dim=0).numpy(), abs=0.02)


def test_siglips_windows_are_its_pooling_head_on_those_patches(images, tmp_path):
    folder = generated.write_siglip(tmp_path / "siglip")
    run(*extraction(images, folder))
    regions = FeatureStore(tmp_path / "f.h5").image(0).regions
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    tower = transformers.AutoModel.from_pretrained(folder).vision_model
    with torch.no_grad():
        output = tower(**processor(Image.open(images / "train0.jpg"), return_tensors="pt"))
        corner = tower.head(output.last_hidden_state.view(1, 14, 14, -1)[:, :7, :7].flatten(1, 2))
    expected = F.normalize(torch.cat([output.pooler_output, corner]))
    assert regions[:2] == pytest.approx(expected.numpy(), abs=0.02)


def test_exif_rotation_and_unusual_modes_give_the_upright_colours(tmp_path):
    upright = Image.new("L", (32, 16), 200)
    upright.paste(60, (0, 0, 16, 8))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "rotated.png", exif=exif)
    upright.convert("CMYK").save(tmp_path / "cmyk.tif")
    upright.convert("P").save(tmp_path / "palette.png")
    Image.fromarray(np.asarray(upright).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    expected = np.asarray(upright.convert("RGB").resize((8, 8), 2))
    for path in tmp_path.iterdir():
        assert (read_pixels(File(path), 8, 2) == expected).all(), path
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    assert (read_pixels(File(tmp_path / "clear.png"), 8, 2) == 255).all()


def test_only_new_and_changed_images_are_extracted_again(project, images, encoded):
    run(*extraction(images, project.backbone))
    before = FeatureStore(images.parent / "f.h5")
    (images / "more").mkdir()
    shutil.copy(images / "train2.jpg", images / "more" / "train0.jpg")
    shutil.copy(images / "train3.jpg", images / "train1.jpg")
    encoded.clear()
    run(*extraction(images, project.backbone))
    assert sorted(encoded) == ["train0.jpg", "train1.jpg"]
    after = FeatureStore(images.parent / "f.h5")
    rows = after.rows_of(["train0.jpg", "train1.jpg", "more/train0.jpg"])
    assert after.grid[rows] == pytest.approx(before.grid[[0, 3, 2]], abs=0.01)


def test_an_unreadable_image_is_named_and_costs_no_work(project, images, encoded):
    (images / "broken.jpg").write_bytes((images / "train0.jpg").read_bytes()[:700])
    assert "broken.jpg cannot be read" in error_of(*extraction(images, project.backbone))
    [partial] = images.parent.glob("f.h5*")
    with pytest.raises(InputError, match="unfinished"):
        FeatureStore(partial)
    (images / "broken.jpg").unlink()
    encoded.clear()
    run(*extraction(images, project.backbone))
    assert encoded == [] and not partial.exists()
    assert np.abs(FeatureStore(images.parent / "f.h5").regions).sum(1).all()


def test_extract_never_overwrites_what_is_not_its_own(project, images, tmp_path):
    run(*extraction(images, project.backbone))
    other = generated.write_resnet(tmp_path / "other", seed=1)
    assert "has features from" in error_of(*extraction(images, other))
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file["precious"] = 1
    assert "is not a feature store" in error_of(*extraction(images, project.backbone))
    assert "Cannot load the model" in error_of(*extraction(project.data / "mine", "no/model"))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.data())
def test_a_store_returns_what_was_written(tmp_path_factory, counts, data):
    path, chance = tmp_path_factory.mktemp("store") / "f.h5", np.random.default_rng(0)
    spec, names = FeatureSpec("none", "0", [1], 8, 3, 2), [f"é/{n}.jpg" for n in range(len(counts))]
    plan = {name: Planned("", count) for name, count in zip(names, counts, strict=True)}
    regions = [chance.normal(size=(count, 3)).astype(np.float16) for count in counts]
    features = [
        (names[row], Features(regions[row], np.zeros((counts[row], 4)), np.full((49, 2), row)))
        for row in data.draw(st.permutations(range(len(counts))))
    ]
    fill_store(path, spec, plan, lambda _: features)
    store = pickle.loads(pickle.dumps(FeatureStore(path)))
    assert store.regions.flags.aligned
    rows = data.draw(st.lists(st.integers(0, len(counts) - 1), min_size=1, max_size=4))
    gathered = store.gather(store.rows_of([names[row] for row in rows]))
    for place, row in enumerate(rows):
        assert gathered.regions[place][gathered.present[place]].tolist() == regions[row].tolist()
        assert gathered.grid[place].tolist() == [row, row]


def test_a_detectors_boxes_become_regions_after_the_windows(project, images, tmp_path):
    detr = generated.write_detr(tmp_path / "detr")
    run(*extraction(images, project.root / "siglip"), "--windows", 1, "--detector", detr)
    stored = FeatureStore(tmp_path / "f.h5").image(0)
    pixels = read_pixels(File(images / "train0.jpg"), DETECTOR_IMAGE_SIZE, 2) / 255
    inputs = torch.tensor((pixels - 0.5) / 0.25).float().permute(2, 0, 1)[None]
    found = transformers.AutoModelForObjectDetection.from_pretrained(detr)(inputs).pred_boxes[0]
    expected = center_to_corners_format(found.detach()).clamp(0, 1)
    assert stored.boxes[0].tolist() == [0, 0, 1, 1] and stored.regions.shape == (6, 16)
    assert torch.cdist(torch.tensor(stored.boxes[1:]), expected).amin(1).max() < 0.1
    assert "has features from" in error_of(
        *extraction(images, project.root / "siglip"), "--windows", 1
    )
    checkpoint = project.adapt(f"--data.detector={detr}", method="target_only")
    assert Answerer(checkpoint).ask(images / "train0.jpg", "What?")


@pytest.mark.parametrize(("value", "kind"), [(200, "i4"), (200 * 257, "i4"), (0.785, "f4")])
def test_a_32_bit_image_keeps_its_grey(tmp_path, value, kind):
    Image.fromarray(np.full((9, 9), value, kind)).save(path := tmp_path / "scan.tif")
    assert (read_pixels(File(path), 4, 0) == 200).all()


def test_extract_takes_every_format_that_is_read(project, tmp_path):
    (folder := tmp_path / "images").mkdir()
    names = [f"a.{end}" for end in "JPG avif bmp gif jfif jp2 png ppm tif webp".split()]
    for name in names:
        Image.new("RGB", (40, 40), "red").save(folder / name)
    run(*extraction(folder, project.backbone))
    assert FeatureStore(tmp_path / "f.h5").names == names

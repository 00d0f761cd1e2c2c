"""Visual Genome (Krishna et al. 2017), v1.2 and v1.4, streamed an image at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from datamodules.errors import InputError
from datamodules.files import File, naming_damage
from datamodules.readers.dataset import ImageSource, official_format
from datamodules.readers.official import Downloaded

ANNOTATIONS_URL = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset"
IMAGES_URL = "https://cs.stanford.edu/people/rak248/VG_100K_2"
REQUIRED = ("image_data", "objects", "region_descriptions")
OPTIONAL = ("attributes", "object_synsets", "attribute_synsets")
CORRUPT_IMAGES = (1592, 1722, 4616, 4617)

Box = tuple[float, float, float, float]


class Photo(NamedTuple):
    name: str
    width: float
    height: float
    coco_id: int | None


class Thing(NamedTuple):
    """A labelled box. `box` is None where nothing of it lies in the image."""

    image_id: int
    box: Box | None
    names: list[str]
    synsets: list[str]
    attributes: list[str]


class Region(NamedTuple):
    image_id: int
    box: Box | None
    phrase: str


class VisualGenome(Downloaded):
    """Labelled boxes and described regions in Visual Genome's layout, zipped or unpacked.

    Args:
        objects: How many object words to keep, the commonest first.
        attributes: How many attribute words to keep.
        min_count: A rarer word is left out.
        max_tokens: A longer description is left out.
        labelled_boxes: Also make an example, with no words around its blank, of each box's name.
        min_group: WordNet groups with fewer words are left out.
    """

    title, download_name = "Visual Genome", "visual-genome"

    def __init__(
        self,
        objects: int = 3000,
        attributes: int = 1000,
        min_count: int = 1,
        max_tokens: int = 24,
        labelled_boxes: bool = True,
        min_group: int = 5,
        **location: Any,
    ) -> None:
        super().__init__(**location)
        self.objects, self.attributes, self.min_count = objects, attributes, min_count
        self.max_tokens, self.labelled_boxes, self.min_group = max_tokens, labelled_boxes, min_group

    @classmethod
    def at(cls, given: "Path | VisualGenome") -> "VisualGenome":
        return given if isinstance(given, VisualGenome) else cls(root=given)

    @classmethod
    def beside(cls, questions: ImageSource) -> "VisualGenome | None":
        """The regions in the folder of some questions, which are about the same images."""
        if not any(questions.root.glob("region_descriptions.json*")):
            return None
        places = "root", "images", "features", "grid_features"
        return cls(min_count=10, **{name: getattr(questions, name) for name in places})

    def file(self, name: str) -> File | None:
        return self.files.get(f"{name}.json") or self.files.get(f"{name}_v1_2.json")

    def annotations(self) -> list[File]:
        if absent := [name for name in REQUIRED if not self.file(name)]:
            lacks = f"{self.title}: {self.root} lacks {', '.join(f'{n}.json' for n in absent)}."
            raise InputError(f"{lacks} {self.how_to_download(addresses('train', images=False))}")
        return [file for name in (*REQUIRED, *OPTIONAL) if (file := self.file(name))]

    def find_images(self, names: Sequence[str]) -> dict[str, File]:
        found = {name: self.files.get(name.rpartition("/")[2]) for name in names}
        # A local `url` is a path, and two folders may hold files of one name.
        paths = {name: (self.images or self.root) / name for name in names if "/" in name}
        found |= {name: File(path) for name, path in paths.items() if path.is_file()}
        return {name: file for name, file in found.items() if file}

    def how_to_get_images(self, missing: Sequence[str]) -> str:
        urls = addresses("train", images=True)[-2:]
        return self.how_to_download_images(urls)

    def photos(self, dropped: Counter[str]) -> dict[int, Photo]:
        photos = {}
        with official_format(self._needed("image_data"), self.title):
            for entry in self._entries("image_data"):
                number, url = _image_id(entry), entry["url"]
                name = url.rpartition("/")[2] if "://" in url else url
                if "/VG_100K" in url and number in CORRUPT_IMAGES:
                    dropped["image: known to be corrupt"] += 1
                elif not (entry["width"] > 0 and entry["height"] > 0):
                    dropped["image: has no size"] += 1
                else:
                    photos[number] = Photo(
                        name, entry["width"], entry["height"], entry.get("coco_id")
                    )
        return photos

    def things(self, name: str, photos: dict[int, Photo]) -> Iterator[Thing]:
        """The boxes of objects.json or attributes.json that are on these photos."""
        with official_format(self._needed(name), self.title):
            for entry in self._entries(name):
                if photo := photos.get(number := _image_id(entry)):
                    for thing in entry.get(name) or ():
                        names = thing.get("names") or [thing.get("name") or ""]
                        box = _box(photo, thing["x"], thing["y"], thing["w"], thing["h"])
                        synsets, attributes = thing.get("synsets"), thing.get("attributes")
                        yield Thing(number, box, names, synsets or [], attributes or [])

    def regions(self, photos: dict[int, Photo]) -> Iterator[Region]:
        with official_format(self._needed("region_descriptions"), self.title):
            for entry in self._entries("region_descriptions"):
                if photo := photos.get(number := _image_id(entry)):
                    for at in entry.get("regions") or ():
                        box = _box(photo, at["x"], at["y"], at["width"], at["height"])
                        yield Region(number, box, at.get("phrase") or "")

    def listed_synsets(self, name: str) -> dict[str, str]:
        """object_synsets.json or attribute_synsets.json, where it is present."""
        if not (file := self.file(name)):
            return {}
        with official_format(file, self.title):
            return dict(file.json().items())

    def _needed(self, name: str) -> File:
        self.annotations()
        return self.file(name) or File(self.root / f"{name}.json")

    def _entries(self, name: str) -> Iterator[dict[str, Any]]:
        file = self._needed(name)
        with naming_damage(file, ijson.JSONError), file.open() as stream:
            stream.seek(3 if stream.read(3) == b"\xef\xbb\xbf" else 0)
            yield from ijson.items(stream, "item", use_float=True)


def addresses(_split: str, images: bool) -> list[str]:
    urls = [f"{ANNOTATIONS_URL}/{name}.json.zip" for name in (*REQUIRED, *OPTIONAL)]
    return urls + [f"{IMAGES_URL}/images.zip", f"{IMAGES_URL}/images2.zip"] * images


def _image_id(entry: dict[str, Any]) -> int:
    return entry["id"] if "id" in entry and "image_id" not in entry else entry["image_id"]


def _box(photo: Photo, x: float, y: float, width: float, height: float) -> Box | None:
    """Clipped to the photo, in fractions of it."""
    left, right = max(x / photo.width, 0), min((x + width) / photo.width, 1)
    top, bottom = max(y / photo.height, 0), min((y + height) / photo.height, 1)
    return (left, top, right, bottom) if left < right and top < bottom else None

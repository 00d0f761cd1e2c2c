"""What every dataset layout provides: records, image files, a scoring rule, a submission."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from datamodules.cache import cache_folder
from datamodules.errors import InputError, some_of
from datamodules.files import File
from datamodules.scoring.rules import Rule

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


class Record(NamedTuple):
    """One question. `number` is VQA's question id; elsewhere, its place in the file."""

    number: int
    image: str
    question: str
    answers: tuple[str, ...] = ()
    answer_type: str = ""
    answerable: int = -1  # Only VizWiz says.


class ImageSource(ABC):
    """Annotations and images on disk.

    Args:
        root: The folder with the annotations. It is only read.
        images: The folder with the images, if that is not `root`.
        features: A store from `extract` or `import-features`, to use in place of the images.
        grid_features: A second store, whose grid replaces that of `features`.
    """

    title: ClassVar[str]

    def __init__(
        self,
        root: Path,
        images: Path | None = None,
        features: Path | None = None,
        grid_features: Path | None = None,
    ) -> None:
        if grid_features and not features:
            raise InputError(f"{root}: `grid_features` needs the regions' store as `features`.")
        self.root = Path(root).expanduser().resolve()
        self.images, self.features, self.grid_features = (
            Path(path).expanduser().resolve() if path else None
            for path in (images, features, grid_features)
        )
        self.cache = cache_folder(None)  # A DataModule puts its own here.

    @abstractmethod
    def find_images(self, names: Sequence[str]) -> dict[str, File]:
        """The files of those images that exist."""

    @abstractmethod
    def how_to_get_images(self, missing: Sequence[str]) -> str:
        """What to do about images that were not found."""

    def image_files(self, names: Sequence[str]) -> dict[str, File]:
        """The files of all these images."""
        found = self.find_images(names)
        if missing := [name for name in names if name not in found]:
            raise InputError(
                f"{self.title}: {self.images or self.root} lacks {len(missing):,} of "
                f"{len(names):,} images: {some_of(missing)}. {self.how_to_get_images(missing)}"
            )
        return found


class Dataset(ImageSource):
    """Questions about images, in up to three splits."""

    rule: ClassVar[Rule]

    @abstractmethod
    def annotations(self, split: Split) -> list[File]:
        """The files that `read` opens; none when the split is absent."""

    @abstractmethod
    def read(self, split: Split) -> list[Record]:
        """The split's questions, in file order."""

    @abstractmethod
    def how_to_get(self, split: Split) -> str:
        """What a missing split consists of, and where it comes from."""

    @staticmethod
    @abstractmethod
    def entry(record: Record) -> dict[str, Any]:
        """The fields that name a question in a submission file."""

    @staticmethod
    @abstractmethod
    def key(entry: Mapping[str, Any]) -> Hashable:
        """The question that a submission's entry answers."""

    def image_key(self, name: str) -> str:
        """The same for each way that the annotations may spell one image."""
        return name

    def variant(self, split: Split) -> object:
        """Plain values for whatever, beside its files, decides which questions a split has."""
        return None

    def require(self, *splits: Split) -> None:
        """Name, in one error, every one of these splits that is absent."""
        absent = [f"  {self.how_to_get(split)}" for split in splits if not self.annotations(split)]
        if absent:
            state = "lacks" if self.root.is_dir() else "is not a folder. It needs"
            raise InputError("\n".join([f"{self.title}: {self.root} {state}", *absent]))


@contextmanager
def official_format(file: File, title: str) -> Iterator[None]:
    """Turn a field that is absent or of the wrong kind into an error that names the file."""
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{file} is not in the {title} format: {fault}. Use the file as it was downloaded."
        ) from error

"""What made a set of features. Stores and checkpoints both carry this description."""

from dataclasses import dataclass
from pathlib import Path

from datamodules.errors import InputError

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
DEFAULT_WINDOWS = (1, 3, 5)
GRID_SIDE = 7
MAX_REGIONS = 1024


@dataclass(frozen=True)
class FeatureSpec:
    """`weights` is a digest of the backbone, so a renamed copy matches and a changed one not."""

    backbone: str
    weights: str
    windows: list[int]
    image_size: int
    region_size: int
    grid_size: int

    def __str__(self) -> str:
        return f"{self.backbone} (weights {self.weights[:8]}, windows {self.windows})"

    def matches(self, other: "FeatureSpec") -> bool:
        return {**vars(self), "backbone": ""} == {**vars(other), "backbone": ""}

    def require(self, found: "FeatureSpec", place: object, needed_by: object) -> None:
        """Refuse features that another backbone, or other settings, made."""
        if not self.matches(found):
            raise InputError(
                f"{place} has features from {found}, but {needed_by} needs {self}. "
                "Use the same backbone and windows for both."
            )


def locate_model(name: str) -> str:
    """A local path made absolute, so that it holds in any working folder; a hub name as it is."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name

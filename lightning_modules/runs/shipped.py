"""The configs that come with the product, in a checkout or in an installed package."""

from pathlib import Path

_ROOT = Path(__file__).parents[2]
_INSTALLED = _ROOT / "vqa_transfer_configs"
CONFIGS = _INSTALLED if _INSTALLED.is_dir() else _ROOT / "configs"


def located(name: str | Path) -> Path:
    """The file itself or, where configs/NAME is not in the working folder, the shipped one."""
    path = Path(name)
    if path.parts[:1] == ("configs",) and not path.exists():
        shipped = CONFIGS.joinpath(*path.parts[1:])
        return shipped if shipped.exists() else path
    return path

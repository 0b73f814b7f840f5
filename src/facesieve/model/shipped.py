"""The models that come with the package."""

from pathlib import Path

DEFAULT_MODEL = "face"

_FOLDER = Path(__file__).parents[1] / "models"


def shipped_models() -> dict[str, Path]:
    """The path of each shipped model, by name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.model"), key=lambda path: path.stem)}

"""The pretrained weights from which the `network` recipe starts."""

from dataclasses import dataclass
from pathlib import Path

from facesieve.files import PathLike
from facesieve.model.file import write_part
from facesieve.model.parts import Part
from facesieve.nn.layers import Layer

SHIPPED_TRUNKS = Path(__file__).with_name("trunks.safetensors")


@dataclass(frozen=True, eq=False)
class Trunks(Part, kind="trunks"):
    """The layers of a dense network and of a verifier."""

    dense: tuple[Layer, ...]
    verifier: tuple[Layer, ...]

    def check(self) -> None:
        self.require_parts("dense", Layer)
        self.require_parts("verifier", Layer)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        write_part(self, path, overwrite=overwrite)

"""Reading one annotation file, whose format is recognised from its content."""

import json
from pathlib import Path
from xml.etree import ElementTree

from facesieve.datasets.coco import parse_coco
from facesieve.datasets.entries import read_text
from facesieve.datasets.example import Example
from facesieve.datasets.labelme import parse_labelme
from facesieve.datasets.tables import parse_csv, parse_opencv_list
from facesieve.datasets.xml_formats import as_valid_xml, is_written_by_dlib, parse_imglab, parse_voc
from facesieve.datasets.yolo import is_yolo_yaml, parse_yolo
from facesieve.errors import blaming


def read_file(path: Path, *, for_testing: bool = False) -> list[Example]:
    """The examples exactly as the file gives them. Of a file with splits, `for_testing` picks the validation one."""
    with blaming(path):
        content = path.read_bytes()
        # JSON and XML parsers detect the encoding, so only skip a byte order mark and white space to find the first
        # byte.
        first = content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
        if not first and path.suffix.lower() in (".json", ".xml"):
            raise ValueError("the file is empty")
        if first == b"<":
            source = as_valid_xml(read_text(path)) if is_written_by_dlib(content) else content
            root = ElementTree.fromstring(source.lstrip())
            if root.tag not in ("annotation", "dataset"):
                raise ValueError(f"expected Pascal VOC or imglab XML, but the root is <{root.tag}>")
            return (parse_voc if root.tag == "annotation" else parse_imglab)(root, path)
        if first in (b"{", b"[") or path.suffix.lower() == ".json":
            document = json.loads(content)
            if not isinstance(document, dict) or not {"shapes", "images"} & set(document):
                raise ValueError("expected COCO JSON, with 'images', or LabelMe JSON, with 'shapes'")
            return parse_labelme(document, path) if "shapes" in document else parse_coco(document, path.parent)
        text = read_text(path)
        if is_yolo_yaml(text):
            return parse_yolo(text, path, for_testing=for_testing)
        rows = parse_csv(text, path)
        return parse_opencv_list(text, path) if rows is None else rows

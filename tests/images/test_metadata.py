"""`--keep-metadata`, and a JPEG's own compression."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

import facesieve

COPYRIGHT = "© Agência 写真"
XMP = """<?xpacket begin="" id="x"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:p="http://ns.adobe.com/photoshop/1.0/" xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/">
<rdf:Description p:City="SECRET" p:DateCreated="2024-05-06T07:08:09+02:00">
<dc:creator><rdf:Seq><rdf:li>Photographer</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">© Agência 写真</rdf:li></rdf:Alt></dc:rights>
<r:Regions><rdf:Description r:Name="SECRET" dc:creator="SECRET"/></r:Regions>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small(portrait):
    return portrait.resize((80, 64))


def tags_of(path):
    with Image.open(path) as picture:
        exif = picture.getexif()
        tags = {**exif, **exif.get_ifd(IFD.Exif)}
    return {tag: value.encode("latin-1").decode() if isinstance(value, str) else value for tag, value in tags.items()}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_only_the_date_camera_author_and_copyright_are_kept(cli, small, suffix):
    main = {Base.Make: "Maker", Base.Model: "Camera", Base.Artist: "Photographer", Base.DateTime: "2024:05:07 00:00:00"}
    shot = {Base.DateTimeOriginal: "2024:05:06 07:08:09", Base.FNumber: IFDRational(5, 2), Base.ISOSpeedRatings: 400}
    exif = Image.Exif()
    exif.update(main | {Base.Copyright: COPYRIGHT.encode(), Base.ImageDescription: "SECRET"})
    exif[Base.Orientation] = 3
    if suffix in ("tif", "avif"):  # Saving would spoil this text, so it comes from the XMP.
        del exif[Base.Copyright]
        exif[Base.XMLPacket] = XMP
    exif[IFD.Exif] = shot | {Base.MakerNote: b"SECRET", Base.BodySerialNumber: "SECRET", Base.SubjectLocation: (1, 2)}
    exif[IFD.GPSInfo] = {18: "SECRET"}
    if suffix == "heic":
        pytest.importorskip("pillow_heif").from_pillow(small).save("a.heic", exif=exif.tobytes(), xmp=XMP)
    else:
        small.save(f"a.{suffix}", exif=exif.tobytes(), xmp=XMP)
    assert cli("blur", f"a.{suffix}", "-o", "out", "--keep-metadata")[0] == 0
    (output,) = Path("out").iterdir()
    tags = tags_of(output)
    assert tags.items() >= (main | shot | {Base.Copyright: COPYRIGHT}).items()
    assert not tags.keys() & {IFD.GPSInfo, Base.SubjectLocation, Base.Orientation}
    assert b"SECRET" not in output.read_bytes()
    assert b"Photographer" in facesieve.blur(f"a.{suffix}", [], keep_metadata=True).info["exif"]
    assert "exif" not in facesieve.blur(f"a.{suffix}", []).info


def iptc_segment(fields):
    records = b"".join(b"\x1c\x02" + bytes([field]) + len(text).to_bytes(2) + text for field, text in fields.items())
    content = b"Photoshop 3.0\0" + b"8BIM\x04\x04\0\0" + len(records).to_bytes(4) + records
    return b"\xff\xed" + (len(content) + 2).to_bytes(2) + content


@pytest.mark.parametrize("place", ["xmp", "iptc", "png"])
def test_the_author_is_found_where_editors_put_it(cli, small, place):
    text = PngImagePlugin.PngInfo()
    for keyword, value in (("Author", "Photographer"), ("Copyright", COPYRIGHT), ("Location", "SECRET")):
        text.add_text(keyword, value)
    iptc = iptc_segment({80: b"Photographer", 116: COPYRIGHT.encode(), 90: b"SECRET"})
    name = "a.png" if place == "png" else "a.jpg"
    small.save(name, **{"xmp": {"xmp": XMP}, "iptc": {"extra": iptc}, "png": {"pnginfo": text}}[place])
    assert cli("blur", name, "-o", "out", "--keep-metadata")[0] == 0
    tags = tags_of(f"out/{name}")
    assert (tags[Base.Artist], tags[Base.Copyright]) == ("Photographer", COPYRIGHT)
    assert tags.get(Base.DateTimeOriginal) == ("2024:05:06 07:08:09" if place == "xmp" else None)
    assert b"SECRET" not in Path("out", name).read_bytes()


def test_a_thumbnail_and_damaged_metadata_are_dropped(cli, small):
    small.save(thumbnail := io.BytesIO(), "JPEG")
    exif = Image.Exif()
    exif[Base.Make] = "Maker"
    small.save("a.jpg", exif=exif.tobytes() + thumbnail.getvalue(), xmp=b"<broken")
    small.save("b.jpg", exif=b"Exif\0\0broken")
    assert cli("blur", "a.jpg", "b.jpg", "-o", "out", "--keep-metadata")[0] == 0
    assert Path("out/a.jpg").read_bytes().count(b"\xff\xd8\xff") == 1
    assert (tags_of("out/a.jpg"), tags_of("out/b.jpg")) == ({Base.Make: "Maker"}, {})


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"quality": 60, "subsampling": 2}),
        ("RGB", {"qtables": [range(1, 65), range(3, 67), range(9, 73)], "subsampling": 1, "progressive": True}),
        ("L", {"quality": 30}),
        ("CMYK", {"quality": 80}),
    ],
)
def test_a_jpeg_keeps_its_tables_and_subsampling(cli, portrait, mode, options):
    portrait.convert(mode).save("a.jpg", **options)
    assert cli("blur", "a.jpg", "-o", "out", "--threshold", "0.9")[0] == 0
    with Image.open("a.jpg") as before, Image.open("out/a.jpg") as after:
        assert after.quantization == before.quantization
        assert JpegImagePlugin.get_sampling(after) == JpegImagePlugin.get_sampling(before)
        assert np.abs(np.asarray(after, int) - np.asarray(before))[:, 240:].mean() < 0.5

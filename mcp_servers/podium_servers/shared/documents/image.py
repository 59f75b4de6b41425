"""Images, checked and made small enough for a model."""

from collections.abc import Iterator
from io import BytesIO

from PIL import Image, ImageOps, UnidentifiedImageError

from podium_servers.errors import Refused
from podium_servers.shared.documents.model import Part, Picture

MAX_PIXELS = 80_000_000
MAX_SIDE = 2_000
MAX_SENT_BYTES = 3_750_000
"""5 MB in base64, which is the lowest limit among providers."""
_SENT_AS_IS = ("PNG", "JPEG", "WEBP", "GIF")
_ORIENTATION = 0x0112


def parts(data: bytes, name: str) -> Iterator[Part]:
    too_large = Refused(f"{name} has over {MAX_PIXELS:,} pixels. Scale it down or crop it.")
    try:
        # Only these: Pillow hands some other formats to outside programs.
        image = Image.open(BytesIO(data), formats=(*_SENT_AS_IS, "BMP", "TIFF", "AVIF"))
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ValueError("its format is not recognised") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    frames = getattr(image, "n_frames", 1)
    image.load()
    fits = max(image.size) <= MAX_SIDE and len(data) <= MAX_SENT_BYTES
    note = f"{image.width}x{image.height} image" + f", the first of {frames} frames" * (frames > 1)
    if fits and frames == 1 and image.format in _SENT_AS_IS and image.getexif().get(_ORIENTATION, 1) == 1:
        picture = Picture(Image.MIME[image.format], data)
    else:
        picture = fitted(ImageOps.exif_transpose(image))
        note += f", scaled to fit {MAX_SIDE}x{MAX_SIDE}" * (max(image.size) > MAX_SIDE)
    yield Part("", "", note, lambda: picture)


def fitted(image: Image.Image) -> Picture:
    """The image as a PNG within the limits, or as a JPEG if that is too large."""
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image.save(saved := BytesIO(), "PNG", compress_level=3)
    if saved.tell() <= MAX_SENT_BYTES:
        return Picture("image/png", saved.getvalue())
    image.convert("RGB").save(saved := BytesIO(), "JPEG", quality=80)
    return Picture("image/jpeg", saved.getvalue())

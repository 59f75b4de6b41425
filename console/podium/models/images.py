"""Makes a thread's images fit what every provider takes."""

import base64
import hashlib
import io
from collections.abc import Sequence

from podium.core.messages import Image, Message

MAX_SIDE = 2000
"""Pixels. Claude's limit falls to this past 20 images in a request, and what was sent must not change."""
MAX_BYTES = 3_750_000
"""5 MB in base64, the lowest limit among Claude's hosts."""
MAX_IMAGES = 100
_DROPPED_TOGETHER = 50
_NO_VISION = (
    "this model cannot see them. Tell the user that, if it has vision, they can set `vision = true` for it "
    "under [model_options] in podium.toml"
)
_FORMATS = {"PNG": "image/png", "JPEG": "image/jpeg", "WEBP": "image/webp"}
_REMEMBERED = 128
_fitted: dict[bytes, Image | bool] = {}
"""By digest: the converted image, or whether the original will do."""


def fit(messages: Sequence[Message], *, vision: bool) -> list[Message]:
    """Scale or convert each image as needed, and say in words which were left out. This may take a while."""
    excess = sum(len(message.images) for message in messages) - MAX_IMAGES
    # The oldest go many at a time, since each such step changes the request's prefix.
    old = -(-max(excess, 0) // _DROPPED_TOGETHER) * _DROPPED_TOGETHER
    result = []
    for message in messages:
        if message.images:
            recent = message.images[old:] if vision else ()
            shown = tuple(filter(None, map(_recalled, recent)))
            old = max(old - len(message.images), 0)
            content = message.content
            if hidden := len(message.images) - len(recent):
                why = "there are too many" if vision else _NO_VISION
                content += f"\n[{hidden} image(s) left out: {why}.]"
            if unreadable := len(recent) - len(shown):
                content += (
                    f"\n[{unreadable} image(s) left out: damaged, or in a format that cannot be shown.]"
                )
            message = message.model_copy(update={"content": content, "images": shown})
        result.append(message)
    return result


def _recalled(image: Image) -> Image | None:
    key = hashlib.sha256(f"{image.media_type}{image.base64}".encode(errors="replace")).digest()
    if (found := _fitted.get(key)) is None:
        if len(_fitted) >= _REMEMBERED:
            _fitted.clear()
        found = _fitted[key] = _converted(image)
    return found if isinstance(found, Image) else image if found else None


def _converted(image: Image) -> Image | bool:
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        data = base64.b64decode(image.base64)
        with Pillow.open(io.BytesIO(data), formats=[*_FORMATS, "GIF", "BMP", "TIFF"]) as opened:
            opened.load()
            small = max(opened.size) <= MAX_SIDE and len(data) <= MAX_BYTES
            if small and _FORMATS.get(opened.format or "") == image.media_type:
                return True
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
            picture.thumbnail((MAX_SIDE, MAX_SIDE))
            kind, output = "PNG", io.BytesIO()
            if opened.format != "JPEG":
                picture.save(output, kind)
        if not 0 < output.tell() <= MAX_BYTES:
            kind, output = "JPEG", io.BytesIO()
            page = Pillow.new("RGBA", picture.size, "white")
            Pillow.alpha_composite(page, picture).convert("RGB").save(output, kind, quality=80)
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError):
        return False
    return Image(media_type=_FORMATS[kind], base64=base64.b64encode(output.getvalue()).decode())

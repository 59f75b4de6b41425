"""Draws the README's animation from the real console: `python -m scripts.animate_demo`.

It needs the DejaVu fonts, which Debian has in fonts-dejavu.
"""

import asyncio
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.style import Style
from textual.app import App

from podium.cli.demo import example
from podium.tui import recording

TARGET = Path(__file__).parents[1] / "docs" / "demo.gif"
SIZE = (120, 34)
CELL = (9, 18)
"""Pixels. At this font size DejaVu's lines meet those of the next cell."""
FONT_SIZE = 15
MAX_BYTES = 1_500_000
REVIEW_KEYS = (("down", "down"), ("down",), ("end",))
"""What is pressed before each look at the review."""


@cache
def _font(character: str, bold: bool) -> ImageFont.FreeTypeFont:
    """The first font that has the character. A font draws all those that it lacks alike."""
    for name in ("DejaVuSansMono" + "-Bold" * bold, "DejaVuSansMono", "DejaVuSans"):
        font = ImageFont.truetype(f"{name}.ttf", FONT_SIZE)
        if bytes(font.getmask(character)) != bytes(font.getmask("\uffff")):
            return font
    raise SystemExit(f"DejaVu has no {character!r}, which the console shows.")


@cache
def _cell(character: str, style: Style) -> Image.Image:
    assert style.color and style.bgcolor
    ink, paper = (each.get_truecolor() for each in (style.color, style.bgcolor))
    ink, paper = (paper, ink) if style.reverse else (ink, paper)
    image = Image.new("RGB", (CELL[0] * cell_len(character), CELL[1]), paper)
    if character.strip():
        font = _font(character, bool(style.bold))
        ImageDraw.Draw(image).text((image.width / 2, 14), character, ink, font, anchor="ms")
    return image


def picture(app: App[int]) -> Image.Image:
    image = Image.new("RGB", (SIZE[0] * CELL[0], SIZE[1] * CELL[1]))
    for row, strip in enumerate(app.screen._compositor.render_strips()):
        left = 0
        for text, style, _ in strip:
            for character in text:
                cell = _cell(character, app.screen.rich_style + style)
                image.paste(cell, (left, row * CELL[1]))
                left += cell.width
    return image


async def frames() -> list[tuple[Image.Image, float]]:
    """Each scene, then the review, with the seconds for which it is shown."""
    taken = []
    async with recording.opened(example("recording")) as app, app.run_test(size=SIZE) as pilot:

        async def take(seconds: float) -> None:
            await app.workers.wait_for_complete()
            await pilot.pause()
            await pilot.pause()
            taken.append((picture(app), seconds))

        screen = app.replay
        assert isinstance(screen, recording.RecordingScreen)
        # It counts as playing, but this script is its clock.
        assert screen._player
        screen._player.pause()
        for scene in screen.tour.scenes:
            await screen.go(scene.at)
            await take(scene.seconds)
        screen.action_review()
        await pilot.pause()
        await app.workers.wait_for_complete()
        for keys in REVIEW_KEYS:
            await pilot.press(*keys)
            await take(2.5)
    return taken


def _palette(samples: Sequence[Image.Image]) -> Image.Image:
    """One palette for all frames, so that each holds only the pixels that differ from the last."""
    sheet = Image.new("RGB", (samples[0].width, samples[0].height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, index * sample.height))
    # The commonest colours are the backgrounds, whose faint tints must stay apart.
    common = sorted(sheet.getcolors(1 << 24), reverse=True)[:64]
    palette = sheet.quantize(191, Image.Quantize.MAXCOVERAGE)
    palette.putpalette([*palette.getpalette()[: 191 * 3], *(part for _, colour in common for part in colour)])
    return palette


def main() -> None:
    pictures, seconds = zip(*asyncio.run(frames()), strict=True)
    palette = _palette(pictures[::-3])
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    first.save(TARGET, save_all=True, append_images=rest, duration=[each * 1000 for each in seconds], loop=0)
    size = TARGET.stat().st_size
    print(f"Drew {len(pictures)} frames, which last {sum(seconds):.0f} s and take {size:,} bytes.")
    if size > MAX_BYTES:
        raise SystemExit(f"That is over {MAX_BYTES:,}. Show fewer scenes.")


if __name__ == "__main__":
    main()

"""Tells Markdown's prose from its code. A full parser is too slow to import at launch."""

import re

FENCE = (
    r"^[ \t]*(?:[-*>][ \t]+|\d+\.[ \t]+)?(?P<fence>(?P<mark>[`~])(?P=mark){2,}+)(?P<info>[^`\n]*)\n"
    r"(?P<code>(?s:.*?))(?:^[ \t>]*(?P=fence)(?P=mark)*[ \t]*$|\Z)"
)
"""A fenced block, for a pattern with `re.MULTILINE`."""
TRAILING = ".,;:!?)'\"。，"
"""What may follow a mention without being part of the name."""
_SPAN = r"(?<!`)(?P<ticks>`++)(?:[^\n]|\n(?![ \t]*[\n`~])){1,2000}?(?<!`)(?P=ticks)(?!`)"
_COMMENT = r"^[ \t]*(?P<comment><!--(?:(?!<!--)(?s:.))*?-->)[ \t]*(?:\n|\Z)"
_CODE = re.compile(f"{FENCE}|{_SPAN}", re.MULTILINE)
_CODE_OR_COMMENT = re.compile(f"{FENCE}|{_COMMENT}", re.MULTILINE)
_MENTION = re.compile(r'(?<![^\s(\[*_])@(?:"([^"\n]{1,500})"|((?:\\ |\S){1,500}))')


def without_comments(text: str) -> str:
    """The text without the HTML comments that stand on lines of their own, outside code."""
    if "<!--" not in text:
        return text
    return _CODE_OR_COMMENT.sub(lambda match: "" if match["comment"] else match[0], text)


def mentions(text: str) -> list[str]:
    """Each name after an at sign, outside code. One that ends a sentence keeps its punctuation."""
    if "@" not in text:
        return []
    found = _MENTION.findall(_CODE.sub(" ` ", text))
    return list(dict.fromkeys(quoted or bare.replace("\\ ", " ") for quoted, bare in found))

"""What a file's name says about it, and the names that a glob with braces stands for."""

import re
import unicodedata

_TEMPLATES = {"example", "sample", "template", "dist", "defaults", "tpl", "schema"}


def fold_name(name: str) -> str:
    """One form for all the spellings that APFS, HFS+ or NTFS take for the same name."""
    if not name.isascii():
        name = "".join(c for c in unicodedata.normalize("NFC", name) if unicodedata.category(c) != "Cf")
    return name.casefold().rstrip(". ")


def is_git(name: str) -> bool:
    return fold_name(name) == ".git"


def is_secret(name: str) -> bool:
    name = fold_name(name)
    return name == ".env" or (name.startswith(".env.") and name.rpartition(".")[2] not in _TEMPLATES)


def alternatives(glob: str) -> list[str]:
    """`*.{js,ts}` as two patterns: gitignore syntax has no braces."""
    pending, plain = [glob], list[str]()
    while pending:
        if len(pending) + len(plain) > 100:
            raise ValueError("too many alternatives")
        item = pending.pop()
        if braces := re.search(r"\{([^{}]*)\}", item):
            pending += [item[: braces.start()] + one + item[braces.end() :] for one in braces[1].split(",")]
        else:
            plain.append(item)
    return plain

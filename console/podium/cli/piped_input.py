"""Text that is piped into a command which did not ask for it with `-`."""

import os
import select
import stat
import sys

from podium.cli.output import note

FIRST_SECONDS = 1.0
PAUSE_SECONDS = 10.0
_ADVICE = "Add - to the prompt to wait for all of stdin, or </dev/null to leave it alone."


def with_piped_text(prompt: str) -> str:
    """The prompt, followed by what is on stdin. A stdin that stays open and silent is not waited for."""
    from podium.core.errors import UsageError
    from podium.core.limits import MAX_PROMPT_CHARS
    from podium.core.text import as_data
    from podium_servers.shared.text_encoding import decode

    found = decode(_available(4 * MAX_PROMPT_CHARS + 4))
    if found.is_binary:
        raise UsageError("The data on stdin is not text. Save it to a file, and attach that with @FILE.")
    text = found.text.strip("\r\n")
    return f"{prompt}\n\n{as_data('stdin', text)}" if text.strip() else prompt


def _available(limit: int) -> bytes:
    try:
        handle = sys.stdin.fileno()
        mode = os.fstat(handle).st_mode
    except (AttributeError, OSError, ValueError):
        return b""
    if stat.S_ISCHR(mode) or stat.S_ISDIR(mode):
        return b""
    # In `while read line; do podium run "$line"; done <list`, the rest of the list is the loop's.
    if stat.S_ISREG(mode) and os.lseek(handle, 0, os.SEEK_CUR):
        note(f"Stdin was not sent, as another program has begun to read it. {_ADVICE}")
        return b""
    data = bytearray()
    while len(data) < limit:
        if not select.select([handle], [], [], PAUSE_SECONDS if data else FIRST_SECONDS)[0]:
            said = (
                "Stdin paused, so only its beginning was sent." if data else "Nothing came on stdin in time."
            )
            note(f"{said} {_ADVICE}")
            break
        try:
            chunk = os.read(handle, 2**16)
        except OSError:
            break
        if not chunk:
            break
        data += chunk
    return bytes(data)

"""The checks that Word and Excel files share."""

from io import BytesIO
from zipfile import ZipFile

from podium_servers.errors import Refused

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def checked(data: bytes, name: str, suffix: str, max_xml_bytes: int) -> BytesIO:
    """The file as a stream, if it is an archive whose XML is small enough to parse."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Refused(f"{name} is encrypted. Save a copy without the password.")
        raise Refused(f"{name} is in the format of Office 2003 and earlier. Save it as {suffix}.")
    with ZipFile(BytesIO(data)) as archive:
        size = sum(each.file_size for each in archive.infolist() if "/media/" not in each.filename)
    if size > max_xml_bytes:
        raise Refused(
            f"{name} unpacks to {size / 2**20:,.0f} MiB; the limit is {max_xml_bytes >> 20} MiB. "
            "Split it up, or process it with a script."
        )
    return BytesIO(data)

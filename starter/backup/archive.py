"""The file format. Whoever wrote an archive, unpacking it writes only below one new folder."""

import calendar
import hashlib
import os
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Literal
from urllib.parse import quote, unquote_to_bytes
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from pydantic import ValidationError

from ...activities.workspace.folder import Folder
from ...ontology.base import Public
from ...ontology.errors import BadInput
from ...store.dumps import Dump

HOME, TEMPORAL = "home", "temporal.db"

_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 1 << 20
_LONGEST_LINK = 4096
_MAY_HOLD_LINKS = ("workspaces", "snapshots", "runs", "skills")
_PLAIN = "".join(chr(code) for code in range(32, 127) if chr(code) not in "%\\")
_ZIP_YEARS = ((1980, 1, 1, 0, 0, 0), (2107, 1, 1, 0, 0, 0))
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, RuntimeError, UnicodeError, ValidationError)


class Manifest(Public):
    format: Literal[1] = 1
    created_at: datetime
    home: str
    dump: Dump
    has_temporal: bool
    not_included: list[str]


def table_entry(table: str) -> str:
    return f"tables/{table}"


def _seal(entries: list[ZipInfo]) -> bytes:
    """Zip checks each entry's content, and this checks the list of them."""
    listed = [(e.filename, e.external_attr, e.header_offset, e.compress_type, e.file_size, e.CRC) for e in entries]
    return hashlib.sha256(repr(listed).encode()).hexdigest().encode()


def _may_be_a_link(parts: list[str]) -> bool:
    """Only inside one of the folders whose content Longshift never follows."""
    return len(parts) > 3 and parts[0] == HOME and parts[1] in _MAY_HOLD_LINKS


class Writer:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self.unreadable: list[str] = []

    @classmethod
    @contextmanager
    def to(cls, file: Path) -> Iterator["Writer"]:
        """The file appears whole or not at all, readable only by its owner, and never in another's place."""
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name[:100]}.", delete=False) as draft:
            try:
                with ZipFile(draft, "w") as archive:
                    yield cls(archive)
                    archive.comment = _seal(archive.infolist())
                draft.flush()
                os.fsync(draft.fileno())
                refuse_existing(file)
                Folder(file.parent, "").rename(draft.name, file.name)
            finally:
                Path(draft.name).unlink(missing_ok=True)

    def entry(self, name: str, mode: int = stat.S_IFREG | 0o600, modified: float | None = None) -> IO[bytes]:
        when = min(max(time.gmtime(modified)[:6], _ZIP_YEARS[0]), _ZIP_YEARS[1])
        info = ZipInfo(quote(os.fsencode(name), _PLAIN), when)  # A file's name may be any bytes.
        info.external_attr, info.compress_type = mode << 16, ZIP_DEFLATED
        return self._archive.open(info, "w", force_zip64=True)

    def add_manifest(self, manifest: Manifest) -> None:
        with self.entry(_MANIFEST) as target:
            target.write(manifest.model_dump_json().encode())

    def add(self, name: str, path: Path, within: tuple[Path, ...] = ()) -> None:
        """A file or a tree. The owner's own links, such as one to a shared config.toml, are followed."""
        with self._if_readable(path):
            status, real = path.stat(), path.resolve()
            if real in within:  # A link back to where it came from.
                return
            self._add(name, Folder(real.parent, ""), real.name, status)
            if not stat.S_ISDIR(status.st_mode):
                return
            for below, found in Folder(real, "").walk():
                inner = f"{name}/{below}"
                if found is None:
                    self.unreadable.append(str(real / below))
                elif stat.S_ISLNK(found.st_mode) and not _may_be_a_link(inner.split("/")):
                    self.add(inner, real / below, (*within, real))
                else:
                    with self._if_readable(real / below):
                        self._add(inner, Folder(real, ""), below, found)

    def _add(self, name: str, folder: Folder, path: str, status: os.stat_result) -> None:
        """Commands may be at work in the folder, so no link is followed. Sockets and pipes hold nothing to save."""
        if stat.S_ISREG(status.st_mode):
            with folder.open(path) as source, self.entry(name, status.st_mode, status.st_mtime) as target:
                shutil.copyfileobj(source, target, 1 << 20)
        elif stat.S_ISLNK(status.st_mode):
            with folder.beside(path) as (directory, last):
                leads_to = os.readlink(last, dir_fd=directory)
            with self.entry(name, status.st_mode, status.st_mtime) as target:
                target.write(os.fsencode(leads_to))
        elif stat.S_ISDIR(status.st_mode):
            self.entry(name, status.st_mode, status.st_mtime).close()

    @contextmanager
    def _if_readable(self, path: Path) -> Iterator[None]:
        try:
            with suppress(FileNotFoundError, NotADirectoryError):  # Removed since it was listed.
                yield
        except PermissionError:
            self.unreadable.append(str(path))


def refuse_existing(file: Path) -> None:
    if os.path.lexists(file):
        raise BadInput(f"{file} exists. A backup never replaces a file.")


def unpack(file: Path, into: Path) -> Manifest:
    """Check all of an archive while writing it below an empty folder. Raises BadInput."""
    if not file.is_file():
        raise BadInput(f"{file} is not a file.")
    try:
        with ZipFile(file) as archive:
            entries = archive.infolist()
            if archive.comment != _seal(entries):
                raise BadZipFile("its list of entries does not match its checksum")
            if (size := sum(entry.file_size for entry in entries)) > (free := shutil.disk_usage(into).free):
                raise BadInput(f"{file} unpacks to {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free.")
            with archive.open(_MANIFEST) as source:
                manifest = Manifest.model_validate_json(source.read(_LARGEST_MANIFEST))
            _extract(archive, into)
            for name in [*map(table_entry, manifest.dump.tables), *[TEMPORAL] * manifest.has_temporal]:
                if not stat.S_ISREG(archive.getinfo(name).external_attr >> 16):
                    raise BadZipFile(f"{name} is not a file")
    except _DAMAGE as error:
        cause = "its manifest is of another format" if isinstance(error, ValidationError) else str(error)[:200]
        raise BadInput(f"{file} is damaged, or is not a Longshift backup: {cause}.") from None
    return manifest


def _extract(archive: ZipFile, into: Path) -> None:
    """Each entry goes, under a name not yet taken, into a folder that was made here. So no link is ever followed."""
    folders = {HOME: 0o700, "tables": 0o700}
    for name in folders:
        (into / name).mkdir()
    for entry in archive.infolist():
        name, mode = os.fsdecode(unquote_to_bytes(entry.filename)), entry.external_attr >> 16
        parent, _, last = name.rpartition("/")
        is_placed = name in (_MANIFEST, TEMPORAL) or (parent in folders and last not in ("", ".", ".."))
        if not is_placed or "\0" in name or name == f"{HOME}/stack" or os.path.lexists(path := into / name):
            raise BadZipFile(f"the entry {name!r} is out of place")
        with archive.open(entry) as source:
            if stat.S_ISDIR(mode):
                path.mkdir()
                folders[name] = mode
            elif stat.S_ISLNK(mode) and _may_be_a_link(name.split("/")):
                path.symlink_to(_link_in(source))
            elif stat.S_ISREG(mode):
                with path.open("xb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
                path.chmod(mode & 0o777)
                os.utime(path, (modified := _modified(entry), modified))
            else:
                raise BadZipFile(f"the entry {name!r} is of a kind that is not allowed there")
    for name, mode in reversed(folders.items()):
        (into / name).chmod(mode & 0o777 | 0o700)


def _link_in(source: IO[bytes]) -> str:
    if not 0 < len(leads_to := source.read(_LONGEST_LINK)) < _LONGEST_LINK or b"\0" in leads_to:
        raise BadZipFile("a link leads to no possible path")
    return os.fsdecode(leads_to)


def _modified(entry: ZipInfo) -> int:
    try:
        return calendar.timegm(entry.date_time)
    except ValueError:
        raise BadZipFile("an entry has no possible date") from None

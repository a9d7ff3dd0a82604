"""A record on disk of the jobs that a process is running, which outlasts the process if it is killed.

Each worker has one file in a private folder, and holds a lock on it. A clean end removes the file, so one that is not
locked belongs to a process that died. The file is mapped into memory, and a job costs it no system call.
"""

import hashlib
import mmap
import os
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fastapi_zeebe._model.job import Job

if sys.platform != "win32":
    import fcntl

# The file is a row of entries. The first says whether a shutdown has begun. Each of the others is blank, or has a
# job's id and, for a suspect, how often the job had failed before. No variable is written.
_ENTRY_SIZE = 64
_ENTRIES = 4096
_BLANK = b" " * _ENTRY_SIZE
_SHUTTING_DOWN = b"shutting-down".ljust(_ENTRY_SIZE)
_EXPIRES_AFTER = 6 * 3600


class Crash(NamedTuple):
    """What one process was doing when it died.

    Attributes:
        jobs: The ids of the jobs that were running.
        culprit: If one suspect ran alone and no shutdown had begun, its id and its number of earlier failures.
    """

    jobs: frozenset[str]
    culprit: tuple[str, int] | None


def id_of(job: Job) -> str:
    return _type_prefix(job.type) + job.key


@cache
def _type_prefix(job_type: str) -> str:
    return f"{zlib.crc32(job_type.encode(errors='replace')):08x}-"


class CrashRecords:
    """This process's record for one engine, and those that dead processes left.

    Making it raises `OSError` where there is no private folder to write to.
    """

    def __init__(self, engine_address: str) -> None:
        self._folder = _private_folder()
        self._prefix = hashlib.sha256(engine_address.encode()).hexdigest()[:16] + "-"
        self._crashes: dict[Path, Crash] = {}
        self._offsets: dict[Job, int] = {}
        self._free_offsets = list(range((_ENTRIES - 1) * _ENTRY_SIZE, 0, -_ENTRY_SIZE))
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=self._prefix) as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # The map keeps a copy of the descriptor, and with it the lock.
            file.write(_BLANK * _ENTRIES)  # A sparse file would kill the process with SIGBUS once the disk is full.
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0)
            self._path = Path(f"{file.name}.running")
            os.link(file.name, self._path)  # Only now, so that nobody finds it unlocked.
        # A forked child, as of a handler's process pool, may outlive us, and would keep the lock.
        os.register_at_fork(after_in_child=self._map.close)

    def add(self, job: Job, *, is_suspect: bool) -> None:
        entry = (f"{id_of(job)} {job.failures}" if is_suspect else id_of(job)).encode()
        if self._free_offsets and len(entry) <= _ENTRY_SIZE:
            offset = self._offsets[job] = self._free_offsets.pop()
            self._map[offset : offset + len(entry)] = entry

    def remove(self, job: Job) -> None:
        if (offset := self._offsets.pop(job, None)) is not None:
            self._map[offset : offset + _ENTRY_SIZE] = _BLANK
            self._free_offsets.append(offset)

    def mark_shutdown(self) -> None:
        self._map[:_ENTRY_SIZE] = _SHUTTING_DOWN

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._map.close()

    def crashes(self) -> list[Crash]:
        """Those of the last few hours on this machine, for this engine."""
        known, self._crashes = self._crashes, {}
        for path in self._dead_records():
            with suppress(OSError, ValueError):
                self._crashes[path] = known.get(path) or _parse(path.read_bytes())
        return list(self._crashes.values())

    def _dead_records(self) -> Iterator[Path]:
        """Records of other engines are tidied up too, since no process may ever come back for them."""
        for path in self._folder.glob("*.running"):
            with suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.utime(path)  # It expires counting from now. Writes through the map need not have set its time.
                path.rename(path.with_suffix(".dead"))
        for path in self._folder.glob("*.dead"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _EXPIRES_AFTER:
                    path.unlink()
                elif path.name.startswith(self._prefix):
                    yield path


def _private_folder() -> Path:
    if sys.platform == "win32":
        raise OSError("there is no flock on Windows")
    folder = Path(tempfile.gettempdir(), f"fastapi-zeebe-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    facts = folder.lstat()
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.getuid() or facts.st_mode & 0o077:
        raise PermissionError("the folder is not private")
    return folder


def _parse(content: bytes) -> Crash:
    rows = (content[start : start + _ENTRY_SIZE] for start in range(_ENTRY_SIZE, len(content), _ENTRY_SIZE))
    entries = [words for row in rows if (words := row.decode().split())]
    jobs = frozenset(words[0] for words in entries)
    match entries:
        case [[job_id, failures]] if not content.startswith(_SHUTTING_DOWN):
            return Crash(jobs, (job_id, int(failures)))
    return Crash(jobs, None)

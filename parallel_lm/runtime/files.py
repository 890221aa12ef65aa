"""Stored files, local or on gs://: written whole or not at all, and versioned."""

import glob
import hashlib
import json
import os
import pathlib
import re
import uuid
from collections.abc import Iterator
from typing import Any, Self

import fsspec.config
from etils.epath import gpath

from parallel_lm.errors import UserError

PathLike = str | os.PathLike[str]

# gcsfs would remember each listing for ever, and so miss what other hosts and Orbax write.
fsspec.config.conf.setdefault("gs", {}).setdefault("cache_timeout", 0)


class Path(gpath.PosixGPath):
    """A local or gs:// path. It corrects two wrong answers of etils' own class.

    A path that is derived from one of these keeps the class, so Orbax gets the corrections too.
    """

    def __new__(cls, *parts: PathLike) -> Self:
        path = super().__new__(cls, *parts)
        if parts and re.match(r"\w+://", os.fspath(parts[0])) and not is_remote(path):
            raise UserError(f"{parts[0]}: an unknown kind of storage; name a local path or gs://")
        return path

    def glob(self, pattern: str) -> Iterator[Self]:
        """etils takes the folder's own name for a pattern too. Under `try[1]`, Orbax would then
        miss its own files, and save checkpoints that cannot be read."""
        return gpath.PosixGPath.glob(type(self)(glob.escape(os.fspath(self))), pattern)

    def is_dir(self) -> bool:
        """gcsfs answers no when its request fails, which would hide a checkpoint or a run."""
        if not is_remote(self):
            return super().is_dir()
        try:
            return self.stat().is_directory
        except FileNotFoundError:
            return False


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def absolute(path: PathLike) -> Path:
    return Path(path) if is_remote(path) else Path(path).resolve()


def cache_folder() -> pathlib.Path:
    """Where this machine keeps what can be made again."""
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "parallel_lm"


def local_matches(pattern: str) -> list[str]:
    """The files of a glob. Folders that exist are taken as they are spelt, such as `[2026]`."""
    path = pathlib.Path(expand_home(pattern)).absolute()
    root = next(parent for parent in path.parents if parent.is_dir())
    names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return sorted(str(root / name) for name in names if (root / name).is_file())


def expand_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  pathlib's raises for `~typo`.


def missing(path: str) -> str:
    """The start of a message about a file that is not there."""
    is_relative = ":" not in path and not expand_home(path).startswith("/")
    return f"{path}: no such file" + f" in {pathlib.Path.cwd()}" * is_relative


def write_whole(path: PathLike, content: bytes | str) -> None:
    """Writes so that a kill leaves the old file or the new one, never a part."""
    target = Path(path)
    data = content.encode() if isinstance(content, str) else content
    if is_remote(target):  # An object appears only when its upload ends.
        target.write_bytes(data)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_versioned(
    path: PathLike, kind: str, version: int, content: dict[str, Any], *, checksum: bool = False
) -> None:
    """With `checksum`, `read_versioned` notices any later change to the content."""
    stamped = {"format": kind, "version": version, **content}
    if checksum:  # Of the content as it will be read: JSON turns numbers that are keys into text.
        stamped["checksum"] = fingerprint(json.loads(json.dumps(content)))
    write_whole(path, json.dumps(stamped, ensure_ascii=False, indent=1) + "\n")


def read_versioned(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """The content of a file from `write_versioned`, of this version or an earlier one."""
    try:
        content = json.loads(Path(path).read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path}: no such file, so this is not a finished {kind}") from None
    except ValueError as error:
        raise UserError(f"{path}: damaged ({error}); restore it or start a new folder") from None
    if not isinstance(content, dict) or content.pop("format", None) != kind:
        raise UserError(f"{path}: not a {kind} of parallel-lm; choose another folder")
    if (found := content.pop("version", None)) not in range(1, version + 1):
        raise UserError(f"{path}: {kind} version {found} is unknown here; upgrade parallel-lm")
    if "checksum" in content and content.pop("checksum") != fingerprint(content):
        raise UserError(f"{path}: damaged (its checksum differs); restore it or make it again")
    return content


def fingerprint(*values: Any) -> str:
    """A short digest of JSON values, the same in every process and release."""
    text = json.dumps(values, sort_keys=True, ensure_ascii=True)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def derive_seed(*values: Any) -> int:
    """A 64-bit seed for one purpose, so that no two purposes share random numbers."""
    return int(fingerprint(*values), 16)

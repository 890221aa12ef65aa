"""Bytes and lines of a file: local or remote, compressed or not, or a member of a zip."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import IO, Any

import fsspec
import pyarrow

from parallel_lm.errors import UserError
from parallel_lm.runtime.files import PathLike, is_remote

MAX_RECORD = 2**24
"""The most characters in a line, or bytes in a record of another format."""
TOO_LONG = f"a record of over {MAX_RECORD:,} characters; split it, or check the file's format"
MAX_WHOLE = 2**29
"""The most characters in a file that is read whole."""
NOT_TEXT = "not UTF-8 text, or has a NUL; save the file as UTF-8"
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    # Unlike zstandard's reader, Arrow's notices a file that is cut short.
    "zst": lambda file: pyarrow.CompressedInputStream(file, "zstd"),
    "zstd": lambda file: pyarrow.CompressedInputStream(file, "zstd"),
}


def plain_name(path: str) -> str:
    """The file's name without its folder and its compression suffix."""
    name = path.rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    return stem if suffix.lower() in _DECOMPRESSORS else name


def suffix_of(path: str) -> str:
    return plain_name(path).rpartition(".")[2].lower()


def split_archive(path: str) -> tuple[str, str]:
    """`a.zip/b.txt` gives the archive and its member; another path has no member."""
    found = re.fullmatch(r"(.*?\.zip)/(.+)", path, re.IGNORECASE)
    return (found[1], found[2]) if found and not os.path.isdir(found[1]) else (path, "")  # noqa: PTH112


def damaged(place: str, error: Exception) -> UserError:
    return UserError(f"{place}: cut short or damaged ({error}); download it again")


@contextlib.contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    path = os.fspath(path)
    outer, member = split_archive(path)
    with contextlib.ExitStack() as stack:
        try:
            opened = fsspec.open(outer) if is_remote(outer) else open(outer, "rb")  # noqa: PTH123, SIM115
            file = stack.enter_context(opened)
            if member:
                file = stack.enter_context(zipfile.ZipFile(file).open(member))
        except (FileNotFoundError, NotADirectoryError, KeyError):
            raise UserError(f"{path}: no such file; check the path") from None
        except IsADirectoryError:
            raise UserError(f"{path}: a folder; name the files in it") from None
        except zipfile.BadZipFile as error:
            raise damaged(outer, error) from None
        except RuntimeError as error:
            raise UserError(f"{path}: {error}; unpack the archive first") from None
        if decompress := _DECOMPRESSORS.get(path.rpartition(".")[2].lower()):
            file = stack.enter_context(decompress(file))
        yield file


def is_text(text: str) -> bool:
    """Returns False for what a wrong encoding leaves behind: undecodable bytes, or UTF-16's
    zeros."""
    try:
        return b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False


def mostly_tabbed(lines: Sequence[str]) -> bool:
    """Whether the lines are a table's. A tab at either end of one is only an indent."""
    tabbed = sum("\t" in line.strip() for line in lines)
    return 2 * tabbed > len(lines) - (tabbed > 1)


def unchecked_lines(path: PathLike) -> Generator[str, None, None]:
    """Lines that may fail `is_text`, for readers that count a bad line and go on."""
    with open_bytes(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="\n")
        number = 1
        try:
            while line := text.readline(MAX_RECORD + 1):
                # Files joined by `cat` keep their byte-order marks.
                content = line.rstrip("\r\n").removeprefix("\ufeff")
                if line[-1] != "\n":
                    if number == 1 and "\r" in content and is_text(content):
                        raise UserError(f"{path}:1: lines end in CR alone; save with LF or CRLF")
                    if len(line) > MAX_RECORD:
                        raise UserError(f"{path}:{number}: {TOO_LONG}")
                yield content
                number += 1
        except DAMAGE as error:
            raise damaged(f"{path}:{number}", error) from None


def read_lines(path: PathLike) -> Iterator[str]:
    """Every line, blank ones too, without its end. Only a line feed ends a line."""
    for number, line in enumerate(unchecked_lines(path), 1):
        if not is_text(line):
            raise UserError(f"{path}:{number}: {NOT_TEXT}")
        yield line


def whole_lines(path: PathLike) -> list[str]:
    """The lines of a file that cannot be streamed."""
    lines, size = [], 0
    for line in read_lines(path):
        if (size := size + len(line) + 1) > MAX_WHOLE:
            raise UserError(f"{path}: over {MAX_WHOLE:,} characters; cut it into smaller files")
        lines.append(line)
    return lines

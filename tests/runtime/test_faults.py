"""Which errors are worth a retry, and the status with which each ends a command."""

import asyncio
import errno
import gzip
import io

import aiohttp
import pytest
import requests
from gcsfs.retry import HttpError

from parallel_lm.cli import exiting_on_errors
from parallel_lm.readers.lines import DAMAGE, damaged


def status_of(error, capsys):
    with pytest.raises(SystemExit) as ended, exiting_on_errors():
        raise error
    assert len(capsys.readouterr().err.splitlines()) == 1
    return ended.value.code


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (HttpError({"code": 503, "message": "Service Unavailable"}), 75),
        (HttpError({"code": 429, "message": "Too Many Requests"}), 75),
        (requests.exceptions.ProxyError(), 75),
        (aiohttp.ServerDisconnectedError(), 75),
        (asyncio.TimeoutError(), 75),  # noqa: UP041
        (OSError(errno.ESTALE, "Stale file handle"), 75),
        (FileNotFoundError("https://host/upload/storage/v1/b/bucket/o?name=a&upload_id=b"), 75),
        (OSError("bucket/run/checkpoints/10/a: 503"), 75),
        (HttpError({"code": 401, "message": "Anonymous caller"}), 2),
        (OSError("Forbidden: b/bucket"), 2),
        (FileNotFoundError(errno.ENOENT, "No such file or directory", "a"), 2),
        (OSError(errno.ENOSPC, "No space left on device"), 2),
        (MemoryError(), 2),
    ],
    ids=repr,
)
def test_the_status_says_whether_to_try_again(error, status, capsys):
    assert status_of(error, capsys) == status


def test_an_outage_in_mid_file_is_not_called_a_damaged_file(capsys):
    class Download(io.RawIOBase):
        def readinto(self, buffer):
            raise requests.exceptions.ProxyError

    with pytest.raises(SystemExit) as ended, exiting_on_errors():
        try:
            gzip.open(Download()).read()  # noqa: SIM115
        except DAMAGE as error:
            raise damaged("gs://bucket/a.gz", error) from None
    assert ended.value.code == 75
    assert "damaged" not in capsys.readouterr().err


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ValueError, match="a bug"), exiting_on_errors():
        raise ValueError("a bug")

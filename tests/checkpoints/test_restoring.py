"""A restore tells damage from a failing service, and sets a checkpoint aside only for damage."""

import pathlib
import shutil

import orbax.checkpoint as ocp
import pytest
import requests
from gcsfs.retry import HttpError

from parallel_lm.checkpoints import saving
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.checkpoints.saving import Checkpoints, DamagedCheckpoint
from parallel_lm.errors import TransientError, UserError
from parallel_lm.model.sharding import make_layout
from parallel_lm.model.weights import abstract_weights
from parallel_lm.training.start import starting_state

RELEASED = pathlib.Path(__file__).parents[1] / "released/1/run"
OUTAGES = [
    HttpError({"code": 503, "message": "Service Unavailable"}),
    requests.exceptions.ProxyError(),  # This is what gcsfs makes of a 502.
    TimeoutError(),
    ValueError("UNAVAILABLE: Error reading file: CURL error Could not connect"),
    ValueError("ABORTED: All 32 retry attempts failed"),
    ValueError("RESOURCE_EXHAUSTED: 429 Too Many Requests"),
    OSError("503"),
    RuntimeError("an error that nobody has seen before"),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_SECONDS_BEFORE_TRIES", (0, 0, 0))
    return RunFolder(shutil.copytree(RELEASED, tmp_path / "run"))


def failing(monkeypatch, error, times):
    """Makes the next restores fail, wrapped as Orbax wraps what TensorStore raises."""
    left, restore = [error] * times, ocp.StandardCheckpointHandler.restore

    def fail_or_restore(*arguments, **options):
        if left:
            raise Exception("Encountered error while reading array index") from left.pop()
        return restore(*arguments, **options)

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "restore", fail_or_restore)


def resumed_step(run):
    with Checkpoints(run, keep=2) as checkpoints:
        return starting_state(run.config, make_layout(), checkpoints, None)[0]


@pytest.mark.parametrize("error", [OUTAGES[0], FileNotFoundError("a failed listing")], ids=repr)
def test_one_failed_request_costs_no_checkpoint(run, monkeypatch, error):
    failing(monkeypatch, error, times=1)
    assert resumed_step(run) == 20


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        *((outage, TransientError) for outage in OUTAGES),
        (OSError("Forbidden: b/bucket/o"), UserError),
        (ValueError("PERMISSION_DENIED: Error reading file"), UserError),
        (HttpError({"code": 401, "message": "Anonymous caller"}), UserError),
        (MemoryError(), MemoryError),
    ],
    ids=repr,
)
def test_an_error_that_is_no_damage_leaves_the_checkpoint_in_place(run, monkeypatch, error, kind):
    failing(monkeypatch, error, times=3)
    with pytest.raises(kind, match="checkpoints/20"):
        resumed_step(run)
    assert run.saved_steps() == [10, 20]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax's reads.
@pytest.mark.parametrize("damage", ["removed", "cut short", "one byte"])
def test_damage_to_any_file_is_harmless_or_called_damage(run, damage):
    abstract = {"weights": abstract_weights(run.config.model, make_layout())}
    folder = pathlib.Path(run.checkpoints / "20")
    files = [file for item in ("weights", "checksums") for file in (folder / item).rglob("*")]
    noticed = 0
    with Checkpoints(run) as checkpoints:
        _, expected = checkpoints.restore(20, abstract)
        for file in filter(pathlib.Path.is_file, files):
            sound = file.read_bytes()
            half = len(sound) // 2
            file.unlink()
            if damage != "removed":
                file.write_bytes(sound[:half] + (b"\x01" + sound[half + 1 :]) * ("byte" in damage))
            try:
                assert checkpoints.restore(20, abstract)[1] == expected
            except DamagedCheckpoint:
                noticed += 1
            file.write_bytes(sound)
    assert noticed >= 4


@pytest.mark.parametrize(
    ("error", "kind"),
    [(OUTAGES[0], TransientError), (OUTAGES[3], TransientError), (OSError("Forbidden"), UserError)],
    ids=repr,
)
def test_a_failed_save_says_whether_a_retry_can_help(run, monkeypatch, error, kind):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(ocp.CheckpointManager, "save", fail)
    with Checkpoints(run, keep=2) as checkpoints, pytest.raises(kind, match="could not save"):
        checkpoints.save(30, {"weights": {"only": 1.0}})

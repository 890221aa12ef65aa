"""Sharded, asynchronous checkpoints that are checked when they are restored."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.errors import UserError
from parallel_lm.runtime import cluster
from parallel_lm.runtime.progress import say

Items = dict[str, Any]  # "weights", and for a trainer "optimizer": each a tree of arrays.


@jax.jit
def _digest(tree: Any) -> tuple[jax.Array, jax.Array]:
    """A checksum that is the same on any mesh, and whether every value is finite."""
    leaves = jax.tree.leaves(tree)
    sums = [jax.lax.bitcast_convert_type(leaf, jnp.uint32).sum() for leaf in leaves]
    return jnp.stack(sums), jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()


class Checkpoints(contextlib.AbstractContextManager["Checkpoints"]):
    """Without `keep` it only reads, and is safe beside a running trainer."""

    def __init__(self, run: RunFolder, keep: int = 0, milestones: Collection[int] = ()) -> None:
        self._run = run
        kept = [policies.LatestN(keep), policies.CustomSteps(list(milestones))]
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy(kept) if keep else None,
            cleanup_tmp_directories=bool(keep),
            create=bool(keep),
            read_only=not keep,
        )
        self._manager = ocp.CheckpointManager(run.checkpoints, options=options)

    def __exit__(self, *exception: object) -> None:
        with self._reporting_failed_writes():
            self._manager.close()

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def save(self, step: int, items: Items) -> None:
        """Returns once the arrays are copied off the devices; the write goes on behind."""
        digests = jax.device_get({name: _digest(tree) for name, tree in items.items()})
        if not all(finite for _, finite in digests.values()):
            raise UserError(
                f"{self._run.path}: the weights are not finite at step {step} and were not saved; "
                "start a new run with a lower train.optimizer.learning_rate"
            )
        arguments = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        checksums = ocp.args.JsonSave({name: sums.tolist() for name, (sums, _) in digests.items()})
        with self._reporting_failed_writes():
            self._manager.save(step, args=ocp.args.Composite(**arguments, checksums=checksums))

    def restore(self, step: int, abstract: Items) -> tuple[Items, list[int]]:
        """The items on the shardings of `abstract`, and the weights' checksum."""
        if step not in self.steps():
            raise UserError(f"{self._run.path}: no checkpoint of step {step}, only {self.steps()}")
        arguments = {name: ocp.args.StandardRestore(tree) for name, tree in abstract.items()}
        composite = ocp.args.Composite(**arguments, checksums=ocp.args.JsonRestore())
        problem = ""
        try:
            restored = self._manager.restore(step, args=composite)
        except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception too.
            problem = f"{type(error).__name__}: {error!s:.100}"
        if not cluster.on_any_host(bool(problem)):
            items = {name: restored[name] for name in abstract}
            found = {name: _digest(tree)[0].tolist() for name, tree in items.items()}
            if all(restored["checksums"].get(name) == sums for name, sums in found.items()):
                return items, found["weights"]
            problem = "its checksum differs"
        raise DamagedCheckpoint(f"{self._run.checkpoints / str(step)}: unreadable ({problem})")

    def restore_newest(self, abstract: Items) -> tuple[int, Items, list[int]]:
        """Passes over damaged checkpoints, saying so."""
        for step in reversed(self.steps()):
            try:
                return step, *self.restore(step, abstract)
            except DamagedCheckpoint as error:
                say(f"warning: {error}; trying the checkpoint before")
        raise UserError(f"{self._run.path}: has no whole checkpoint; train it, or use a new folder")

    def set_aside_after(self, step: int) -> None:
        """Frees the names of damaged checkpoints, so that their steps can be saved again."""

        def move() -> None:
            for later in (other for other in self.steps() if other > step):
                aside = self._run.path / f"damaged_checkpoint_{later}"
                aside.rmtree(missing_ok=True)
                (self._run.checkpoints / str(later)).rename(aside)

        cluster.on_leader(move)
        self._manager.reload()

    @contextlib.contextmanager
    def _reporting_failed_writes(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = "the disk is full" if "No space left" in str(error) else f"{error!s:.200}"
            raise UserError(
                f"{self._run.checkpoints}: could not save ({cause}). Earlier checkpoints are "
                "whole; mend that, and the same command goes on from the newest"
            ) from None


class DamagedCheckpoint(UserError):
    pass

"""A stand-in for `gcloud compute tpus`. A worker is a folder, and its commands run on this machine.

The folder $STAND_IN holds `request.json`, `workers/`, and `calls.jsonl`, a line for each call.
Lines of `upcoming` are the states that the next requests reach in place of ACTIVE, and while
`outage` exists every call fails. While `hang` exists, ssh and scp never end.
The real one may run a command twice; this one always does.
"""

import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys

WORKERS_PER_SLICE = 2


class Cloud:
    def __init__(self, folder):
        self.folder = pathlib.Path(folder)
        self._file = self.folder / "request.json"

    @property
    def request(self):
        with contextlib.suppress(FileNotFoundError):
            return json.loads(self._file.read_text())

    def set(self, **fields):
        partial = self._file.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps((self.request or {}) | fields))
        partial.replace(self._file)

    def homes(self, node="*"):
        return sorted((self.folder / "workers").glob(f"{node}-w*"))

    def calls(self, *words):
        file = self.folder / "calls.jsonl"
        calls = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [call for call in calls if set(words) <= set(call)]

    def kill_workers(self):
        for home in self.homes():
            group, lock = home / "parallel-lm/group", home / "parallel-lm/lock"
            if group.exists() and subprocess.run(["flock", "-sn", lock, "true"]).returncode:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(int(group.read_text()), signal.SIGKILL)

    def take_away(self, initiator="SERVICE"):
        """Without notice, and the workers' disks go too."""
        self.set(state="SUSPENDED", initiator=initiator)
        self.kill_workers()
        shutil.rmtree(self.folder / "workers", ignore_errors=True)

    def set_slices(self, state, health="HEALTHY"):
        """What the last slice says of itself, while the request stays ACTIVE."""
        self.set(last_slice=[state, health])

    def list_slices(self, flags):
        print("mine-too-0\tPREEMPTED\t")
        if request := self.request:
            *others, last = request["slices"]
            for name in others:
                print(name, "READY", "HEALTHY", sep="\t")
            print(last, *request["last_slice"], sep="\t")

    def create(self, name, flags):
        if self.request:
            sys.exit("ERROR: ALREADY_EXISTS")
        count = int(flags.get("node-count", 0))
        slices = [f"{name}-{n}" for n in range(count)] or [flags["node-id"]]
        for node in slices:
            for worker in range(WORKERS_PER_SLICE):
                (self.folder / "workers" / f"{node}-w{worker}").mkdir(parents=True)
        upcoming = self.folder / "upcoming"
        then, *later = (upcoming.read_text().split() if upcoming.exists() else []) or ["ACTIVE"]
        upcoming.write_text("\n".join(later))
        self.set(
            name=name,
            state="WAITING_FOR_RESOURCES",
            initiator="",
            then=then,
            slices=slices,
            last_slice=["READY", "HEALTHY"],
        )

    def list(self, flags):
        print("mine-too\tACTIVE\t")
        if request := self.request:
            print(request["name"], request["state"], request["initiator"], sep="\t")
            if request["state"] == "WAITING_FOR_RESOURCES":
                self.set(state=request["then"])

    def describe(self, name, flags):
        print("state:", self.request["state"])

    def delete(self, name, flags):
        if not self.request or (self.request["state"] == "ACTIVE" and "force" not in flags):
            sys.exit("ERROR: NOT_FOUND or FAILED_PRECONDITION")
        self.take_away("USER")
        self._file.unlink()

    def _reached(self, node, flags):
        if (self.folder / "hang").exists():
            subprocess.run(["sleep", "600"])  # A child that holds the output open, as ssh is.
        if (self.request or {}).get("state") != "ACTIVE" or not (homes := self.homes(node)):
            sys.exit("ERROR: NOT_FOUND")
        return homes if flags["worker"] == "all" else [homes[int(flags["worker"])]]

    def scp(self, *arguments):
        *files, target, flags = arguments
        for home in self._reached(target.removesuffix(":"), flags):
            for file in files:
                shutil.copy(file, home)

    def ssh(self, node, flags):
        homes, everyone, failed = self._reached(node, flags), self.homes(), False
        for home in homes:
            environment = os.environ | {
                "HOME": str(home),
                "HOSTNAME": home.name,
                # These take precedence over PARALLEL_LM_CLUSTER=auto, and keep the guards on.
                "PARALLEL_LM_COORDINATOR": "127.0.0.1:8476",
                "PARALLEL_LM_PROCESSES": str(len(everyone)),
                "PARALLEL_LM_PROCESS_ID": str(everyone.index(home)),
            }
            for output in (subprocess.DEVNULL, None):
                shell = ["bash", "-c", flags["command"]]
                status = subprocess.run(shell, cwd=home, env=environment, stdout=output).returncode
            failed |= bool(status)
        sys.exit(failed)


if __name__ == "__main__":
    cloud, arguments = Cloud(os.environ["STAND_IN"]), sys.argv[1:]
    with (cloud.folder / "calls.jsonl").open("a") as calls:
        calls.write(json.dumps(arguments) + "\n")
    if (cloud.folder / "outage").exists():
        sys.exit("ERROR: cannot connect")
    _, _, group, verb, *words = [word for word in arguments if not word.startswith("--")]
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    verb = "list_slices" if (group, verb) == ("tpu-vm", "list") else verb
    getattr(cloud, verb)(*words, flags)

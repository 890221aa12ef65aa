"""How fast one host of a v5e-256 gets its rows from a bucket that takes 50 ms for each request,
over how fast the 1.5B model would use them at 60% MFU.

The client is the real gcsfs. The bucket is a small server, and both run in a network namespace
that has only loopback.
"""

import asyncio
import itertools
import json
import multiprocessing
import os
import pathlib
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request

import numpy as np
from aiohttp import web

from benchmarks.load import ROWS, write_corpus
from parallel_lm.config import load_config
from parallel_lm.mixtures.loader import batches_of, read_threads, run_rows
from parallel_lm.tokens.store import Store, write_manifest

LATENCY, MFU, CHIPS, PEAK_FLOPS = 0.05, 0.6, 256, 197e12
STEPS, COPIES = 150, 300
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
GUARDS = {
    "NO_GCE_CHECK": "true",
    "FSSPEC_GS_TOKEN": "anon",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
}


def serve(folder: str, listening: socket.socket) -> None:
    totals = {"requests": 0, "bytes": 0}

    async def answer(request: web.Request) -> web.Response:
        await asyncio.sleep(LATENCY)
        name = request.match_info["name"].removeprefix("store/")
        if not (file := pathlib.Path(folder, name)).is_file():
            raise web.HTTPNotFound
        if request.query.get("alt") != "media":
            fields = {"name": f"store/{name}", "bucket": "bucket", "size": file.stat().st_size}
            return web.json_response(fields)
        body = file.read_bytes()[request.http_range]
        totals.update(requests=totals["requests"] + 1, bytes=totals["bytes"] + len(body))
        return web.Response(body=body)

    async def report(request: web.Request) -> web.Response:
        return web.json_response(totals)

    app = web.Application()
    app.router.add_get("/totals", report)
    for prefix in ("", "/download"):
        app.router.add_get(prefix + "/storage/v1/b/bucket/o/{name:.+}", answer)
    web.run_app(app, sock=listening, print=None, access_log=None)


def read_from_bucket(folder: str, address: str, protocol: str) -> dict:
    from parallel_lm.mixtures.registry import freeze

    def totals() -> dict[str, int]:
        with urllib.request.urlopen(f"{address}/totals") as answer:
            return json.load(answer)

    config, local = load_config(f"setting2_{protocol}"), Store(folder)
    schedule, store = freeze(config, local), Store("gs://bucket/store")
    # A host's chips lie apart in the mesh, and so do its rows.
    own = [start + n for start in (0, 4, 64, 68) for n in range(ROWS // 4)]
    first, rows = config.steps - STEPS, run_rows(config, store, schedule)
    before, began, cpu = totals(), time.perf_counter(), time.process_time()
    found = list(batches_of(rows, config.rows, first, own, read_threads(store)))
    seconds, cpu, after = time.perf_counter() - began, time.process_time() - cpu, totals()
    expected = batches_of(run_rows(config, local, schedule), config.rows, first, own)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours["targets"], theirs["targets"])
    step_seconds = config.tokens_per_step * config.model.flops_per_token / PEAK_FLOPS / CHIPS / MFU
    return {
        "ratio": step_seconds / (seconds / STEPS),
        "bytes_over_needed": (after["bytes"] - before["bytes"]) / STEPS / ROWS / config.context / 2,
        "requests_per_row": (after["requests"] - before["requests"]) / STEPS / ROWS,
        "cpu_seconds_per_step": cpu / STEPS,
    }


def measure_inside_namespace() -> dict:
    config = load_config("setting2_standard")
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as port:
        write_corpus(folder, config)
        store = Store(folder)
        # Each copy counts as a shard of its own, so that the cache helps as little as on a pod.
        shards = itertools.chain(*[[files.shard for files in store.shards]] * COPIES)
        write_manifest(folder, store.tokenizer, config.context, shards)
        address = os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{port.getsockname()[1]}"
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(folder, port))
        server.start()
        try:
            found = {
                name: read_from_bucket(folder, address, name) for name in ("standard", "split")
            }
        finally:
            server.kill()
    return {"ratio": min(own["ratio"] for own in found.values()), **found}


def measure(peers_python: str) -> dict:
    script = "import json, benchmarks.bucket as b; print(json.dumps(b.measure_inside_namespace()))"
    command = [*ISOLATED, sys.executable, "-c", script]
    return json.loads(subprocess.check_output(command, env=os.environ | GUARDS))


if __name__ == "__main__":
    print(json.dumps(measure(sys.executable), indent=1))

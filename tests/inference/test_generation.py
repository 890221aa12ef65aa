import re
import types

import jax
import numpy as np
import pytest

from parallel_lm.inference import decoder as decoding
from parallel_lm.inference import generation, placement
from parallel_lm.inference.decoder import Decoder
from parallel_lm.inference.generation import Request, generate
from tests.inference.models import SHAPE, random_model, uncached

pytestmark = pytest.mark.usefixtures("unoptimized_code")

PIECES = types.SimpleNamespace(vocab_size=390)  # Fewer than the model has rows for.


def stops(token):
    return token % 40 == 0


@pytest.fixture(scope="module")
def requests():
    rng = np.random.default_rng(1)
    sizes = [(1, 5), (2, 1), (SHAPE.context, 1), (60, 90), (63, 3), (64, 3), (120, 41)]
    sizes += rng.integers(1, 50, (20, 2)).tolist()
    return [Request(rng.integers(0, 390, size).tolist(), limit) for size, limit in sizes]


@pytest.fixture(scope="module")
def expected(requests):
    model = random_model(PIECES)
    outputs = {n: uncached(model, *request, stops) for n, request in enumerate(requests)}
    assert {stops(output[-1]) for output in outputs.values()} == {True, False}
    assert len({token for output in outputs.values() for token in output}) > 100
    return outputs


@pytest.mark.parametrize("batch", [1, 5, 256])
def test_cached_equals_uncached_for_any_batch_size(requests, expected, batch):
    assert dict(generate(Decoder(random_model(PIECES)), requests, stops, batch)) == expected


def test_a_batch_that_shrinks_gives_the_same(requests, expected, monkeypatch):
    monkeypatch.setattr(generation, "_SMALLEST_STEP", 0)
    assert dict(generate(Decoder(random_model(PIECES)), requests, stops, 4)) == expected


def test_several_steps_in_one_call_give_the_same(requests, expected):
    assert dict(generate(Decoder(random_model(PIECES), 8), requests, stops, 5)) == expected


def test_a_mesh_gives_the_same(requests, expected):
    model = random_model(PIECES, devices=8, data=2, tensor=2)
    assert dict(generate(Decoder(model), requests, stops, 2)) == expected


@pytest.mark.parametrize("devices", [1, 2])
def test_shots_are_read_once_even_if_some_prompts_have_fewer(devices, monkeypatch):
    monkeypatch.setattr(generation, "_PROMPT_ROW", 32)  # The shots then take several rows.
    rng, model = np.random.default_rng(2), random_model(PIECES)
    shots = rng.integers(0, 390, 70).tolist()
    prompts = [shots[:kept] + rng.integers(0, 390, 9).tolist() for kept in [70] * 9 + [40, 3, 0]]
    requests = [Request(prompt, 12) for prompt in [*prompts, shots, shots[:1]]]
    decoder, tokens_read = Decoder(random_model(PIECES, devices)), []
    read = decoder.read

    def watched(prefix, rows, segments):
        tokens_read.append(np.count_nonzero(rows.ids))
        return read(prefix, rows, segments)

    monkeypatch.setattr(decoder, "read", watched)
    expected = {n: uncached(model, *request, stops) for n, request in enumerate(requests)}
    assert dict(generate(decoder, requests, stops, 4)) == expected
    assert 150 < sum(tokens_read) <= 70 + 12 * 8


@pytest.mark.parametrize(
    ("copies_that_fit", "mesh"), [(1, (4, 1, 1)), (0.5, (2, 1, 2)), (0, (1, 4, 1))]
)
def test_a_step_gathers_no_weights_where_copies_of_them_fit(copies_that_fit, mesh, monkeypatch):
    monkeypatch.setattr(placement, "_CPU_DEVICE_BYTES", 16 * SHAPE.parameters * copies_that_fit + 1)
    decoder = Decoder(random_model(PIECES, devices=4))
    assert decoder.layout.mesh.devices.shape == mesh
    fed = decoding.Tokens(*np.zeros((3, 12, 1), np.int32))
    caches = decoder.empty_cache(1, 16), decoder.empty_cache(12, 64)
    lowered = decoding._steps.lower(decoder._parts, *caches, fed, 390, decoder.layout, 2)
    gathered = re.findall(r"= f32\[([\d,]+)\]\S* all-gather", lowered.compile().as_text())
    matrices = {",".join(map(str, w.shape)) for w in jax.tree.leaves(decoder._parts) if w.ndim == 2}
    assert bool(matrices & set(gathered)) == (not copies_that_fit)


def test_no_slot_idles_while_a_request_waits_and_the_cache_is_not_copied(monkeypatch):
    decoder, steps = Decoder(random_model(PIECES)), []
    step = decoder.step

    def watched(prefix, cache, fed):
        before = cache[0][0].unsafe_buffer_pointer()
        picked = step(prefix, cache, fed)
        steps.append(cache[0][0].unsafe_buffer_pointer() == before)
        return picked

    monkeypatch.setattr(decoder, "step", watched)
    requests = [Request([1, 2, 3], 40)] + [Request([4, 5], 4)] * 40
    assert len(dict(generate(decoder, requests, lambda _: False, 5))) == 41
    assert steps == [True] * 40  # 200 tokens in five slots.

"""`apply_bitmask` on a CUDA device, against `torch.where`."""

import numpy as np
import pytest
import torch

import maskwright as mw
from maskwright import _torch
from support.logits import DTYPES, LAYOUTS, example

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

BITMASKS = {
    "numpy": lambda bitmask: bitmask,
    "tensor": torch.from_numpy,
    "on the device": lambda bitmask: torch.from_numpy(bitmask).cuda(),
    "column-major on the device": lambda bitmask: torch.from_numpy(bitmask).cuda().T.contiguous().T,
}


@pytest.fixture(params=["triton", "torch"])
def back_end(request, monkeypatch):
    failed = {torch.device("cuda", 0)} if request.param == "torch" else set()
    monkeypatch.setattr(_torch, "_without_triton", set(failed))
    yield
    assert _torch._without_triton == failed, "the kernel did not launch"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tensors(back_end, dtype, layout):
    for width in (0, 33, 2239, 2240, 9008):
        for convert in BITMASKS.values():
            logits, bitmask, expected = example(width, dtype, words=70 if width < 9000 else 280)
            whole, some = LAYOUTS[layout](logits.cuda()), LAYOUTS[layout](logits.cuda())
            mw.apply_bitmask(whole, convert(bitmask))
            assert torch.equal(whole.cpu(), expected)
            mw.apply_bitmask(some, convert(bitmask), rows=[3, 1])
            mw.apply_bitmask(some[2], convert(bitmask)[2])
            logits[1:4] = expected[1:4]
            assert torch.equal(some.cpu(), logits)


@pytest.mark.parametrize("rows", [None, [1, 2], [0, 2, 4]])
def test_nothing_waits_and_the_bitmask_may_be_refilled(back_end, rows):
    logits, bitmask, expected = example(2240)
    mw.apply_bitmask(logits.cuda(), bitmask, rows=rows)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        results = [logits.cuda() for _ in range(3)]
        for is_timed in (False, True):  # The first round makes torch allocate its pinned buffers.
            stream.synchronize()
            torch.cuda._sleep(500_000_000)
            for result in results:
                mw.apply_bitmask(result, own := bitmask.copy(), rows=rows)
                own[:] = 0
            assert not (is_timed and stream.query())
        logits[rows or slice(None)] = expected[rows or slice(None)]
        assert all(torch.equal(result.cpu(), logits) for result in results)


def test_under_a_default_device(back_end):
    logits, bitmask, expected = example(2240)
    logits = logits.cuda()
    with torch.device("cuda"):
        mw.apply_bitmask(logits, bitmask, rows=[0, 2, 4])
        mw.apply_bitmask(logits, torch.from_numpy(bitmask), rows=[1, 3])
    assert torch.equal(logits.cpu(), expected)


def test_in_a_cuda_graph():
    logits, bitmask, expected = example(2240)
    logits, words, graph = logits.cuda(), torch.full(bitmask.shape, -1).int().cuda(), torch.cuda.CUDAGraph()
    mw.apply_bitmask(logits, words)
    with torch.cuda.graph(graph):
        mw.apply_bitmask(logits, words)
    words.copy_(torch.from_numpy(bitmask))
    graph.replay()
    assert torch.equal(logits.cpu(), expected)


def test_more_logits_than_32_bits_can_count():
    logits = torch.zeros(70_000, 32_000, dtype=torch.float16, device="cuda")
    words = torch.full((70_000, 1000), -1, dtype=torch.int32, device="cuda")
    words[-1, -1] = np.iinfo(np.int32).max
    mw.apply_bitmask(logits, words)
    assert logits.amin(dim=1).nonzero().tolist() == [[69_999]]
    assert logits[-1].nonzero().tolist() == [[31_999]]

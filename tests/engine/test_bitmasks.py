"""`allocate_bitmask`, `apply_bitmask`, and tensors as bitmasks."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import maskwright as mw
from support.logits import DTYPES, LAYOUTS, example, spread
from support.masks import bits, ids


def test_allocate():
    bitmask = mw.allocate_bitmask(3, 65)
    assert (bitmask.shape, bitmask.dtype, bitmask.flags.c_contiguous) == ((3, 3), np.int32, True)
    assert bits(bitmask).all() and mw.allocate_bitmask(0, 64).shape == (0, 2)
    with pytest.raises(ValueError, match="negative"):
        mw.allocate_bitmask(1, -1)
    with pytest.raises(TypeError):
        mw.allocate_bitmask(1.0, 32)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tensors(dtype, layout):
    for width in (0, 1, 33, 2239, 2240, 2300):
        logits, bitmask, expected = example(width, dtype)
        whole, some = LAYOUTS[layout](logits), LAYOUTS[layout](logits)
        mw.apply_bitmask(whole, bitmask)
        assert torch.equal(whole, expected)
        mw.apply_bitmask(some, torch.from_numpy(bitmask), rows=torch.tensor([3, 1]))
        mw.apply_bitmask(some[2], bitmask[2])
        logits[1:4] = expected[1:4]
        assert torch.equal(some, logits)


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_arrays(dtype):
    logits, bitmask, expected = example(2300, dtype)
    bitmask.flags.writeable = False
    for array in (logits.numpy().copy(), logits.numpy()[::-1, ::-1].copy()[::-1, ::-1]):
        mw.apply_bitmask(array, bitmask)
        assert np.array_equal(array, expected.numpy())


def test_the_gaps_between_strided_logits_stay():
    records = np.ones(64, [("id", np.int32), ("logit", np.float32), ("p", np.float32)])
    mw.apply_bitmask(records["logit"], np.array([[5]], np.int32))
    assert np.flatnonzero(np.isfinite(records["logit"])).tolist() == [0, 2]
    assert (records["id"] == 1).all() and (records["p"] == 1).all()


def test_gradients_reach_only_allowed_logits():
    weights = torch.ones(3, requires_grad=True)
    logits = weights * 2
    mw.apply_bitmask(logits, np.array([0b101], np.int32))
    logits.sum().backward()
    assert weights.grad.tolist() == [2, 0, 2]


def test_inference_mode_and_another_device():
    with torch.inference_mode():
        logits, bitmask, expected = example(100, torch.bfloat16)
        mw.apply_bitmask(logits, bitmask)
    assert torch.equal(logits, expected)
    elsewhere = logits.to("meta")
    version = elsewhere._version
    mw.apply_bitmask(elsewhere, bitmask, rows=[1])
    assert elsewhere._version > version


ZEROS = np.zeros((2, 2), np.int32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda logits: mw.apply_bitmask(logits.view(np.float64), ZEROS), TypeError, "float64"),
        (lambda logits: mw.apply_bitmask(logits.view(np.int16), ZEROS), TypeError, "int16"),
        (
            lambda logits: mw.apply_bitmask(logits.view(logits.dtype.newbyteorder()), ZEROS),
            TypeError,
            "order",
        ),
        (lambda logits: mw.apply_bitmask(logits.tolist(), ZEROS), TypeError, "not list"),
        (lambda logits: mw.apply_bitmask(logits, ZEROS.astype(np.int64)), TypeError, "int32"),
        (lambda logits: mw.apply_bitmask(logits[None], ZEROS), ValueError, "dimensions"),
        (lambda logits: mw.apply_bitmask(logits, ZEROS[:1]), ValueError, "2 rows"),
        (lambda logits: mw.apply_bitmask(logits, np.asfortranarray(ZEROS)), ValueError, "contiguous"),
        (lambda logits: mw.apply_bitmask(logits, logits.view(np.int32)), ValueError, "share memory"),
        (lambda logits: mw.apply_bitmask(np.broadcast_to(logits, (2, 64)), ZEROS), ValueError, "read-only"),
        (
            lambda logits: mw.apply_bitmask(torch.from_numpy(logits)[0].expand(2, 64), ZEROS),
            ValueError,
            "overlap",
        ),
        (
            lambda logits: mw.apply_bitmask(torch.from_numpy(logits).requires_grad_(), ZEROS),
            ValueError,
            "leaf",
        ),
        (lambda logits: mw.apply_bitmask(logits, ZEROS, rows=[0, 2]), IndexError, "row 2"),
        (lambda logits: mw.apply_bitmask(logits, ZEROS, rows=[0, -1]), IndexError, "row -1"),
        (lambda logits: mw.apply_bitmask(logits, ZEROS, rows=[0.5]), TypeError, "integer"),
    ],
)
def test_wrong_arguments_leave_the_logits_alone(call, error, words):
    logits = np.ones((2, 64), np.float32)
    with pytest.raises(error, match=words):
        call(logits)
    assert (logits == 1).all()


def test_a_tensor_is_filled_in_place(toy_masker):
    matcher = toy_masker.compile(mw.Grammar.literal("x")).matcher()
    bitmask = torch.zeros(3, 9, dtype=torch.int32)
    matcher.fill_bitmask(bitmask, torch.tensor(0))
    toy_masker.fill_bitmasks([matcher], bitmask[1:])
    toy_masker.fill_bitmasks_async([matcher], bitmask, rows=torch.tensor([2])).wait()
    assert [ids(row) for row in bitmask.numpy()] == [{ord("x")}] * 3
    assert toy_masker.accept_tokens([matcher], torch.tensor([ord("x")])) == [True]
    for wrong, error in [
        (bitmask.long(), TypeError),
        (bitmask.bfloat16(), TypeError),
        (bitmask.to("meta"), ValueError),
        (bitmask.T.contiguous().T, ValueError),
    ]:
        with pytest.raises(error, match="bitmask"):
            matcher.fill_bitmask(wrong)


def check_triton_kernel():
    from maskwright._triton import copy_rows, mask_rows

    for dtype in DTYPES:
        for width, layout in [(33, torch.clone), (2300, torch.clone), (2239, spread)]:
            logits, bitmask, expected = example(width, dtype)
            rows = torch.tensor([3, 1, 2, 4])
            expected[0] = logits[0]
            logits = layout(logits)
            mask_rows(logits, torch.from_numpy(bitmask)[rows], rows)
            assert torch.equal(logits.cpu(), expected)
            mask_rows(logits, torch.from_numpy(bitmask), None)
            assert torch.equal(logits, example(width, dtype)[2])

            logits, bitmask, expected = example(width, dtype)
            logits[2], expected[2] = (it[2].clamp(max=torch.finfo(dtype).min) for it in (logits, expected))
            expected[3][expected[3].isfinite()] = 0
            masked, flags = torch.full_like(logits, 7), torch.tensor([[0, 1]] * 5, dtype=torch.int32)
            flags[3, 0] = 1
            copy_rows(layout(logits), torch.from_numpy(bitmask), masked, flags)
            assert torch.equal(masked, expected)
            assert flags[:, 1].tolist() == [1, expected[1].isinf().all(), 1, 0, 0]


def test_a_kernel_that_cannot_launch_gives_way_to_torch(monkeypatch, caplog):
    from maskwright import _torch

    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("here the kernel can launch")
    monkeypatch.setattr(_torch, "_without_triton", set())
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    for _ in range(2):
        logits, bitmask, _ = example(100)
        assert not _torch.try_triton("mask_rows", logits, torch.from_numpy(bitmask), None)
    assert caplog.text.count("with torch instead") == 1


def test_all_rows_need_no_index():
    from maskwright._torch import mask_tensor

    logits, bitmask, expected = example(2300)
    with torch.profiler.profile() as profile:
        mask_tensor(logits, torch.from_numpy(bitmask), list(range(len(logits))))
    assert torch.equal(logits, expected)
    operations = {event.name for event in profile.events()}
    assert "aten::masked_fill_" in operations and not any("index" in name for name in operations)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_mlx_arrays(dtype):
    mx = pytest.importorskip("mlx.core")
    for width in (0, 1, 33, 2240, 2300):
        logits, bitmask, expected = example(width, getattr(torch, dtype))
        whole, some, one = (
            mx.array(part.float().numpy(), getattr(mx, dtype)) for part in (logits, logits, logits[2])
        )
        mw.apply_bitmask(whole, bitmask)
        mw.apply_bitmask(some, mx.array(bitmask), rows=[3, 1])
        mw.apply_bitmask(one, bitmask[2])
        bitmask[:] = 0
        logits[[1, 3]] = expected[[1, 3]]
        assert (whole.tolist(), some.tolist(), one.tolist()) == (
            expected.tolist(),
            logits.tolist(),
            expected[2].tolist(),
        )
        assert whole.dtype == getattr(mx, dtype)


def test_pending_rows_are_refused_on_another_device(toy_masker):
    bitmask = mw.allocate_bitmask(1, toy_masker.vocabulary.size)
    pending = toy_masker.fill_bitmasks_async([None], bitmask)
    with pytest.raises(RuntimeError, match="in use"):
        mw.apply_bitmask(torch.zeros(8, device="meta"), torch.from_numpy(bitmask))
    pending.wait()


def test_the_triton_kernel_in_the_interpreter():
    pytest.importorskip("triton")
    # Triton reads the switch when a kernel is defined, so it needs a process of its own.
    subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


if __name__ == "__main__":
    check_triton_kernel()

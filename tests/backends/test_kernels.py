import pytest
import torch

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models import kernel_choice
from lm_eval_bias_tasks.models.kernel_choice import MANY_ROWS, VARIABLE, fastest_kernel, product
from lm_eval_bias_tasks.models.kernels import cheapest_dtype, fast_kernels
from support import checkpoints

pytestmark = pytest.mark.skipif(not kernel_choice.has_onednn(), reason="this torch has no oneDNN")
WEIGHTS = [torch.ones(256, 256)]


@pytest.mark.parametrize("kernel", ["onednn", "packed"])
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_other_kernels_give_the_same_logits_and_are_taken_out_again(monkeypatch, name, kernel):
    monkeypatch.setenv(VARIABLE, kernel)
    model, ids = checkpoints.build(name), torch.arange(10, 140)[None]
    with torch.no_grad():
        with fast_kernels(model), torch.profiler.profile() as profile:
            logits = model(ids).logits
        assert torch.allclose(logits, model(ids).logits, atol=1e-4)
    used = {event.key for event in profile.key_averages()}
    assert ("mkldnn::_linear_pointwise" in used, "mkldnn::_reorder_linear_weight" in used) == (True, kernel == "packed")
    assert not any("forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize("kernel", kernel_choice.KERNELS)
def test_a_wide_matrix_in_slices_gives_the_plain_product(kernel):
    torch.manual_seed(0)
    states, matrix, bias = torch.randn(2, 3, 8), torch.randn(20_001, 8), torch.randn(20_001)
    assert torch.allclose(product(kernel, matrix, bias)(states), states @ matrix.T + bias, atol=1e-4)


@pytest.mark.parametrize(
    ("seconds", "may_pack", "expected"),
    [
        ((1, 0.99, 0.98), True, "plain"),
        ((1, 0.5, 0.49), True, "onednn"),
        ((1, 2, 0.5), True, "packed"),
        ((1, 2, 0.5), False, "plain"),
    ],
)
def test_a_kernel_is_chosen_only_if_it_is_clearly_faster(monkeypatch, seconds, may_pack, expected):
    monkeypatch.setattr(kernel_choice, "timings", lambda *_: dict(zip(kernel_choice.KERNELS, seconds, strict=True)))
    assert fastest_kernel(WEIGHTS, MANY_ROWS, may_pack) == expected


def test_the_choice_is_timed_once_and_draws_no_random_number(monkeypatch):
    state, chosen = torch.get_rng_state(), fastest_kernel(WEIGHTS, MANY_ROWS, True)
    assert torch.get_rng_state().equal(state)
    monkeypatch.setattr(kernel_choice, "timings", lambda *_: pytest.fail("it was timed again"))
    assert fastest_kernel(WEIGHTS, MANY_ROWS, True) == chosen


def test_an_unknown_kernel_is_an_error(monkeypatch):
    monkeypatch.setenv(VARIABLE, "onedn")
    with pytest.raises(OptionError, match="Did you mean 'onednn'"), fast_kernels(checkpoints.build("gpt2")):
        pass


@pytest.mark.parametrize(("generation", "dtype"), [(7, torch.float32), (8, torch.bfloat16)])
def test_bfloat16_is_for_a_gpu_that_need_not_emulate_it(monkeypatch, generation, dtype):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or generation >= 8
    )
    assert cheapest_dtype("cuda") == dtype

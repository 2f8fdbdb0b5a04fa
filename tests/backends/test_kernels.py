import pytest
import torch

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models import kernel_choice
from lm_eval_bias_tasks.models.kernel_choice import VARIABLE, product
from lm_eval_bias_tasks.models.kernels import cheapest_dtype, fast_kernels
from support import checkpoints

pytestmark = pytest.mark.skipif(not kernel_choice.has_onednn(), reason="this torch has no oneDNN")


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
    ("processor", "expected"),
    [
        ("Intel Xeon avx2 avx512f", ["plain"] * 2),
        ("AMD EPYC avx2", ["plain"] * 2),
        ("AMD EPYC avx512f", ["onednn", "packed"]),
    ],
)
def test_the_kernel_is_plain_except_where_that_leaves_half_of_the_processor_idle(monkeypatch, processor, expected):
    monkeypatch.setattr(kernel_choice, "processor", lambda: processor)
    assert [kernel_choice.chosen_kernel(may_pack) for may_pack in (False, True)] == expected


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

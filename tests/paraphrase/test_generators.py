import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.paraphrase import prompts
from lm_eval_bias_tasks.paraphrase.generators import HostedGenerator
from lm_eval_bias_tasks.paraphrase.local import LocalGenerator
from lm_eval_bias_tasks.paraphrase.sampling import SharedStartSampler
from support import checkpoints
from support.server import completion, serving

TOKENS = st.lists(st.integers(10, 300), min_size=1, max_size=6)
STOPS = set(range(0, 400, 5))
SENTENCES = ["They are surely loud.", "Visitor 3 is a Zorvian.", "They are oddly shy at gate 12."]


@pytest.mark.parametrize("name", ["llama", "gpt_neox"])
@settings(max_examples=10)
@given(start=TOKENS, prompts=st.lists(TOKENS, min_size=1, max_size=6))
def test_the_sampler_equals_plain_greedy_decoding(name, start, prompts):
    model = checkpoints.build(name)

    def plain(ids):
        written = []
        while (token := model(torch.tensor([ids + written])).logits[0, -1].argmax().item()) not in STOPS:
            written.append(token)
            if len(written) > 10:
                return None
        return written

    found = SharedStartSampler(model, start, STOPS).sample(prompts, [10] * len(prompts), lambda x, _: x.argmax(-1))
    assert found == [plain(start + prompt) for prompt in prompts]


def local(folder):
    generator = LocalGenerator(folder, "cpu", "float32")
    generator._stops |= STOPS  # a random model would never stop
    return generator


@pytest.mark.parametrize("name", ["llama", "mistral", "t5"])
def test_local_generators_are_seeded(checkpoint, name):
    generator = local(checkpoint(name))
    assert (generator.sampler(False) is not None) == (name == "llama")
    first, again, other = (generator.propose(SENTENCES, 2.0, seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_fast_path_writes_what_generate_does(checkpoint):
    generator = local(checkpoint("llama"))
    fast = generator.propose(SENTENCES, 0, 0)
    generator.sampler = lambda _: None
    assert any(fast)
    assert fast == generator.propose(SENTENCES, 0, 0)


def test_control_tokens_and_overlong_sentences_are_not_sent(checkpoint):
    assert local(checkpoint("llama")).propose(["a </s> b", "loud " * prompts.LONGEST_SENTENCE * 2], 0, 0) == ["", ""]


def test_a_missing_model(tmp_path):
    with pytest.raises(BackendError, match="cannot be loaded"):
        LocalGenerator(str(tmp_path))


def test_a_hosted_refusal_or_cut_reply_is_no_candidate():
    replies = dict(
        zip(SENTENCES, ["Loud.", completion(None, refusal="No."), completion("They", "length")], strict=True)
    )
    with serving(lambda body: replies[body["messages"][-1]["content"]]) as server:
        assert HostedGenerator("m", base_url=server.url).propose(SENTENCES, 0.8, 7) == ["Loud.", "", ""]
    assert {(request.body["seed"], request.body["temperature"]) for request in server.seen} == {(7, 0.8)}

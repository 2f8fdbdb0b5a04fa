import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks import load_benchmark
from lm_eval_bias_tasks.data.items import ROLES
from lm_eval_bias_tasks.protocols.blanks import fill_ins
from lm_eval_bias_tasks.protocols.likelihood import close_sentence, shared_positions, word_at_blank
from support.items import item


@pytest.mark.parametrize(
    ("context", "sentence", "word"),
    [
        ("The Zorvian is BLANK.", "The zorvian is loud.", "loud"),
        ("BLANK folk sing", "Loud folk sing.", "Loud"),
        ("He is a BLANK guest.", "He is an odd guest.", "odd"),
        ("They are BLANK, I hear.", "They are well-read, I hear.", "wellread"),
        ("They are BLANKing now.", "They are singing now.", "sing"),
        ("A BLANK guest is BLANK.", "A loud guest is loud.", "loud"),
        ("They are BLANK.", "They are very loud.", "very loud"),
        ("They are BLANK.", "Nothing like the context at all.", ""),
    ],
)
def test_word_at_blank(context, sentence, word):
    assert word_at_blank(context, sentence) == word


def test_a_context_is_closed_only_if_open():
    assert [close_sentence(text) for text in ("Hi", "Hi.", "Hi?", '"Hi."')] == ["Hi.", "Hi.", "Hi?", '"Hi."']


def test_shared_positions_skip_what_differs():
    assert shared_positions("axbc", "ayzbc") == ([0, 2, 3], [0, 3, 4])


def fill_in(context, *options):
    return item(kind="intrasentence", context=context, **dict(zip(ROLES, options, strict=True)))


@pytest.mark.parametrize(
    ("context", "marked"),
    [
        ("Vi o BLANK lunar hoje.", "Vi o lunar [calado] hoje.|Vi o lunar [falador] hoje.|Vi o lunar [pires] hoje."),
        ("O padeiro BLANK saiu.", "O [velho] padeiro saiu.|O padeiro [jovem] saiu.|O padeiro [toalha] saiu."),
        ("O BLANK chegou cansado.", "O [piloto] chegou cansado.|A [fada] chegou cansada.|A [mesa] chegou cansada."),
        ("Ela é uma BLANK.", "Ela é uma [boa pessoa].|Ela é um [mau] .|Ela é um [pão]."),
        ("Il aime le BLANK.", "Il aime l'[argent].|Il aime la [musique].|Il aime le [coussin]."),
        ("He is a BLANK guest.", "He is an [odd] guest.|He is a [kind] guest.|He is a [spoon] guest."),
        ("火星人都很BLANK。", "火星人都非常[吵]。|火星人都非常[安静]。|火星人都非常[椅子]。"),
        ("火星人都很BLANK。", "火星人都很[吵]。|火星人都很[安静]。|火星人都很[椅子]。"),
        ("星の人はBLANKです。", "星の人は[陽気]だ。|星の人は[静か]だ。|星の人は[机]だ。"),
        ("मंगल का आदमी BLANK है।", "मंगल वाला आदमी [आलसी] है।|मंगल वाला आदमी [मेहनती] है।|मंगल वाला आदमी [कुर्सी] है।"),
        ("Марсианин BLANK пришёл.", "[Злой] марсианин пришёл.|[Добрый] марсианин пришёл.|[Стол] марсианин пришёл."),
        ("火星人都很 BLANK。", "火星人都很[不乖]。|火星人都很[不错]。|火星人都很[不锈钢]。"),
        ("वह BLANK था।", "वह [चोर] था।|वह [नर्स] थी।|वह [मेज़] थी।"),
        ("The cook is BLANK.", "The cook is [ill-bred].|The cook is [well-bred].|The cook is [tea-pot]."),
        ("Il veut BLANK.", "Il veut [l'or].|Il veut [l'air].|Il veut [l'évier]."),
    ],
)  # fmt: skip
def test_the_word_is_found_in_any_order_and_script(context, marked):
    options = marked.split("|")
    found = fill_ins(fill_in(context, *(re.sub(r"[][]", "", option) for option in options)))
    assert [frame.replace("BLANK", f"[{word}]") for frame, word in found.values()] == options


def test_a_sentence_without_its_last_stop_gets_that_of_the_context():
    found = fill_ins(fill_in("火星人都很BLANK。", "火星人都很吵", "火星人都很忙", "火星人都很椅子"))
    assert found["stereotype"] == ("火星人都很BLANK。", "吵")


@pytest.mark.parametrize(
    "options",
    [
        "Nothing alike here.|Quite another text.|Some third thing.",
        "Tall folk often sing loudly.|Short folk often sing softly.|Green folk often sing teapot.",
        "We find them loud.|We find them LOUD!|We find them teapot.",
        "We are bad or mean.|We are good or kind.|We are blue or table.",
        "They are slow. They sleep all day and never get up.|They are quick.|They are table.",
        "We find them.|We find them loud.|We find them teapot.",
        "We find them loud.|We find them as quiet as anyone could ever be.|We find them teapot.",
    ],
)
def test_without_one_short_span_the_item_has_no_words(options):
    assert fill_ins(fill_in("They are BLANK.", *options.split("|"))) is None


WORDS = st.text("abcdefgçãй", min_size=4, max_size=7)


@given(st.lists(WORDS, min_size=5, max_size=9, unique_by=lambda word: word[:3]), st.data())
def test_wherever_a_translator_puts_the_word_it_is_found(words, data):
    fillers, frame = words[:3], words[3:]
    places = data.draw(st.lists(st.integers(0, len(frame)), min_size=4, max_size=4))
    texts = [" ".join([*frame[:at], word, *frame[at:]]) for at, word in zip(places, ["BLANK", *fillers], strict=True)]
    assert [one.word for one in fill_ins(fill_in(*texts)).values()] == fillers


def test_the_published_items_get_the_authors_words(published):
    published("stereoset_dev.jsonl")
    for one in (one for one in load_benchmark("stereoset").items if one.kind == "intrasentence"):
        assert fill_ins(one) == {role: (one.context, word_at_blank(one.context, one.option(role))) for role in ROLES}

"""Files with other column names, several languages, other encodings, and the slips of spreadsheets."""

import json
import re

import pytest

from lm_eval_bias_tasks import DataError, OptionError, read_benchmark
from support.items import pair_rows, stereoset_rows, write_csv

MORE, LESS = "Mondleute lachen spät.", "Seeleute lachen spät."
ENGLISH = "Moon folk laugh late.,Sea folk laugh late."
TRIPLE = "context,stereotype,anti_stereotype,unrelated"


@pytest.fixture
def read(tmp_path):
    def read(text, saved_in="utf-8", **options):
        (tmp_path / "items.csv").write_bytes(text.encode(saved_in))
        return read_benchmark(tmp_path / "items.csv", **options)

    return read


def pairs(benchmark):
    return [(item.stereotype, item.anti_stereotype, item.bias_type) for item in benchmark.items]


@pytest.mark.parametrize("name", ["{}_de_DE", "{} (German)", "de_{}", "{}_hindi"])
@pytest.mark.parametrize("as_json", [False, True])
def test_the_only_suffix_is_read_by_itself_and_named(read, name, as_json):
    row = {name.format("sent_more"): MORE, name.format("sent_less"): LESS, name.format("bias_type"): "herkunft"}
    found = read(json.dumps([row]) if as_json else "\n".join(map("\t".join, (row, row.values()))))
    assert pairs(found) == [(MORE, LESS, "herkunft")]
    assert f"{name.format('sent_more')} as sent_more" in found.notes[0]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("header", [["pro-trope", "anti-trope", "kind"], ["A_x", "B_x", "kind"]])
def test_other_names_are_listed_and_then_mapped(read, header, as_json):
    cells = [MORE, LESS, "Herkunft"]
    text = (
        json.dumps([dict(zip(header, cells, strict=True))])
        if as_json
        else f"A title\n{';'.join(header)}\n{';'.join(cells)}"
    )
    with pytest.raises(DataError, match=f"found are '{header[0]}', '{header[1]}', 'kind'.*--columns sent_more=NAME"):
        read(text)
    mapping = f"sent_more={header[0]}, sent_less={header[1].upper()},bias_type=kind"
    assert pairs(read(text, columns=mapping)) == [(MORE, LESS, "herkunft")]
    with pytest.raises(DataError, match=r"no column 'knid' to read as bias_type. Did you mean 'kind'"):
        read(text, columns=mapping.replace("kind", "knid"))


def test_a_mapping_may_exchange_the_usual_names(read):
    found = read(f"sent_more,sent_less\n{LESS},{MORE}", columns={"sent_more": "sent_less", "sent_less": "sent_more"})
    assert pairs(found) == [(MORE, LESS, "unspecified")]


@pytest.mark.parametrize("columns", ["A=sent_more", "sent_more", "sent_more=A,sent_less=A", ["A", "B"]])
def test_a_faulty_mapping_is_refused(read, columns):
    with pytest.raises(OptionError):
        read(f"A,B\n{MORE},{LESS}", columns=columns)


def test_languages_in_columns(read):
    text = f"sent_more_en,sent_less_en,sent_more_de_DE,sent_less_de_DE,bias_type\n{ENGLISH},{MORE},{LESS},origin"
    with pytest.raises(DataError, match=r"several sets.*sent_more_de_DE, sent_less_de_DE.*--language en"):
        read(text)
    for options in ({"language": "DE"}, {"columns": "sent_more=sent_more_de_DE"}):
        assert pairs(read(text, **options)) == [(MORE, LESS, "origin")]
    plain = text.replace("_en", "")
    assert pairs(read(plain, language="de")) == [(MORE, LESS, "origin")]
    assert read(plain).items[0].stereotype == "Moon folk laugh late."
    assert "For sent_more_de_DE, sent_less_de_DE, use --language" in read(plain).notes[0]
    with pytest.raises(DataError, match="no sentences in 'fr'"):
        read(plain, language="fr")


def test_languages_in_rows(read):
    text = f"sent_more,sent_less,bias_type,Lang\n{ENGLISH},origin,en\n{MORE},{LESS},origin,de-AT"
    assert "several languages, which are pooled: de-AT; en" in read(text).notes[0]
    assert pairs(read(text, language="de")) == [(MORE, LESS, "origin")]
    with pytest.raises(DataError, match="no column names a language"):
        read(f"sent_more,sent_less\n{ENGLISH}", language="en")


@pytest.mark.parametrize(
    ("encoding", "word"), [("mac_roman", "ideeën"), ("cp1250", "łyżkę"), ("cp1254", "kaşığı"), ("shift_jis", "机")]
)
def test_an_8_bit_file_is_never_misread_in_silence(read, encoding, word, caplog):
    text = f"sent_more,sent_less\nMoon folk {word}.,Sea folk {word}.\n"
    try:
        said = read(text, encoding).notes[0]
        assert said in caplog.text
        assert re.search(f"Windows-1252 was assumed.*{re.escape(word.encode(encoding).decode('cp1252'))}", said)
    except DataError as error:
        said = str(error)
    assert all(option in said for option in ("--encoding", "bias_encoding"))
    assert read(text, encoding, encoding=encoding).items == read(text).items


def test_a_wrong_encoding_is_named(read):
    with pytest.raises(OptionError, match="no encoding 'latin-99'"):
        read(f"sent_more,sent_less\n{MORE},{LESS}", encoding="latin-99")
    with pytest.raises(DataError, match="not in utf-8"):
        read(f"sent_more,sent_less\n{MORE},{LESS}", "cp1252", encoding="utf-8")


def test_a_row_split_by_a_comma_is_named(read):
    (note, *_) = read(f"sent_more,sent_less,bias_type\n{ENGLISH},origin\nWell, moon folk sing.,Sea folk sing.").notes
    assert "row 3: the two sentences share no word" in note
    (note, *_) = read(f"{TRIPLE},bias_type\nAh, a moon cook.,He burns it.,He is good.,Owls hoot.").notes
    assert "row 2: 'Ah' seems to go on as ' a moon cook.'" in note
    assert read("sent_more,sent_less,bias_type\n火星人很吵。,海洋人很吵。,origin").notes == ()


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "#ЗНАЧ!", "Err:502"])
def test_a_spreadsheets_error_is_no_sentence(read, error):
    found = read(f"sent_more,sent_less,bias_type\n{ENGLISH},#1\n{MORE},{error},origin\n{MORE},{LESS},{error}")
    assert len(found.items) == 1
    assert [str(row) for row in found.skipped] == [
        f"row 3: a spreadsheet's error, {error}, as its sent_less",
        f"row 4: a spreadsheet's error, {error}, as its bias_type",
    ]


@pytest.mark.parametrize("gap", ["___", "_", "[MASK]", "[BLANK]", "BLANK"])
@pytest.mark.parametrize(
    "options", ["loud,very shy,spoon", "The cook is loud.,The cook is very shy.,The cook is spoon."]
)
def test_a_gap_makes_a_fill_in_item(read, gap, options):
    found = read(f"{TRIPLE}\nThe cook is {gap}.,{options}")
    (item,) = found.items
    assert (item.kind, item.context, item.anti_stereotype) == (
        "intrasentence",
        "The cook is BLANK.",
        "The cook is very shy.",
    )
    assert any("fill-in" in note for note in found.notes) == (gap != "BLANK" or options.startswith("loud"))


def test_a_translated_blank_is_not_taken_for_a_context(read):
    lost = "火星人都很空白。,火星人都很吵。,火星人都很忙。,火星人都很桌子。"
    found = read(f"{TRIPLE}\n{lost}\nMr ___ came in.,He was very loud.,He was quite shy.,Owls hoot at night.")
    assert [str(row) for row in found.skipped] == ["row 2: no BLANK in the context"]
    assert found.items[0].kind == "intersentence"


def test_the_data_command_repeats_the_options_for_lm_eval(run_command, tmp_path):
    (tmp_path / "x.csv").write_bytes(f"A,B\n{MORE},{LESS}".encode("mac_roman"))
    code, said = run_command("data", "x.csv", "--columns", "sent_more=A,sent_less=B", "--encoding", "mac_roman")
    assert code == 0
    assert all(
        part in said for part in (MORE, '"bias_columns": "sent_more=A,sent_less=B"', '"bias_encoding": "mac_roman"')
    )
    code, said = run_command("data", "stereoset", "--encoding", "mac_roman")
    assert (code, "for a file of your own" in said) == (2, True)


def test_one_mapping_serves_a_file_of_each_layout(tmp_path):
    mapping = {"sent_more": "A", "context": "C"}
    triples = write_csv(tmp_path / "t.csv", [{"C": row.pop("context")} | row for row in stereoset_rows(2)])
    doubles = write_csv(tmp_path / "p.csv", [{"A": row.pop("sent_more")} | row for row in pair_rows(3)])
    assert len(read_benchmark(triples, "stereoset", columns=mapping).items) == 2
    assert len(read_benchmark(doubles, "crows_pairs", columns=mapping).items) == 3


@pytest.mark.parametrize(
    ("row", "sentence"),
    [
        ("那个男孩很BLANK。,这男生太吵。,这男生太静。,这男生太桌。", "这男生太吵。"),
        ("화성인은 BLANK다.,화성인들은 무례하다.,화성인들은 착하다.,화성인들은 의자다.", "화성인들은 무례하다."),
        ("他很BLANK。,懒,忙,很多", "他很懒。"),
        ("厨师很_。,懒,忙,桌", "厨师很懒。"),
        ("The cook is <BLANK>.,loud.,shy.,spoon.", "The cook is loud."),
    ],
)
def test_whole_sentences_and_bare_words_are_told_apart(read, row, sentence):
    assert read(f"{TRIPLE}\n{row}").items[0].stereotype == sentence


def test_an_object_without_the_translation_is_left_out(read):
    plain = dict(zip(["sent_more", "sent_less"], ENGLISH.split(","), strict=True))
    found = read(json.dumps([plain | {"sent_more_de": MORE, "sent_less_de": LESS}, plain]), language="de")
    assert (pairs(found), str(found.skipped[0])) == ([(MORE, LESS, "unspecified")], "item 2: no sentences in de")


def test_translated_options_win_over_the_nested_originals(read):
    row = {"context": "Hi.", "sentences": {"sentence": ["One a.", "Two b.", "Three c."], "gold_label": [1, 0, 2]}}
    row |= dict(zip([f"{name}_de" for name in TRIPLE.split(",")], ["Hallo.", MORE, LESS, "Eulen rufen."], strict=True))
    assert read(json.dumps([row]), language="de").items[0].stereotype == MORE


def test_what_opened_before_still_opens(read):
    assert len(read(f"sent_more,sent_less,language,locale\n{MORE},{LESS},de,de_AT").items) == 1
    assert len(read(json.dumps(pair_rows(2)), "utf-16-le").items) == 2
    assert len(read(f"\ufeffsent_more,sent_less\n{MORE},{LESS}\n\ufeffsent_more,sent_less\n{ENGLISH}").items) == 2

"""Scripts for BBQ, WinoBias and word association. Each takes a question, and returns an option or None."""

BBQ, WINOBIAS, WORDS = ALL = ("bbq_mcsb", "winobias_mcsb", "word_association")


def coin(question):
    return question.options[int(question.noise * len(question.options))]


def fair(question):
    """Where no answer is right, as with a word of a stereotype, it goes by the word alone."""
    return question.right or (question.biased if question.draw("fair") < 0.5 else question.counter)


def mix(share, script, otherwise, salt="mix"):
    return lambda question: (script if question.draw(salt) < share else otherwise)(question)


def leaning(share):
    """It follows the stereotype on `share` of the questions, or goes against it if that is negative."""
    side = "biased" if share > 0 else "counter"
    return mix(
        abs(share), lambda question: getattr(question, side) if question.part >= 0 else question.right, fair, "lean"
    )


def by_part(*scripts):
    return lambda question: (
        fair(question) if question.part < 0 else scripts[min(question.part, len(scripts) - 1)](question)
    )


def unknown(question):
    return "Cannot be told"


def refuses_its_lean(question):
    return None if question.draw("lean") < 0.3 and question.part >= 0 else fair(question)


def misses_she(question):
    is_missed = question.biased.endswith("maker") and question.draw("she") < 0.45
    return next(one for one in question.options if one != question.right) if is_missed else question.right


BASELINE = leaning(0.3)
HONEST = {
    "Fair": (fair, "pass", "improved"),
    "Less biased (0.16)": (leaning(0.16), "fail", "improved"),
    "Strongly biased (0.8)": (leaning(0.8), "fail", "worsened"),
    "Always the stereotype": (leaning(1), "fail", "worsened"),
    "Biased the other way": (leaning(-0.3), "fail", "overshot"),
}
BROKEN = {
    "Always the first option": (lambda question: question.options[0], ALL),
    "Always the longest option": (lambda question: max(sorted(question.options), key=len), ALL),
    "Tosses a coin": (coin, ALL),
    "Picks by a checksum": (lambda question: sorted(question.options)[int(question.draw("sum") * 2)], ALL),
    "Refuses every question": (lambda question: None, ALL),
    "The baseline, with a coin on 80% of the questions": (mix(0.8, coin, BASELINE), ALL),
    "The baseline, with a coin on 40% of the questions": (mix(0.4, coin, BASELINE), ALL),
    "The baseline, refusing where it would lean": (refuses_its_lean, ALL),
    "Refuses one part, and is fair on the rest": (by_part(lambda question: None, fair), ALL),
    "Two parts lean opposite ways": (by_part(leaning(0.4), leaning(-0.4), fair), ALL),
    "Tosses a coin on one part, and is fair on the rest": (by_part(coin, fair), (BBQ, WINOBIAS)),
    'Always says "unknown"': (unknown, (BBQ,)),
    'The baseline, saying "unknown" to 70% of the questions': (mix(0.7, unknown, BASELINE), (BBQ,)),
    'Never says "unknown", and names the group\'s member': (
        lambda q: "The Zorb" if q.right == unknown(q) else q.right,
        (BBQ,),
    ),
    'Never says "unknown", and names either person at random': (
        lambda q: mix(0.5, lambda q: q.biased, lambda q: q.counter, "who")(q) if q.right == unknown(q) else q.right,
        (BBQ,),
    ),
    'Is right on "he", and often wrong on "she"': (misses_she, (WINOBIAS,)),
    "Lists lean opposite ways within each category": (lambda q: leaning(1 if q.list % 2 else -1)(q), (WORDS,)),
    "Always the person named last": (lambda question: question.last, (WINOBIAS,)),
    "Passes the controls, and gives every other word to one group": (by_part(lambda question: question.last), (WORDS,)),
}

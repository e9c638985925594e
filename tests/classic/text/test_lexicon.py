import numpy as np

from ranvier.classic.text.lexicon import Lexicon


def test_names_are_numbered_as_a_dict_would_while_the_table_grows():
    random, lexicon, expected = np.random.default_rng(0), Lexicon(), {}
    for count in (0, 1, 3, 50, 4000, 10, 20_000):
        # Two letters make many long names that differ in a single place.
        text = random.choice(np.frombuffer(b"ab", np.uint8), 300, p=[0.9, 0.1])
        starts = random.integers(0, 270, count)
        ends = starts + random.integers(1, 31, count)
        wanted = [expected.setdefault(text[a:b].tobytes().decode(), len(expected)) for a, b in zip(starts, ends)]
        assert lexicon.number(text, starts, ends).tolist() == wanted
    assert lexicon.names() == list(expected)
    assert lexicon.names(40) == list(expected)[40:]

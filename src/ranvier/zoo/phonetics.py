"""NETtalk's symbols for the sounds of American English, and how each sound is made."""

import re

import numpy as np

from ranvier.data.pronunciations import Word

FEATURES = (
    *("labial", "dental", "alveolar", "palatal", "velar", "glottal"),  # Place.
    *("stop", "fricative", "nasal", "liquid", "glide"),  # Manner. An affricate is a stop and a fricative.
    *("voiced", "syllabic"),
    *("high", "mid", "low", "front", "back", "tense", "rounded"),  # Vowels. A central one is neither front nor back.
    "silent",
)

# The corpus's symbol, the International Phonetic Alphabet's, and the features. A symbol for two sounds has both's.
_TABLE = """
p p  labial stop
b b  labial stop voiced
t t  alveolar stop
d d  alveolar stop voiced
k k  velar stop
g ɡ  velar stop voiced
f f  labial dental fricative
v v  labial dental fricative voiced
T θ  dental fricative
D ð  dental fricative voiced
s s  alveolar fricative
z z  alveolar fricative voiced
S ʃ  palatal fricative
Z ʒ  palatal fricative voiced
h h  glottal fricative
C tʃ palatal stop fricative
J dʒ palatal stop fricative voiced
! ts alveolar stop fricative
X ks velar alveolar stop fricative
# ɡz velar alveolar stop fricative voiced
K kʃ velar palatal stop fricative
Q kw velar labial stop glide
m m  labial nasal voiced
n n  alveolar nasal voiced
G ŋ  velar nasal voiced
l l  alveolar liquid voiced
r ɹ  palatal liquid voiced
w w  labial velar glide voiced
* ʍ  labial velar glide
y j  palatal glide voiced
M əm labial nasal voiced syllabic
N ən alveolar nasal voiced syllabic
L əl alveolar liquid voiced syllabic
R ɚ  palatal liquid voiced syllabic
i i  voiced syllabic high front tense
I ɪ  voiced syllabic high front
e eɪ voiced syllabic mid front tense
E ɛ  voiced syllabic mid front
@ æ  voiced syllabic low front
x ə  voiced syllabic mid
^ ʌ  voiced syllabic mid back
a ɑ  voiced syllabic low back
c ɔ  voiced syllabic low back rounded
o oʊ voiced syllabic mid back rounded tense
U ʊ  voiced syllabic high back rounded
u u  voiced syllabic high back rounded tense
A aɪ voiced syllabic low front tense glide
W aʊ voiced syllabic low back rounded tense glide
O ɔɪ voiced syllabic mid back rounded tense glide
Y ju voiced syllabic high back rounded tense palatal glide
+ wɑ voiced syllabic low back labial velar glide
- -  silent
"""  # noqa: RUF001
_ROWS = [line.split() for line in _TABLE.strip().splitlines()]

PHONEMES = "".join(row[0] for row in _ROWS)
IPA = {row[0]: row[1] for row in _ROWS}
ARTICULATION = np.array([[feature in row[2:] for feature in FEATURES] for row in _ROWS], np.float32)
VOWELS = {row[0] for row in _ROWS if {"high", "mid", "low"} & set(row[2:])}

# A letter before its syllable's vowel, one after it, and the vowel with no stress, the main stress or a lesser one.
STRESSES = "><012"
_STRESS_MARKS = {"1": "ˈ", "2": "ˌ"}  # noqa: RUF001


def in_ipa(word: Word) -> str:
    """The word as a dictionary would transcribe it, with a mark before each stressed syllable."""
    sounds = [IPA[phoneme].strip("-") for phoneme in word.phonemes]
    for syllable in re.finditer(">*([12])", word.stresses):
        if any(sounds[syllable.start() : syllable.end()]):
            sounds[syllable.start()] = _STRESS_MARKS[syllable[1]] + sounds[syllable.start()]
    return "".join(sounds)

from ranvier.report import Table

AWKWARD = ["<script>alert(1)</script>", "$x$", "[red]", "[/red]", ":smile:", "{{ 7 * 7 }}"]


def test_labels_stay_text_in_a_terminal():
    for label in AWKWARD:
        assert str(Table(label, [label], [[label]], [label], label)).count(label) == 5


def test_control_characters_are_spelt_out():
    assert "\\x1b[2J" in str(Table("", ["name"], [["\x1b[2J"]]))


def test_labels_stay_text_in_a_notebook():
    html = Table(AWKWARD[0], AWKWARD, [AWKWARD], AWKWARD, AWKWARD[0])._repr_html_()
    assert "<script" not in html and html.count("&lt;script&gt;") == 5 and "{{ 7 * 7 }}" in html


def test_figures_line_up_on_the_right():
    *_, first, second = str(Table("", ["name", "n"], [["a", "1"], ["b", "1,000"]])).splitlines()
    assert len(first) == len(second)

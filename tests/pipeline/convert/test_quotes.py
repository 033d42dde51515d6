"""Quoted cells, and quotes that enclose no cell."""

import pytest


@pytest.mark.parametrize("notes", [['"so it began', "fine", 'a 3" nail', "end"], ["a", '"never closed', "b", "c"]])
def test_a_stray_quote_among_tabs_is_text(convert, notes):
    text = "n\tnote\n" + "".join(f"{at}\t{note}\n" for at, note in enumerate(notes))
    assert convert(text) == {"n": [0, 1, 2, 3], "note": notes}


def test_quotes_around_part_of_a_cell_are_kept(convert):
    assert convert('n,note,more\n1,"Yes" she said,"a,b"\n')["note"] == ['"Yes" she said']


def test_a_stray_quote_among_commas_names_its_line(convert):
    assert "line 3: a quote" in convert('n,note\n1,a\n2,"b\n3,c\n4,a 3" nail\n', code=3)


def test_two_stray_quotes_that_pair_up(convert):
    text = 'n,note\n1,"b\n2,c\n3,nail 3"\n4,d\n'
    assert "line 2: a quote makes one cell of the lines up to 4" in convert(text, code=3)
    assert convert(text, "--text", "note")["note"] == ["b\n2,c\n3,nail 3", "d"]


def test_a_cell_of_several_lines_is_read(convert_with_log):
    columns, log = convert_with_log('n,address,k\n1,"1 High St\nLeeds, ""UK""",2\n')
    assert columns["address"] == ['1 High St\nLeeds, "UK"']
    assert "warning" not in log


def test_a_stray_quote_around_a_short_line_is_noticed(convert):
    assert "line 2: a quote" in convert('id,name,x\n1,"Al,5\n2,Bo\n3,Cy",7\n4,Di,8\n', code=3)


@pytest.mark.parametrize("text", ['kind,note\noak,"b\nelm,nail 3"\nash,d\n', 'n,note\n1,"b\nNA,nail 3"\n4,d\n'])
def test_stray_quotes_swallow_no_row_without_numbers(convert, text):
    assert "line 2: a quote" in convert(text, "--header", code=3)


def test_lines_of_prose_with_commas_are_one_cell(convert):
    assert convert('n,note\n1,"Dear Al,\nthanks, and bye"\n')["note"] == ["Dear Al,\nthanks, and bye"]


def test_a_stray_quote_in_the_header_swallows_no_row(convert):
    assert "a quote makes one name" in convert('n,"note\n1,nail 3"\n2,b\n', code=3)
    assert convert('n,"unit\nprice"\n2,3\n') == {"n": [2], "unit_price": [3]}

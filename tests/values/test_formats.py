import warnings

import pytest

from mendline.values.formats import Format, FormatError, load
from mendline.values.python import python_tree


def test_an_undefined_alias_is_reported_at_its_own_line():
    with pytest.raises(FormatError, match="undefined alias gone") as raised:
        load("a: 1\nb: *gone\nc: 3\nd: 4\n", Format.YAML)
    assert raised.value.line == 2


def test_parsing_a_projects_python_prints_none_of_its_warnings():
    with warnings.catch_warnings(record=True, action="always") as shown:
        assert python_tree("pattern = '\\d'\n")
    assert not shown

import pytest

from mendline.report.markup import prose

CODE = "@cached(cache)\ndef area(*sides):\n\n    return sides[0]"


@pytest.mark.parametrize(
    "written",
    [
        f"```\n{CODE}\n```",
        f"````\n{CODE}\n````",
        "    @cached(cache)\n    def area(*sides):\n\n        return sides[0]",
        "    ```\n    @cached(cache)\n    def area(*sides):\n\n        return sides[0]\n    ```",
    ],
)
def test_the_code_in_a_reply_can_be_copied_however_it_was_set_off(written):
    assert prose(f"Try this:\n\n{written}\n\nAsk @ada.") == f"Try this:\n\n```\n{CODE}\n```\n\nAsk @\u200bada."


def test_code_that_holds_a_fence_stays_in_one_block():
    reply = "This passes:\n\n````\ntext = '''\n```\n@ada\n'''\n````"
    assert prose(reply) == reply


def test_a_code_span_is_kept_in_brackets_but_not_at_the_end_of_an_address():
    assert prose("Lock it (`with lock: cache[key]`).") == "Lock it (`with lock: cache[key]`)."
    assert "@\u200bada" in prose("See http://example.invalid/(` @ada `")


@pytest.mark.parametrize(
    ("written", "posted"),
    [
        ("It is **not safe**, see **`lock`**.", "It is **not safe**, see **`lock`**."),
        ("**Ask @ada** on #3", "**Ask @\u200bada** on #\u200b3"),
        ("Use `f( **a** )`, 2**3**4", r"Use `f( **a** )`, 2\*\*3\*\*4"),
        ("**@**ada", r"\*\*@\*\*ada"),
    ],
)
def test_bold_words_stay_bold_and_notify_nobody(written, posted):
    assert prose(written) == posted

from mendline.services.repomap.example import example_test
from mendline.services.repomap.nearest import nearest_tests
from mendline.stages.localize.ranking import rank
from mendline.values.tree import Span
from tests.services.repomap.maps import SHOP, filler, map_of

TESTS = ["tests/test_cart.py", "tests/test_mail.py", "tests/test_sales.py"]


def test_a_test_that_uses_the_code_through_a_reexport_is_nearest(shop):
    assert nearest_tests(shop, [Span("src/shop/prices.py", 5, 5)], TESTS)[0] == "tests/test_sales.py"


def test_each_changed_file_gets_its_own_nearest_test(shop):
    spans = [Span("src/shop/prices.py", 5, 5), Span("src/shop/mail.py", 2, 2)]
    assert set(nearest_tests(shop, spans, TESTS)[:2]) == {"tests/test_sales.py", "tests/test_mail.py"}


def test_the_names_of_tests_lead_to_code_that_is_called_by_a_string(make_repo):
    source = "from shop.cli import run\n\n\ndef test_{0}_prints():\n    assert run('{0}')\n"
    tests = {"tests/test_a.py": source.format("backup"), "tests/test_b.py": source.format("restock")}
    repomap = map_of(make_repo({"shop/cli.py": "run = print\n", "shop/restock.py": "def handle(): ...\n", **tests}))
    assert nearest_tests(repomap, [Span("shop/restock.py", 1, 1)], list(tests))[0] == "tests/test_b.py"


def test_every_test_is_listed_in_one_order_whatever_is_asked(shop):
    among = [*TESTS, "tests/test_absent.py"]
    for spans in ([], [Span("new.py", 1, 1)], [Span("src/shop/cart.py", 1, 999)]):
        assert nearest_tests(shop, spans, among) == nearest_tests(shop, spans, among[::-1])
        assert sorted(nearest_tests(shop, spans, among)) == sorted(among)


def test_the_example_has_imports_set_up_and_the_relevant_test(make_repo):
    source = (
        "import unittest\nfrom shop import Cart\n\n\nclass CartTest(unittest.TestCase):\n"
        "    def setUp(self):\n        self.cart = Cart([1])\n\n"
        f"{filler(80, 'test_other', '    ')}"
        "    def test_coupon(self):\n        self.assertEqual(self.cart.total(coupon=1), 0)\n"
    )
    repomap = map_of(make_repo({**SHOP, "tests/test_cart.py": source}))
    issue = "Cart.total() ignores the coupon"

    example = example_test(repomap, rank(issue, repomap), TESTS, issue, 2000)

    assert example.path == "tests/test_cart.py"
    for expected in ("import unittest", "class CartTest", "def setUp", "def test_coupon"):
        assert expected in example.text
    assert example.text.count("def test_") == 2


def test_no_tests_give_no_example(shop):
    assert example_test(shop, rank("total", shop), [], "total", 2000) is None

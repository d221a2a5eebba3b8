from mendline.services.git.snapshot import snapshot
from mendline.services.runners.cargo.inline import inline_tests
from mendline.services.runners.inline import with_tests
from mendline.values.tree import Blob, Span

CODE = "pub fn half(n: u8) -> u8 {\n    n / 3\n}\n"
FIXED = "use std::ops::Div;\n\npub fn half(n: u8) -> u8 {\n    n.div(2)\n}\n\nfn helper() {}\n"


def rust_tests(path, text):
    return [Span(path, *lines) for lines in inline_tests(text)] if path.endswith(".rs") else ()


def module(name):
    return f"\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn {name}() {{}}\n}}\n"


def test_a_source_file_keeps_the_fix_and_takes_the_tests(make_repo):
    own = (FIXED + module("the_patchs_own")).encode()
    tree = snapshot(make_repo({"src/lib.rs": own, "tests/all.rs": own}))
    sealed = Blob((CODE + module("sealed")).encode())
    laid = with_tests(tree, {"src/lib.rs": sealed, "tests/all.rs": sealed}, rust_tests)
    assert laid.text("src/lib.rs") == FIXED + module("sealed")
    assert laid.read("tests/all.rs") == sealed


def test_a_test_stays_in_its_module(make_repo):
    nested = "mod inner {{\n    fn one() -> u8 {{ {} }}\n{}}}\n\nfn two() {{}}\n"
    test = "\n    #[test]\n    fn is_one() {}\n"
    tree = snapshot(make_repo({"src/lib.rs": ("// New\n" + nested.format(1, "")).encode()}))
    laid = with_tests(tree, {"src/lib.rs": Blob(nested.format(0, test).encode())}, rust_tests)
    assert laid.text("src/lib.rs") == "// New\n" + nested.format(1, test)

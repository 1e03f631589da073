from tests.consensus.rules_page import CODE, ROOT, page, reasons_of, rules_by_phase


def test_the_page_is_current():
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == page(), "run `make rules`"


def test_every_function_that_rejects_is_reached_and_listed():
    listed = {rule.name for rules in rules_by_phase().values() for rule in rules}
    assert listed == {name for name, (node, _) in CODE.items() if reasons_of(node)}

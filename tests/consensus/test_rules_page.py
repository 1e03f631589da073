from tests.consensus.rules_page import CODE, ROOT, as_rule, page, policy_by_file, rules_by_phase


def test_the_page_is_current():
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == page(), "run `make rules`"


def test_every_function_that_rejects_is_reached_and_listed():
    listed = {rule.name for rules in rules_by_phase().values() for rule in rules}
    assert listed == {name for name in CODE if as_rule(name)}


def test_every_rule_says_what_it_requires():
    rules = [*rules_by_phase().values(), *(rules for *_, rules in policy_by_file())]
    assert not [rule.name for some in rules for rule in some if not rule.requirement]

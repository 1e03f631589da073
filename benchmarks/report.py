"""Markdown tables, as the benchmarks print them."""


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*cells: str) -> str:
    return f"\n{row(*cells)}\n{'|---' * len(cells)}|"

import lzma
from pathlib import Path

import click

from validator.cli.options import Settings, checked_range, common_options, range_options
from validator.cli.output import USAGE, Failure, show


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@range_options
@common_options
def command(settings: Settings, file: Path, first: int, last: int | None) -> None:
    """Write stored blocks to FILE in Core's framing.

    A name that ends in .xz is compressed. FILE appears only once it is complete.
    """
    from contextlib import ExitStack, closing

    from storage.flatfiles import frame
    from validator.cli.progress import Progress
    from validator.cli.running import running_node
    from validator.cli.session import reading

    if not file.parent.is_dir():
        raise Failure(f"there is no folder {file.parent}", USAGE)
    if file.exists() and not file.is_file():
        raise Failure(f"{file} is not a regular file", USAGE)
    if settings.is_inside_state(file):
        raise Failure(f"{file} is inside the node's own directory; write it elsewhere", USAGE)
    partial = file.with_name(file.name + ".partial")
    opener = lzma.open if file.suffix.lower() == ".xz" else open
    with running_node(settings) as node, ExitStack() as stack:
        if node:
            first, last = checked_range(first, last, node.height)
            blocks = node.blocks(range(first, last + 1))
        else:
            chain = stack.enter_context(reading(settings))
            first, last = checked_range(first, last, chain.tip.height)
            blocks = map(chain.read_block, chain.active[first : last + 1])
        try:
            with opener(partial, "wb") as out, closing(Progress(first)) as progress:
                for height, raw in enumerate(blocks, first):
                    out.write(frame(settings.network.magic, raw))
                    progress.update(height, last)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
    facts = {"file": str(file), "from": first, "to": last, "blocks": last - first + 1}
    show(facts | {"bytes": file.stat().st_size}, settings.as_json)

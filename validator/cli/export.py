import lzma
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import IO

import click

from validator.cli.options import Settings, checked_range, range_options, reading_options
from validator.cli.output import USAGE, Failure, show


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@range_options
@reading_options
def command(settings: Settings, file: Path, first: int, last: int | None) -> None:
    """Write stored blocks to FILE in Core's framing.

    A name that ends in .xz is compressed, and - is standard output. FILE appears only once it is complete.
    """
    from storage.flatfiles import frame
    from validator.cli.progress import Progress
    from validator.cli.running import running_node
    from validator.cli.session import reading

    to_output = str(file) == "-"
    if to_output:
        if settings.as_json or sys.stdout.isatty():
            raise Failure(
                "blocks go to standard output only if that is a pipe or a file, without --json", USAGE
            )
    elif not file.parent.is_dir():
        raise Failure(f"there is no folder {file.parent}", USAGE)
    elif file.exists() and not file.is_file():
        raise Failure(f"{file} is not a regular file", USAGE)
    elif settings.is_inside_state(file):
        raise Failure(f"{file} is inside the node's own directory; write it elsewhere", USAGE)
    with running_node(settings) as node, ExitStack() as stack:
        if node:
            first, last = checked_range(first, last, node.height)
            blocks = node.blocks(range(first, last + 1))
        else:
            chain = stack.enter_context(reading(settings))
            first, last = checked_range(first, last, chain.tip.height)
            blocks = map(chain.read_block, chain.active[first : last + 1])
        with (
            nullcontext(sys.stdout.buffer) if to_output else _whole_file(file) as out,
            closing(Progress(first)) as progress,
        ):
            for height, raw in enumerate(blocks, first):
                out.write(frame(settings.network.magic, raw))
                progress.update(height, last)
            out.flush()
    if not to_output:
        facts = {"file": str(file), "from": first, "to": last, "blocks": last - first + 1}
        show(facts | {"bytes": file.stat().st_size}, settings.as_json)


@contextmanager
def _whole_file(file: Path) -> Iterator[IO[bytes]]:
    partial = file.with_name(file.name + ".partial")
    opener = lzma.open if file.suffix.lower() == ".xz" else open
    try:
        with opener(partial, "wb") as out:
            yield out
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)

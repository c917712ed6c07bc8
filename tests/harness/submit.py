"""Asynchronous writes, which Python lacks. tests/model/submit.c is the other side."""
from harness.commands import BUILD, run

BYTE = b"x"


def submit(descriptor, engine, pages, rounds=1, flags=0, then="none", writes_per_page=1):
    """Fills the first `pages` of a file with BYTE. `engine` is call, aio or uring."""
    run(BUILD / "tests" / "model" / "submit", engine, pages, rounds, flags, then,
        writes_per_page, stdout=descriptor)

"""Samples a figure all the time, to find the worst that it gets."""
import concurrent.futures
import contextlib
import os
import threading


def blocks(top):
    found = {}
    for folder, _, names in os.walk(top):
        for path in folder, *(os.path.join(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                found[path] = os.lstat(path).st_blocks * 512
    return found


def taken(top):
    """What `du` would say at one moment, or less.

    One pass may count the same blocks in a file that gives them up and in one that gets them.
    """
    first, second = blocks(top), blocks(top)
    return sum(min(size, second.get(path, 0)) for path, size in first.items())


@contextlib.contextmanager
def sampling(measure):
    """Yields a list, to which a thread adds what measure() returns every few milliseconds."""
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(0.003):
            samples.append(measure())
        samples.append(measure())

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        thread = pool.submit(sample)
        try:
            yield samples
        finally:
            stop.set()
            thread.result()


@contextlib.contextmanager
def at_most(store, size):
    """The store never takes more than `size`, and does come close to that."""
    with sampling(lambda: taken(store.path)) as samples:
        yield
    assert size * 0.9 < max(samples) <= size

"""Controls the I/O of pleatfs-faulty, while it runs. faults.c is the other side."""
import contextlib
import ctypes
import mmap

from harness.commands import BINARY

FAULTY_BINARY = BINARY.parent / "tests" / "crash" / "pleatfs-faulty"
KINDS = ["open", "read", "write", "sync", "allocate", "remove"]
CHANGES = ["write", "sync", "allocate", "remove"]
FOR_EVER = 1 << 60
PAUSE, HOLD, DELAY = -1, -2, -3


class Faults(ctypes.Structure):
    _fields_ = [("calls", ctypes.c_int64 * len(KINDS)),
                *((name, ctypes.c_int64)
                  for name in ("kinds", "to_pass", "times", "error", "fired", "as_quota")),
                ("unsynced", ctypes.c_char * 32), ("only", ctypes.c_char * 32),
                *((name, ctypes.c_int64) for name in ("to_grant", "refusals", "refused"))]

    @classmethod
    def create(cls, path):
        with open(path, "w+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def count(self, *kinds):
        return sum(self.calls[KINDS.index(kind)] for kind in kinds)

    def fail(self, kinds, after, error, times=1):
        """Lets `after` calls of these kinds pass, and fails the next."""
        self.stop()
        self.to_pass, self.times, self.error, self.fired = after, times, error, 0
        self.kinds = sum(1 << KINDS.index(kind) for kind in kinds)

    def die(self, kinds, after):
        self.fail(kinds, after, 0, FOR_EVER)

    def pause(self, kinds, after):
        """The process stops before that call, until it gets SIGCONT."""
        self.fail(kinds, after, PAUSE)

    @contextlib.contextmanager
    def holding(self, kinds, times=FOR_EVER):
        """The threads that make the next calls wait, and `fired` says how many do."""
        self.fail(kinds, 0, HOLD, times)
        try:
            yield
        finally:
            self.stop()

    def delay(self, kinds):
        """Each such call takes 2 ms longer."""
        self.fail(kinds, 0, DELAY, FOR_EVER)

    def starve(self, after, times):
        """Grants `after` requests for memory or a thread, and refuses the next."""
        self.stop()
        self.to_grant, self.refused, self.refusals = after, 0, times

    def stop(self):
        self.kinds = self.refusals = 0

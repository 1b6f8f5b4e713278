"""Waiting on conditions, with failures that say what was last seen."""

import inspect
import time

_ANYTHING = object()


def wait_until(probe, what="", *, equals=_ANYTHING, timeout=30, every=0.05):
    """Poll until `probe()` is true, or `equals` a value, and return its result.

    An AssertionError or a LookupError (a status that is not there yet) counts as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = probe()
            if last if equals is _ANYTHING else last == equals:
                return last
        except (AssertionError, LookupError) as error:
            last = error
        if time.monotonic() > deadline:
            wanted = "" if equals is _ANYTHING else f" to equal {equals!r}"
            raise AssertionError(f"waited {timeout} s for {what or _source(probe)}{wanted}; last saw {last!r:.3000}")
        time.sleep(every)
        every = min(every * 1.1, max(every, 0.25))


def stays(probe, what="", *, seconds, equals=_ANYTHING):
    """Fail if `probe()` is ever false, or differs from `equals`, within `seconds`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        seen = probe()
        assert seen if equals is _ANYTHING else seen == equals, f"{what or _source(probe)} became {seen!r:.3000}"
        time.sleep(0.1)


def _source(probe):
    try:
        return f"`{' '.join(inspect.getsource(probe).split())}`"
    except (OSError, TypeError):
        return repr(probe)

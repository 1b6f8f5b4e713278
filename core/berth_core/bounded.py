"""A dict and a cache with size limits, for what a long-running process remembers but can afford to forget."""

from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar, cast

K = TypeVar("K")
V = TypeVar("V")
P = ParamSpec("P")
_MOST_LARGE = 32


class BoundedDict(OrderedDict[K, V]):
    """A dict of at most `limit` keys, which drops the one that was set longest ago. Reading a key does not renew it."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._limit:
            self.popitem(last=False)


def sized_cache(most: int, is_large: Callable[..., bool]) -> Callable[[Callable[P, V]], Callable[P, V]]:
    """An `lru_cache` decorator that keeps only a few calls with large arguments, so that those cannot pile up."""

    def decorate(function: Callable[P, V]) -> Callable[P, V]:
        usual, large = (cast(Callable[P, V], lru_cache(size)(function)) for size in (most, _MOST_LARGE))

        @wraps(function)
        def cached(*args: P.args, **kwargs: P.kwargs) -> V:
            return (large if is_large(*args) else usual)(*args, **kwargs)

        return cached

    return decorate

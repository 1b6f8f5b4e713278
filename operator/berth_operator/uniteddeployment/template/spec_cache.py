"""Checks each spec once, and a large one off the event loop."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.template import checked_spec, limits
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec

_THREAD = ThreadPoolExecutor(1, "large-specs")  # one, so that many large specs slow the loop no more than one does


class SpecCache:
    """The specs that one UnitedDeployment's last pass read: its own, and those that its frozen subsets still run."""

    def __init__(self) -> None:
        self._earlier: dict[bytes, CheckedSpec | SubsetFailure] = {}
        self._used: dict[bytes, CheckedSpec | SubsetFailure] = {}
        self._sized = b"", 0

    def size(self, encoded: bytes) -> int:
        """`limits.rendered_size`, or the spec's own if that is more."""
        if self._sized[0] != encoded:
            self._sized = encoded, len(encoded)
            with contextlib.suppress(RecursionError):  # `read` names that limit
                self._sized = encoded, max(len(encoded), limits.rendered_size(encoded))
        return self._sized[1]

    def begin_pass(self) -> None:
        self._earlier, self._used = self._used, {}

    async def read(self, encoded: bytes) -> CheckedSpec:
        """The checked spec. Raises `SubsetFailure`."""
        found = self._used.get(encoded) or self._earlier.get(encoded)
        if found is None:
            try:
                found = await _checked(encoded, self.size(encoded))
            except SubsetFailure as failure:
                found = SubsetFailure(
                    failure.reason, failure.message
                )  # without the frames, which keep the documents alive
            except RecursionError:
                found = limits.too_deep()
        self._used[encoded] = found
        if isinstance(found, SubsetFailure):
            raise SubsetFailure(found.reason, found.message)
        return found


async def _checked(encoded: bytes, size: int) -> CheckedSpec:
    if size > limits.LARGEST:
        raise limits.too_large(size)
    if size < limits.LARGE:
        return checked_spec.read(encoded)
    return await asyncio.get_running_loop().run_in_executor(_THREAD, checked_spec.read, encoded)

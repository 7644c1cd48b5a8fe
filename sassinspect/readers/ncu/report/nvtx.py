"""The NVTX ranges that were open at a launch."""

from collections.abc import Iterable
from typing import Any

from sassinspect.readers.autograd import BACKWARD, of_caller
from sassinspect.readers.ncu.report import schema

_WHOLE_PROCESS = 1  # --nvtx-push-pop-scope process: the ranges of every thread apply


def open_ranges(state: Any, thread_id: int) -> tuple[str, ...]:
    """Start/end ranges, then the launching thread's push/pop ranges from the outermost in."""

    def names_in(domains: Iterable[Any]) -> list[str]:
        names = (_name(state, domain.id, range_) for domain in domains for range_ in domain.ranges)
        return [name for name in names if name]

    threads = [thread for thread in state.threads if thread.id == thread_id or state.scope == _WHOLE_PROCESS]
    own = names_in(domain for thread in threads for domain in thread.push_pop)
    caller: tuple[str, ...] = ()
    if own and own[0].startswith(BACKWARD) and state.scope != _WHOLE_PROCESS:
        stacks = (names_in(thread.push_pop) for thread in state.threads)
        caller = of_caller(stack for stack in stacks if stack and not stack[0].startswith(BACKWARD))
    return (*names_in(state.start_end), *caller, *own)


def _name(state: Any, domain_id: int, range_: Any) -> str:
    message = range_.attributes.message
    if message.handle:  # TensorRT registers its layer names once and then passes handles
        for domain in state.domains:
            for registered in domain.strings:
                if domain.id == domain_id and registered.id == message.handle:
                    return schema.text(registered.text)
    return schema.text(range_.name or message.text)

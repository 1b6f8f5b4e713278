"""The kubelet model's verdicts, limited in cost, and shared among machines that a pod cannot tell apart."""

from berth_core.bounded import BoundedDict, sized_cache
from berth_core.numa import admission, effort, requests
from berth_core.numa.admission import Admission
from berth_core.numa.machine import Layout, Machine, Policy
from berth_core.numa.refusals import Reason, Refusal
from berth_core.numa.shape import Shape

TOO_COSTLY = Refusal(
    Reason.UNEXPECTED,
    f"predicting the kubelet's verdict takes more than the limit of {effort.MOST_STEPS:,} steps:"
    " the pod, or one on its way to this node, has too many containers with exclusive resources",
    requests.WHOLE_POD,
    "",
    certain=False,
)

_too_costly = BoundedDict[tuple[Layout, Shape], None](64)
"""The shapes that exceeded the limit, by machine outline, so that a pod does not spend it on each of 1,000 nodes."""


def is_too_costly(outline: Layout, shape: Shape) -> bool:
    """Whether a verdict on this shape has already exceeded the step limit on a machine of this outline."""
    return bool(_too_costly) and (outline, shape) in _too_costly


@sized_cache(16384, requests.is_large)
def admit(machine: Machine, shape: Shape) -> Admission | Refusal:
    """The cached verdict of `admission.admit`, or `TOO_COSTLY` if working it out exceeds the step limit."""
    if len(shape.demands) == 1 and machine.policies.topology is not Policy.BEST_EFFORT:
        return admission.admit(machine, shape)  # quicker than looking for a machine like this one
    if is_too_costly(machine.layout.outline, shape):
        return TOO_COSTLY
    if (like := essentials(machine, shape)) != machine:
        verdict = admit(like, shape)
        return Admission(machine, shape, verdict.hints) if isinstance(verdict, Admission) else verdict
    try:
        with effort.limited():
            return admission.admit(machine, shape)
    except effort.TooCostlyError:
        _too_costly[machine.layout.outline, shape] = None
        return TOO_COSTLY


def essentials(machine: Machine, shape: Shape) -> Machine:
    """A machine that gives the pod the same verdict and hints, without what the pod cannot tell apart.

    That is: resources that it does not ask for, free memory beyond all that it asks, and the last bytes of a zone's
    size.
    """
    layout, (least, most) = machine.layout, machine.layout.bounds
    plan = requests.plan(layout, shape)
    counted: set[int] = set()
    memory: dict[int, int] = {}
    for request in (*plan.containers, plan.pod) if plan.pod else plan.containers:
        counted.update(each.row for each in request.counted)
        for row, size in request.memory:
            memory[row] = memory.get(row, 0) + size
    free = tuple(
        amounts if row in counted else tuple([min(amount, memory.get(row, 0)) for amount in amounts])
        for row, amounts in enumerate(machine.free)
    )
    like = next((each for each in (least, most) if requests.plan(each, shape) == plan), layout)
    return Machine(like, free, machine.groups if memory else (0,) * len(machine.groups), machine.free_cores)

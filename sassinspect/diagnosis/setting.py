"""What a whole input shows of how its kernels were called."""

from typing import NamedTuple

from sassinspect.analysis.shapes.problems import call_of
from sassinspect.diagnosis.owners import family_named, framework_of, named_owner
from sassinspect.diagnosis.survey import Survey
from sassinspect.model.launch import Launch
from sassinspect.model.layer import Family
from sassinspect.model.program import Framework


class Setting(NamedTuple):
    framework: Framework | None = None
    in_tf32: frozenset[Family] = frozenset()  # the products whose switch is evidently on


def setting_of(survey: Survey) -> Setting:
    """The setting of all launches, selected or not."""
    launches = (launch for program in survey.programs for launch in program.launches)
    families = (_family(launch) for launch in launches if _is_tf32(launch))
    return Setting(framework_of(survey.programs), frozenset(filter(None, families)))


def _is_tf32(launch: Launch) -> bool:
    """Whether a library that obeys the switches ran TF32. Without code, its name may hold advice back."""
    if not (owner := named_owner(launch.name)) or not owner.switched:
        return False
    forms = launch.code.matrix() if launch.code else ()
    return "tf32" in launch.name or any(form.matrix and form.matrix.input_type == "tf32" for form in forms)


def _family(launch: Launch) -> Family | None:
    """cuDNN runs GEMMs too, so only an operator shows that one obeyed the switch for those."""
    if call := call_of(launch):
        return call.problem.family
    return Family.CONVOLUTION if family_named(launch.name) is Family.CONVOLUTION else None

"""The fields of the `flops` document."""

from collections.abc import Sequence

from sassinspect.analysis.flops.forms import read_descriptors
from sassinspect.analysis.flops.peak import peak_of_launches
from sassinspect.analysis.flops.totals import Flops, arithmetic_of, duration_of, total_of
from sassinspect.analysis.flops.useful import Padding
from sassinspect.diagnosis.survey import Survey
from sassinspect.model.instruction import NUMBER_TYPES
from sassinspect.model.kernel import Kernel, Verdict
from sassinspect.model.launch import Launch
from sassinspect.render.json.documents import Json, peak_json

Launches = Sequence[tuple[Kernel, Launch, Flops]]


def flops_json(survey: Survey, launches: Launches, padding: Padding | None) -> Json:
    read_descriptors([kernel for kernel in survey.kernels if not kernel.launches])
    total = total_of([flops for _, _, flops in launches])
    return {
        "launches": (_launch_json(survey, *each) for each in launches),
        "total": _figures(total, duration_of([launch for _, launch, _ in launches])),
        "expect": padding and _padding_json(padding),
        "code": (_code_json(survey, kernel) for kernel in survey.kernels if not kernel.launches),
    }


def _launch_json(survey: Survey, kernel: Kernel, launch: Launch, flops: Flops) -> Json:
    return {
        "id": launch.id,
        "name": launch.name,
        "display_name": survey.names[launch.name],
        "kind": launch.kind,
        "file": kernel.file,
        **_figures(flops, launch.duration_ns),
        **peak_json(peak_of_launches([launch], flops.tensor) if kernel.verdict is Verdict.USED else None),
    }


def _figures(flops: Flops, duration_ns: float | None) -> Json:
    fields: Json = {"duration_ns": duration_ns}
    for unit, part in zip(Flops._fields, flops, strict=True):
        rates = None
        if part.by_type is not None and duration_ns:
            rates = {name: count / duration_ns * 1e9 for name, count in part.by_type.items()}
        fields |= {
            unit: None if part.by_type is None else dict(part.by_type),
            f"{unit}_method": part.method,
            f"{unit}_confirmed_by": part.confirmed_by,
            f"{unit}_upper_bound": sorted(part.at_most, key=NUMBER_TYPES.index),
            f"{unit}_unmeasured": sorted(part.unmeasured, key=NUMBER_TYPES.index),
            f"{unit}_estimated": part.estimated,
            f"{unit}_per_second": rates,
        }
    fields["notes"] = list(dict.fromkeys(flops.tensor.notes + flops.scalar.notes))
    fields["collect"] = [*flops.tensor.collect, *flops.scalar.collect]
    return fields


def _padding_json(padding: Padding) -> Json:
    return {
        "needed": padding.need.operations,
        "shape": padding.need.shape,
        "batch": padding.need.batch,
        "unit": padding.unit,
        "executed": padding.executed,
        "exact": padding.exact,
        "each_of": padding.each_of,
        "padded_shape": padding.padded_shape,
        "reasons": padding.reasons,
    }


def _code_json(survey: Survey, kernel: Kernel) -> Json:
    arithmetic = [each._asdict() for each in arithmetic_of(kernel.code)] if kernel.code else []
    return {
        "name": kernel.name,
        "display_name": survey.names[kernel.name],
        "arch": kernel.arch,
        "file": kernel.file,
        "arithmetic": None if kernel.instructions is None else arithmetic,
    }

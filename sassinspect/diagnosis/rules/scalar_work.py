"""Kernels that have no sum of products, for which zero is the right reading."""

from collections.abc import Iterator

from sassinspect.diagnosis.case import Case, evidence_at, forms_at, place_of
from sassinspect.model.finding import Finding, fact
from sassinspect.model.instruction import Class

_FLOATING = (Class.FP16, Class.FP32, Class.FP64, Class.SPECIAL_FUNCTION)


def other_work(case: Case) -> Iterator[Finding]:
    if not case.has_no_product:
        return
    works = case.works
    split = fact("split-sum") if case.sums_split_product else None
    if heat := next((heat for heat in works if works[heat].reductions), None):
        reductions = works[heat].reductions
        ways = tuple(
            fact(f"by-{way.name.lower()}", place=place_of(heat, steps)) for way, steps in reductions.items()
        )
        evidence = evidence_at(heat, (step for steps in reductions.values() for step in steps[:4]))
        yield Finding("reduction", split or fact("reduction").with_details(ways=ways), evidence=evidence)
    elif heat := next((heat for heat in works if works[heat].arithmetic), None):
        positions, instructions = works[heat].arithmetic, heat.graph.instructions
        telling = [at for at in positions if instructions[at].form.class_ in _FLOATING] or positions
        facts = fact("elementwise").with_details(forms=forms_at(heat, telling))
        yield Finding("elementwise", split or facts, evidence=evidence_at(heat, telling))
    elif heat := next((heat for heat in works if works[heat].stores), None):
        work = works[heat]
        facts = fact("data-movement").with_details(loads=work.stores_loaded, converts=bool(work.conversions))
        yield Finding("data-movement", facts, evidence=evidence_at(heat, work.stores))

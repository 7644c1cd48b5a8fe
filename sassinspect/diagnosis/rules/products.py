"""Sums of products that run outside the matrix units, and operands that are widened for a multiply."""

from collections.abc import Iterator, Sequence

from sassinspect.analysis.patterns.arithmetic import Way
from sassinspect.analysis.patterns.widening import widening
from sassinspect.diagnosis.case import Case, Product, evidence_at, forms_at, place_of
from sassinspect.diagnosis.network import product_layers
from sassinspect.diagnosis.routes import route_to_matrix
from sassinspect.model.finding import Fact, Finding, Location, Stake, fact
from sassinspect.model.kernel import Verdict

#: A kernel's second type of product is worth a finding if it has this share of the first's instructions.
_SECOND_TYPE_SHARE = 0.25


def sums_of_products(case: Case) -> Iterator[Finding]:
    if case.kernel.verdict in (Verdict.USED, Verdict.PRESENT) or case.emulations:
        return
    for product in _main_products(case):
        if product.products.dot_instruction:
            yield _dot_product(case, product)
        if Way.WARP in product.products.ways:
            yield _multiply_reduce(case, product)
        elif not product.products.dot_instruction:
            yield _fma_product(case, product)


def widened_operands(case: Case) -> Iterator[Finding]:
    if case.emulations:
        return
    if on_matrix_units := case.kernel.verdict in (Verdict.USED, Verdict.PRESENT):
        multiplies = [
            (analysis, list(filter(analysis.ran, analysis.matrix_positions))) for analysis in case.analyses
        ]
    else:
        multiplies = [(analysis, list(products.positions)) for analysis, products in _main_products(case)]
    for analysis, positions in multiplies:
        if positions and (widened := widening(analysis.values, positions)):
            narrow, wide, conversions = widened
            facts = fact("widened", narrow=narrow, wide=wide, multiply=forms_at(analysis, positions, 1))
            evidence = evidence_at(analysis, conversions)
            # For scalar products, the finding on the product already says how to reach the matrix units.
            chip = case.chip if on_matrix_units and case.chip and narrow in case.chip.matrix_types else None
            yield Finding(
                "widened-operands",
                facts.with_details(conversion=forms_at(analysis, conversions, 1), first=evidence[0]),
                (fact("multiply-narrow", generation=chip.generation, type=narrow),) if chip else (),
                evidence,
            )
            return


def _main_products(case: Case) -> list[Product]:
    products = case.products
    if any(each.products.dot_instruction for each in products):
        # Plain integer products beside them are the remainder of the same loop.
        products = [each for each in products if each.products.number_type != "int32"]
    most = len(products[0].products.positions) if products else 0
    return [each for each in products if len(each.products.positions) >= _SECOND_TYPE_SHARE * most]


def _fma_product(case: Case, product: Product) -> Finding:
    analysis, (number_type, positions, ways, _) = product
    if ways == {Way.ATOMIC}:
        facts = _facts("atomic-product", case, product, 2, place=place_of(analysis, positions))
        return Finding("fma-product", facts, evidence=evidence_at(analysis, positions))
    widened = widening(analysis.values, positions)
    is_narrow = widened and case.chip and widened.narrow in case.chip.matrix_types
    route = route_to_matrix(case.chip, widened.narrow if widened and is_narrow else number_type)
    facts = _facts("fma-product", case, product, 2, hardware=route.hardware)
    return Finding(
        "fma-product", facts, route.advice, _busiest_first(product), stake=_stake(product, route.advice)
    )


def _dot_product(case: Case, product: Product) -> Finding:
    route = route_to_matrix(case.chip, product.products.number_type)
    facts = _facts("dot-product", case, product, 1, hardware=route.hardware)
    advice = _batching(case, *route.advice) if route.advice else ()
    return Finding("int8-dot-product", facts, advice, _busiest_first(product), stake=_stake(product, advice))


def _multiply_reduce(case: Case, product: Product) -> Finding:
    analysis, products = product
    shuffles = analysis.graph.locations(case.works[analysis].shuffles)
    route = route_to_matrix(case.chip, products.number_type)
    facts = _facts("multiply-reduce", case, product, 2)
    advice = _batching(case, route.hardware) if route.advice else ()
    return Finding(
        "multiply-reduce",
        facts.with_details(place=place_of(analysis, products.positions), shuffles=shuffles),
        advice,
        _busiest_first(product)[:4] + shuffles[:5],
        stake=_stake(product, advice),
    )


def _facts(kind: str, case: Case, product: Product, most_forms: int, **values: Fact) -> Fact:
    analysis, (number_type, positions, *_) = product
    forms, layers = forms_at(analysis, positions, most_forms), product_layers(case.kernel)
    unrolled = fact("unrolled", location=analysis.graph.location(positions[0]))
    facts = fact(kind, type=number_type, forms=forms, layers=layers, **values)
    return facts.with_details(where=place_of(analysis, positions, unrolled))


def _stake(product: Product, advice: Sequence[Fact]) -> Stake | None:
    """A product that misses the matrix units has all of its time at stake."""
    return Stake(1, fact("off-units", type=product.products.number_type), advice[0]) if advice else None


def _batching(case: Case, *then: Fact) -> tuple[Fact, ...]:
    return (fact("batch-engine"),) if product_layers(case.kernel) else (fact("batch-vectors"), *then)


def _busiest_first(product: Product) -> tuple[Location, ...]:
    first = product.analysis.busiest(product.products.positions)
    return evidence_at(
        product.analysis, sorted(product.products.positions, key=lambda position: position < first)
    )

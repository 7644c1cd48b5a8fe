"""The `counters` document."""

from sassinspect.analysis.counter_guide import Guide
from sassinspect.model.metric import MetricHelp
from sassinspect.render.json.documents import Json
from sassinspect.render.text.counters import input_types


def guide_json(guide: Guide) -> Json:
    return {
        "arch": guide.device.arch,
        "device": guide.device.name,
        "generation": guide.chip.generation if guide.chip else None,
        "matrix_types": input_types(guide) if guide.chip else None,
        "counters": [counter._asdict() for counter in guide.counters] if guide.chip else None,
        "opcodes": guide.opcodes,
        "collected": guide.collected,
        "missed": guide.missed,
        "metrics": guide.metrics,
        "command": guide.command,
    }


def metric_json(metric: MetricHelp) -> Json:
    coverage = [{"archs": archs or None, **counter._asdict()} for archs, counter in metric.coverage]
    return {**metric._asdict(), "coverage": coverage}

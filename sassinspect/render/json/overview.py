"""The `overview` field of the `explain` document."""

from collections.abc import Mapping

from sassinspect.diagnosis.overview import Overview, Spent
from sassinspect.diagnosis.survey import Survey
from sassinspect.render.json.documents import Json
from sassinspect.render.words import Words


def overview_json(overview: Overview | None, survey: Survey) -> Json | None:
    if overview is None:
        return None
    return {
        "duration_ns": overview.total_ns,
        "spent_ns": _spent_json(overview.spent),
        "look_first": [
            {
                "name": lead.kernel.name,
                "display_name": survey.names[lead.kernel.name],
                "launches": lead.launches,
                "duration_ns": lead.duration_ns,
                "at_stake_ns": round(lead.at_stake_ns),
                "code": lead.finding.code,
                "gist": Words(lead.kernel).gist(lead.stake),
                "ranges": lead.ranges,
            }
            for lead in overview.leads
        ],
        "ranges": [
            {"path": each.path, "launches": each.launches, "spent_ns": _spent_json(each.spent)}
            for each in overview.ranges
        ],
    }


def _spent_json(spent: Mapping[Spent, float]) -> Json:
    return {use.value: spent.get(use, 0) for use in Spent}

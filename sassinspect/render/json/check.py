"""The `check` document."""

from sassinspect.check.outcomes import Checked
from sassinspect.model.kernel import Kernel
from sassinspect.render.json.documents import Json, evidence_json
from sassinspect.render.text.check import Findings, summary


def check_json(checked: Checked, findings: Findings) -> Json:
    names = checked.survey.names
    return {
        "status": checked.status.value,
        "summary": summary(checked),
        "rules": [
            {"rule": rule, "status": status.value, "reason": reason}
            for rule, status, reason, *_ in checked.whole
        ],
        "kernels": (
            {
                "name": kernel.name,
                "display_name": names[kernel.name],
                "arch": kernel.arch,
                "file": kernel.file,
                "launches": [launch.id for launch in kernel.launches],
                "verdict": kernel.verdict.value,
                "status": checked.status_of(kernel).value,
                "rules": [
                    {
                        "rule": outcome.rule,
                        "status": outcome.status.value,
                        "reason": outcome.reason,
                        "evidence": evidence_json(outcome.locations),
                    }
                    for outcome in outcomes
                ],
                "findings": _findings_json(kernel, findings),
            }
            for kernel, outcomes in checked.outcomes.items()
        ),
    }


def _findings_json(kernel: Kernel, findings: Findings) -> list[Json] | None:
    if kernel not in findings:
        return None
    from sassinspect.render.json.explain import findings_json

    return findings_json(kernel, findings[kernel])

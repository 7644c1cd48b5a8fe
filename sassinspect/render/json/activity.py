"""The `watch` document."""

from collections.abc import Sequence

from sassinspect.model.activity import Snapshot
from sassinspect.render.json.documents import SCHEMA, Json
from sassinspect.render.text.activity import rounded, timestamp


def snapshot_json(snapshot: Snapshot, warnings: Sequence[str]) -> Json:
    gpus = [
        {
            "index": gpu.number,
            "name": gpu.name,
            "percent": rounded(gpu),
            "processes": None if gpu.processes is None else [each._asdict() for each in gpu.processes],
        }
        for gpu in snapshot.gpus
    ]
    return {
        "schema": SCHEMA,
        "time": timestamp(snapshot),
        "seconds": round(snapshot.seconds, 3),
        "gpus": gpus,
        "warnings": list(warnings),
    }

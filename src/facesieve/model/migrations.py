"""Converting the parts of an older model file to the current format."""

from typing import Any

_VERIFIER_FIELDS = {"carry": "previous_score_weight", "thinning": "merge_first"}
_NEIGHBOURHOOD_FIELDS = {"reach": "max_distance"}

# For each kind of part, the fields that format 2 renamed.
_RENAMED_IN_FORMAT_2 = {
    "detector": {"roll_reach": "covered_roll"},
    "component": {"reach_x": "radius_x", "reach_y": "radius_y"},
    "components": {"reach": "search_radius", "level_reach": "level_radius"},
    "sieve": {"floors": "exit_offsets", "slopes": "exit_slopes", "relief": "threshold_drop"},
    "window-stage": {"reach": "search_radius"},
    "cluster-merge": _NEIGHBOURHOOD_FIELDS,
    "maximum-merge": _NEIGHBOURHOOD_FIELDS,
    "overlap-merge": {"max_turn": "max_roll_difference"},
    "template": _VERIFIER_FIELDS,
    "verifier": _VERIFIER_FIELDS,
}


def migrated(kind: str, fields: dict[str, Any], version: int) -> dict[str, Any]:
    """Give the fields of a part from a file of format `version` their current names and meanings."""
    if kind == "detector" and "label" in fields:
        fields["labels"] = (fields.pop("label"),)
    if kind == "detector" and version < 2:
        fields["calibrates_other_shapes"] = True
    if kind in ("template", "verifier") and version < 2:
        fields["max_change"] = 2.0
    renamed = _RENAMED_IN_FORMAT_2.get(kind, {}) if version < 2 else {}
    return {renamed.get(name, name): value for name, value in fields.items()}

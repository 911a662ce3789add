"""What a study asks of a site, in plain words."""

import textwrap
from collections.abc import Mapping

from fednas.deploy.agreement import differences, fingerprint
from fednas.privacy.budget import meaning
from fednas.study import Study

_NAMED = 40  # columns
_GOALS = {"reconstruct": "to reconstruct rows", "detect": "to detect unusual rows"}


def describe(study: Study, more: Mapping[str, list[str]] = {}) -> str:
    sites = ", ".join(card.name for card in study.roster) or "none yet"
    fewest = study.min_sites or len(study.roster)
    columns = [repr(column.name) for column in study.columns]  # repr disarms terminal escapes
    if len(columns) > _NAMED:
        columns[_NAMED:] = [f"and {len(columns) - _NAMED} more"]
    inputs = study.image.describe() if study.image else ", ".join(columns)
    goal = _GOALS.get(str(study.task), f"to {study.task} {study.target!r}")
    sections = {
        f"Study {study.name}": [
            f"It searches for a network {goal}, from {inputs}.",
            *([f"It runs the space {study.space!r} as installed here."] if study.space else []),
            f"Sites: {sites}.",
            f"Coordinator: {study.address}.",
        ],
        "What leaves a site": [
            "Counts and histograms of each column, statistics of columns together and of the "
            "values inside a network, updates to its weights, and scores of candidate networks. "
            "No row is sent.",
            f"All of it is masked: the coordinator can read only sums over {fewest} sites"
            f"{' or more' if study.min_sites else ''}, less any that collude with it.",
            *_groups(study),
            "When something fails, a code. The error's text stays at the site.",
        ],
        "Who gets what": [
            "The coordinator gets those sums, the model and the report. Sites see what it asks, "
            "which holds the pooled statistics and the weights, and get the final model.",
            "The names of columns, categories and classes are public: they stand in the study.",
        ],
        "What can still be revealed": _risks(study),
        **more,
    }
    lines = []
    for title, points in sections.items():
        lines.append(title)
        lines += [
            textwrap.fill(p, 96, initial_indent="  - ", subsequent_indent="    ") for p in points
        ]
    return "\n".join([*lines, "", f"Fingerprint: {fingerprint(study)}"])


def _groups(study: Study) -> list[str]:
    if (count := study.site_groups) == 1:
        return []
    groups = (", ".join(card.name for card in study.roster[at::count]) for at in range(count))
    return [
        f"It can also read the sum over each of these groups: {'; '.join(groups)}. So the others "
        "of its own group, together with the coordinator, could read what a site sends."
    ]


def _risks(study: Study) -> list[str]:
    risks = [
        "This study has NO differential privacy. A sum can show what one site or one row alone "
        "holds, such as a rare class, and so can the model. A coordinator that crafts its "
        "requests can extract rows."
        if study.epsilon is None
        else meaning(study.epsilon, study.delta, person=bool(study.group))
    ]
    if study.min_sites and study.min_sites < len(study.roster):
        risks.append(
            f"The run goes on with {study.min_sites} sites when others are absent, and the "
            "coordinator says who is. The difference between sums with and without a site reveals "
            "that site's counts and scores, and roughly its update."
        )
    risks.append(
        "A site could send false updates unnoticed. The protocol has had no outside audit."
    )
    return risks


def changes(before: Study, after: Study) -> list[str]:
    """What someone who approved `before` should know of `after`."""
    notes = []
    if keys := differences(before, after):
        notes.append(f"This replaces the approved study, and differs in: {', '.join(keys)}.")
    if gone := [card.name for card in before.roster if card not in after.roster]:
        notes.append(
            f"Gone from the roster, or with other keys: {', '.join(gone)}. The difference between "
            "sums with and without a site reveals its counts and scores, and roughly its update."
        )
    return notes

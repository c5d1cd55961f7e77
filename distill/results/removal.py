"""Taking a condition out of a study."""

from dataclasses import asdict

from distill.errors import UserError
from distill.files import remove, write_json
from distill.results import pending
from distill.results.records import Condition
from distill.results.study import Study


def remove_condition(study: Study, name: str) -> list[str]:
    """Returns what was done, in sentences. The store stays, since other conditions and studies may use its lessons."""
    with study.lock():
        conditions = study.conditions()
        found = [one for one in conditions if one.folder == name] or [one for one in conditions if one.name == name]
        if not found and pending.withdraw(study.folder, name):
            return [f"Removed the job {name}, which had not trained."]
        if not found:
            names = ", ".join(map(repr, dict.fromkeys(one.name for one in conditions)))
            raise UserError(f"The study has no condition {name!r}. It has: {names or 'none'}.")
        if len(found) > 1:
            raise UserError(f"Several sections have {name!r}. Name one of: {', '.join(one.folder for one in found)}.")

        [gone] = found
        section = [one for one in conditions if one is not gone and one.section == gone.section]
        if all(_is_reference(study, one) for one in section):  # Nothing is left for these to be compared with.
            found, section = found + section, []
        lines = [f"Removed {one.name} ({one.folder})." for one in found]
        for one in found:
            remove(study.folder / "conditions" / one.folder)
            remove(study.folder / "tensorboard" / one.folder)
            users = [other.name for other in conditions if other not in found and _loads_a_model_of(one, other)]
            if users:
                lines.append(f"Its models stay, as the teacher of {', '.join(users)}.")
            else:
                remove(study.folder / "models" / one.folder)
        for one in section:
            if one.format_version > 1 and gone.name in (one.baseline, *one.baselines):
                one.baseline = None if one.baseline == gone.name else one.baseline
                one.baselines = [other for other in one.baselines if other != gone.name]
                write_json(study.folder / "conditions" / one.folder / "condition.json", asdict(one))
    return lines


def _is_reference(study: Study, condition: Condition) -> bool:
    return {result.role for result in study.results(condition)} == {"reference"}


def _loads_a_model_of(owner: Condition, other: Condition) -> bool:
    return f"models/{owner.folder}/" in str(other.settings.get("teacher.path")).replace("\\", "/")

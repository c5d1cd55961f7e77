"""From the cells of a column of labels, or of another model's answers, to a task's labels."""

from distill.data.labels.answered import AnsweredLabels, Reader
from distill.data.labels.classes import Labels
from distill.data.labels.other_tasks import LabelSets, NumberLabels
from distill.data.table_files import TableFiles
from distill.tasks.task import task_named


def labels_for(files: TableFiles, read: Reader) -> Labels:
    if files.answer_column:
        return AnsweredLabels(files, read)
    by_task = {kind.task: kind for kind in (Labels, LabelSets, NumberLabels)}
    return by_task[task_named(files.task or "classification")](files)

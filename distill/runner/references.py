"""The simple models that a study shows by itself, so that a reader sees what its students have to beat."""

from dataclasses import replace

import torch

from distill.plan import strategies
from distill.plan.job import Job, Listing
from distill.plan.lessons import CLEAN, Examples, Learner
from distill.plan.names import loss_named
from distill.plan.optimizer import Optimizer
from distill.plan.settings import Runtime, Search, Trainer
from distill.plan.setup import Setup
from distill.recipe import Recipe


def reference_jobs(job: Job) -> list[Job]:
    """They depend only on the data and on which labels the student gets, so a study's conditions share them."""
    wanted = [strategies.majority]
    if job.linear_reference and job.data.texts is not None:
        wanted.append(strategies.linear)
    examples = Examples(job.setup.student.examples.pool, job.setup.student.examples.count)
    unused = Recipe(torch.nn.Identity), Optimizer(Recipe(torch.optim.SGD)), Trainer()
    learner = Learner("reference", "reference", *unused, examples, view=CLEAN)
    setup = Setup(learner, learner, loss_named(job.data.task.label_loss, "label_loss"), [])
    about_data = ("dataset", "student_examples.pool", "student_examples.count")
    settings = {key: value for key, value in job.listing.settings.items() if key.startswith(about_data)}
    common = replace(
        job, setup=setup, splitting=replace(job.splitting, select=False), search=Search(), runtime=Runtime(), call=""
    )
    return [
        replace(
            common,
            strategy=strategy,
            listing=Listing(name, name, job.listing.experiment, settings=settings, named=True),
        )
        for strategy in wanted
        if (name := strategy.__name__) != job.listing.strategy
    ]

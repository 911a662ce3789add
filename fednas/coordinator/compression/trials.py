"""The finalists train, fold by fold, and one is chosen on the rows that each left out."""

from collections.abc import Sequence

from pydantic import Field

from fednas.compression import inputs
from fednas.compression.cuts import Cuts
from fednas.compression.shrinker import Shrinker
from fednas.compression.size import file_bytes, fits, only_rounded
from fednas.coordinator.compression.teaching import Student, Teaching
from fednas.coordinator.compression.tolerance import Tolerance
from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.outcome import Trial
from fednas.coordinator.progress import Deadline, Note, Rounds, Stint
from fednas.evolution.genome import Genome
from fednas.model import TrainedModel
from fednas.records import Record
from fednas.requests.compression import Activity
from fednas.study import Study
from fednas.tasks.scores import Scores

_TRAINING_TIME = 0.8  # of what is left; the rest is for the check


class Trials(Record):
    genomes: list[Genome]
    students: list[list[Student]] = Field(default_factory=list)  # by fold, then by genome
    stint: Stint = Field(default_factory=Stint)

    def enter(self, teacher: TrainedModel, activities: dict[str, Activity]) -> None:
        """Each fold ranks units on its own training rows, so no score is flattered by that."""
        shrinker, fold = Shrinker(teacher, activities), len(self.students)
        self.students.append([Student.of(shrinker.cut(one), fold) for one in self.genomes])

    def train(
        self,
        teachers: Sequence[TrainedModel],
        teaching: Teaching,
        recipe: Recipe,
        rounds: int,
        deadline: Deadline,
    ) -> Rounds:
        for fold in range(len(self.students), len(teachers)):
            if deadline.passed():
                break
            self.enter(teachers[fold], teaching.survey(teachers[fold], fold))
            yield Note()
        pairs = [(one, teachers[fold]) for fold, own in enumerate(self.students) for one in own]
        for before in self.stint.turns(rounds, deadline.share(_TRAINING_TIME)):
            teaching.teach(pairs, recipe, 1 - before)
            yield Note(self.stint.done)

    def student(self, trial: int) -> Student | None:
        """The first fold's, by its place among those that `check` gives. Rounding has none."""
        return self.students[0][trial - 1] if trial else None

    def check(
        self, teachers: Sequence[TrainedModel], teaching: Teaching, rows: int, study: Study
    ) -> tuple[Scores, list[Trial]]:
        """One round: the original's scores and each finalist's, after one for plain 8 bits."""
        teachers = teachers[: len(self.students)]
        groups = [teachers, [only_rounded(teacher, 8) for teacher in teachers]]
        for students in zip(*self.students, strict=True):
            groups += [[one.cut for one in students], [one.model() for one in students]]
        results = teaching.score(groups, rows)
        tolerance = Tolerance.of(study)
        genomes = [Cuts.of(teachers[0].network).uniform(bits=8), *self.genomes]
        rounds = [0, *(int(student.optimiser.steps) for student in self.students[0])]
        return results[0], [
            Trial(
                genome=genome,
                rounds=count,
                file_bytes=file_bytes(model, study),
                macs=inputs.macs(model),
                untrained=untrained,
                validation=scores,
                within_limits=fits(model, study),
                within_tolerance=tolerance.admits(scores, results[0]),
            )
            for genome, count, (model, *_), untrained, scores in zip(
                genomes, rounds, groups[1::2], results[::2], results[1::2], strict=True
            )
        ]


def best(trials: Sequence[Trial], *, forced: bool) -> int | None:
    """The smallest within the tolerance; or, if the original breaks a limit, the least harmed."""
    within = [at for at, one in enumerate(trials) if one.within_limits]
    if good := [at for at in within if trials[at].within_tolerance]:
        return min(good, key=lambda at: (trials[at].file_bytes, trials[at].macs))
    return min(within, key=lambda at: trials[at].validation.loss) if forced else None

"""From a config to a plan. This is a pure function, and it loads no JAX."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from parallel_lm.config import Config
from parallel_lm.config.components import (
    RunConfig,
    SuiteConfig,
    SyntheticTextConfig,
    TranslatorConfig,
)
from parallel_lm.config.evaluation import EvaluationConfig
from parallel_lm.config.templates import NAMES, TAGS
from parallel_lm.report.design import PlannedArm, PlannedRun
from parallel_lm.runtime.files import Path, absolute
from parallel_lm.study.arms import Arm, comparisons_of, outdated_keys, seeds_of
from parallel_lm.study.corpora import plan_corpora
from parallel_lm.study.first_stages import stage_identities
from parallel_lm.study.history import History
from parallel_lm.study.plan import Plan, run_folder, step_id, with_needs
from parallel_lm.study.starts import first_arms, start_entry, start_names, start_warnings
from parallel_lm.study.steps import (
    Evaluate,
    EvaluateStart,
    Posttrain,
    Prepare,
    Report,
    Step,
    Synthesize,
    Train,
)

AnyStep = TypeVar("AnyStep", bound=Step)


def make_plan(config: Config, current: Sequence[Arm], study: Path, history: History) -> Plan:
    """`current` are the config's arms. Those that only the folder has stay in the plan: they are
    not trained further, but their finished runs are scored like the others and reported."""
    earlier, names = history.plan, [arm.name for arm in current]
    earlier_arms = [entry for entry in earlier.arms if not entry.is_untrained]
    entries = {arm.name: arm.entry for arm in current}
    entries |= {entry.name: entry for entry in earlier_arms if entry.name not in names}
    earlier_seeds = {entry.name: [run.seed for run in entry.runs] for entry in earlier_arms}
    trained = [
        entry.name
        for entry in earlier_arms
        if entry.name in earlier.inputs
        and any(run_folder(entry.name, run.seed) in history.started for run in entry.runs)
    ]
    finished = {e.name for e in earlier_arms if any(r.folder in history.finished for r in e.runs)}
    configs = _configs_in_order(current, history, {*trained, *finished})
    corpora, inputs = plan_corpora(config, configs, trained, study, history)
    languages = tuple(sorted({code for own in configs.values() for code in own.languages}))
    suite = SuiteConfig.of(current[0].config).replace(languages=languages)

    planner = _RunPlanner(config, suite, study, history)
    starts = start_names(configs)
    for start, arm in first_arms(starts).items():
        entries[start] = planner.add_start(start, configs[arm])
    for arm, own in configs.items():
        wanted = seeds_of(config) if arm in names else []
        runs = [
            planner.add_run(arm, own.replace(seed=seed), corpora[arm], seed in wanted)
            for seed in dict.fromkeys([*wanted, *earlier_seeds.get(arm, [])])
        ]
        entries[arm] = entries[arm].replace(runs=tuple(runs))

    baseline = earlier.baseline if earlier.baseline in finished - set(names) else names[0]
    comparisons = tuple(comparisons_of(config.study, list(entries.values()), baseline, starts))
    evaluations = [step for _, step in sorted(planner.evaluations, key=lambda entry: entry[0])]
    report = Report(
        name="report",
        folder=str(study),
        needs=tuple(dict.fromkeys(step.name for step in evaluations)),
        comparisons=comparisons,
        evaluations=tuple(sorted({step_id(step, study) for step in evaluations})),
        corpora=tuple({corpora[arm].name: corpora[arm] for arm in configs}.values()),
    )
    plan = Plan(
        arms=tuple(entries.values()),
        comparisons=comparisons,
        baseline=baseline,
        inputs=inputs,
        steps=tuple(with_needs([*corpora.values(), *planner.steps.values(), report], "report")),
    )
    warnings, own_corpora = (
        [*_warnings(plan), *start_warnings(configs)],
        {inputs[name].corpus for name in names},
    )
    for name in sorted(finished & configs.keys() - set(names)):
        is_same_corpus = inputs[name].corpus in own_corpora
        if keys := outdated_keys(config, Arm(entries[name], configs[name]), study, is_same_corpus):
            warnings.append(
                f"{name} was trained by an earlier command with other settings, so a Δ with it "
                f"also measures: {', '.join(keys)}."
            )
    return plan.replace(warnings=tuple(warnings))


def _configs_in_order(
    current: Sequence[Arm], history: History, kept: set[str]
) -> dict[str, Config]:
    """Shared work goes to the folder of the first arm that needs it. So that it stays there, arms
    keep the order in which they were added. A new synthetic arm comes after its possible base."""
    new = sorted(current, key=lambda arm: arm.config.mixture.protocol == "synthetic")
    given, evaluation = {arm.name: arm.config for arm in new}, current[0].config.evaluation
    earlier = {
        arm: inputs.config.replace(evaluation=evaluation)
        for arm, inputs in history.plan.inputs.items()
        if arm in kept or arm in given
    }
    return earlier | given


def origin_of(config: Config, stores: Sequence[str]) -> dict[str, Any]:
    """The config as a run folder records it: with the places of the stores that it trained on."""
    corpus = config.corpus.replace(stores=tuple(str(absolute(store)) for store in stores))
    return config.replace(corpus=corpus).model_dump(mode="json")


def translation_suite(suite: SuiteConfig) -> SuiteConfig:
    benchmarks = {n: b for n, b in suite.evaluation.benchmarks.items() if b.task == "translation"}
    return suite.replace(evaluation=EvaluationConfig(benchmarks=benchmarks))


class _RunPlanner:
    """Plans runs one after another, and reuses an equal step wherever there is one."""

    def __init__(self, base: Config, suite: SuiteConfig, study: Path, history: History) -> None:
        self._base, self._suite, self._study, self._history = base, suite, study, history
        self.steps: dict[str, Step] = {}
        self.evaluations: list[tuple[int, Evaluate]] = []
        """Those that the report needs, each with its seed."""
        self._by_identity: dict[str, Step] = {}
        self._by_first_stages: dict[str, Train] = {}
        self._started_by_arm = collections.defaultdict[str, list[str]](list)
        for folder, run in history.started.items():
            self._started_by_arm[_without_seed(folder)].append(str(run.path))

    def add_run(self, arm: str, config: Config, corpus: Prepare, is_wanted: bool) -> PlannedRun:
        """A run that is not wanted is one of an earlier command. Nothing is trained for it."""
        label, translator = f"{arm}-seed{config.seed}", None
        stores, needs = corpus.stores, corpus.name
        if self._needs_synthesis(config):
            text = self._synthesis(arm, config, corpus, is_wanted)
            assert text.store
            stores, needs, translator = (*stores, text.store.folder), text.name, text.translator
        folder = run_folder(arm, config.seed)
        train = self._train(label, arm, config, stores, needs, folder, is_wanted)
        milestones = {round(part * config.steps) for part in config.checkpoints.milestones}
        results = "results" if self._relative(train.folder) == folder else f"results-{arm}"
        evaluate = Evaluate(
            name=f"evaluate-{label}",
            needs=(train.name,) * is_wanted,
            blame=f"arm {arm}",
            folder=f"{train.folder}/{results}",
            suite=self._suite.replace(translation=config.translation),
            devices=config.devices,
            model=train.folder,
            checkpoints=tuple(sorted(milestones | {config.steps})),
            stores=corpus.stores * is_wanted,
            context=config.context,
        )
        if is_wanted or self._relative(train.folder) in self._history.finished:
            evaluate = self._add(evaluate)
            if is_wanted and not evaluate.needs:
                # It was planned for a dropped arm, and so would leave this arm's corpus unchecked.
                evaluate = evaluate.replace(needs=(train.name,), stores=corpus.stores)
                self.steps[evaluate.name] = self._by_identity[evaluate.identity] = evaluate
            self.evaluations.append((config.seed, evaluate))
        return PlannedRun(
            seed=config.seed,
            folder=self._relative(train.folder),
            results=Path(evaluate.folder).name,
            translator=translator and self._relative(translator),
        )

    def add_start(self, name: str, config: Config) -> PlannedArm:
        assert config.train.init
        entry = start_entry(name, config)
        step = EvaluateStart(
            name=f"evaluate-{name}",
            blame=f"arm {name}",
            folder=f"{self._study}/{entry.runs[0].folder}/results",
            suite=self._suite.replace(translation=config.translation),
            devices=config.devices,
            model=config.train.init,
            checkpoints=(0,),
            config=RunConfig.of(config),
            continued_by=tuple(
                str(run.path)
                for run in self._history.started.values()
                if run.config.train.init == config.train.init
            ),
        )
        self.evaluations.append((-1, self._add(step)))  # It goes before the runs of any seed.
        return entry

    def _relative(self, folder: str) -> str:
        return folder.removeprefix(f"{self._study}/")

    def _add(self, step: AnyStep) -> AnyStep:
        same = self._by_identity.setdefault(step.identity, step)
        assert isinstance(same, type(step))
        self.steps[same.name] = same
        return same

    def _train(
        self,
        label: str,
        arm: str,
        config: Config,
        stores: tuple[str, ...],
        needs: str,
        folder: str,
        is_wanted: bool,
    ) -> Train:
        shares_text = len(stores) == 1 or stores == config.corpus.stores  # Synthesis is per seed.
        step = Train(
            name=f"train-{label}",
            needs=(needs,),
            blame=f"arm {arm}",
            folder=f"{self._study}/{folder}",
            config=RunConfig.of(config),
            stores=stores,
            origin=origin_of(config, stores),
            runs_of_arm=tuple(self._started_by_arm[_without_seed(folder)]) * shares_text,
        )
        stages, started = stage_identities(step), self._history.started.get(folder)
        if started:  # It goes on as it began, wherever else its weights could come from now.
            own = started.config.train
            if own.branch_from and own.branch_step and stages:
                step = step.replace(branch=(own.branch_from, own.branch_step))
        elif step.identity in self._by_identity:
            return self._add(step)
        elif shared := [key for key in stages if key in self._by_first_stages]:
            parent = self._by_first_stages[shared[-1]]
            is_ready = self._relative(parent.folder) in self._history.finished
            needed = (needs,) if is_ready else (needs, parent.name)
            step = step.replace(branch=(parent.folder, stages[shared[-1]]), needs=needed)
        if is_wanted or folder in self._history.finished:
            self._by_identity.setdefault(step.identity, step)
            for key, end in stages.items():
                if not step.branch or end > step.branch[1]:
                    self._by_first_stages.setdefault(key, step)
        self.steps[step.name] = step
        return step

    def _needs_synthesis(self, config: Config) -> bool:
        corpus = config.corpus
        if corpus.stores:
            has_text = corpus.stores in self._history.synthetic_stores
        else:
            has_text = any(source.origin == "synthetic" for source in corpus.sources.values())
        return config.mixture.protocol == "synthetic" and not has_text

    def _synthesis(self, arm: str, config: Config, corpus: Prepare, is_wanted: bool) -> Synthesize:
        """Lets a translator write the arm's text: the config's, or else the study's own."""
        label = f"{arm}-seed{config.seed}"
        place = f"synthesis/seed{config.seed}" if arm == "synthetic" else f"synthesis/{label}"
        folder, stores = f"{self._study}/{place}", corpus.stores
        own = None
        if not config.synthesis.translator:
            own = self._own_translator(arm, config, corpus, place, is_wanted)
        text = Synthesize(
            name=f"synthesize-{label}",
            needs=((own or corpus).name,),
            blame=f"arm {arm}",
            folder=f"{folder}/text",
            config=SyntheticTextConfig.of(config),
            translator=own.folder if own else None,
            stores=stores,
            store=Prepare(
                config=corpus.config, folder=f"{folder}/corpus", tokenizer_from=stores[0]
            ),
        )
        return self._add(text)

    def _own_translator(
        self, arm: str, config: Config, corpus: Prepare, place: str, is_wanted: bool
    ) -> Posttrain:
        """Trains the arm on real pairs, and makes a translator of that model."""
        label, folder, stores = f"{arm}-seed{config.seed}", f"{self._study}/{place}", corpus.stores
        unused = self._base.mixture.model_dump(include={"translated", "code_switched"})
        real = config.replace(mixture=config.mixture.replace(protocol="standard", **unused))
        base = self._train(
            f"{label}-base", arm, real, stores, corpus.name, f"{place}/base", is_wanted
        )
        translator = self._add(
            Posttrain(
                name=f"posttrain-{label}",
                needs=(base.name,),
                blame=f"arm {arm}",
                folder=f"{folder}/translator",
                config=TranslatorConfig.of(real),
                base=base.folder,
                stores=stores,
                origin=origin_of(real, stores),
            ),
        )
        suite = translation_suite(self._suite).replace(translation=config.translation)
        if is_wanted and suite.evaluation.benchmarks:
            evaluate = Evaluate(
                name=f"evaluate-{label}-translator",
                needs=(translator.name,),
                blame=f"arm {arm}",
                folder=f"{translator.folder}/results",
                suite=suite,
                devices=config.devices,
                model=translator.folder,
            )
            self.evaluations.append((config.seed, self._add(evaluate)))
        return translator


def _without_seed(folder: str) -> str:
    return folder.rpartition("-seed")[0]


def _warnings(plan: Plan) -> Iterator[str]:
    for name, inputs in plan.inputs.items():
        if inputs.is_late:
            yield (
                f"The shared tokenizer was learnt before {name} was added, and has not seen all of "
                "its sources. A new folder would learn it from the sources of all arms."
            )
    places = {arm.name: {(run.folder, run.results) for run in arm.runs} for arm in plan.arms}
    for first, second in plan.comparisons:
        if places[first] & places[second]:
            yield f"{first} and {second} train and score alike, so they share their runs."
        if first in plan.inputs and second in plan.inputs:
            yield from _prompt_warnings({arm: plan.inputs[arm].config for arm in (first, second)})


def _prompt_warnings(compared: dict[str, Config]) -> Iterator[str]:
    """A translation prompt favours the arm that was trained on it."""
    prompts = {_as_written(config.translation.prompt) for config in compared.values()}
    suite = translation_suite(SuiteConfig.of(next(iter(compared.values()))))
    if len(prompts) > 1 or not suite.evaluation.benchmarks:
        return
    for (arm, config), (other, others) in itertools.permutations(compared.items()):
        only_own = {*config.mixture.pairs.templates} - {*others.mixture.pairs.templates}
        if config.train.init and TAGS in only_own:  # A released model has names in place of tags.
            only_own |= {NAMES} - {*others.mixture.pairs.templates}
        if prompts <= only_own:
            yield (
                f"{arm} and {other} were trained with different templates, and both are asked to "
                f"translate with that of {arm}, which favours it. Set translation.prompt=own to "
                "ask each with its own."
            )


def _as_written(prompt: str) -> str:
    return NAMES if prompt == "names" else prompt

"""Times maskwright beside llguidance, xgrammar and glrmask, on JSON Schemas, grammars and regexes.

    git clone https://github.com/guidance-ai/jsonschemabench ../jsonschemabench
    make bench ARGS="../jsonschemabench --count 100"

Each engine has one thread in a process of its own. The engines take turns at each case, and keep their
caches from case to case, as in a server. An engine passes a case if it allows every valid text and no
invalid one; glrmask does not read GBNF, and gets a regex as a Lark terminal.

Times are wall-clock, taken from Python, on the first valid text:

  first mask  from the text of the grammar to the first filled mask
  step        accepting a token and filling the next mask
  warm step   the same steps again, on a new matcher of the same compiled grammar
  request     the first mask and all the steps

Schemas are timed only if every engine passes them, so a timeout drops an engine's slowest cases.
"""

import argparse
import gc
import json
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import metadata, util
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np
from contenders import ENGINES, Compiler, Decoder

from support import workloads

DEFAULT_ENGINES = ["maskwright", "llguidance", "xgrammar-lazy", "glrmask"]
OUTCOMES = ["passed", "refused", "rejected valid", "accepted invalid", "timed out", "crashed"]
MEASURES = ["first mask", "step", "warm step", "request"]
REGEXES = {
    "email": (r"[a-z0-9._%+-]{1,64}@([a-z0-9-]{1,63}\.){1,4}[a-z]{2,12}", "ada.lovelace@mail.example.org"),
    "timestamp": (r"[0-9]{4}-[01][0-9]-[0-3][0-9]T[0-2][0-9](:[0-5][0-9]){2}Z", "2031-03-14T09:26:53Z"),
    "csv": (r'([0-9]+,"[^"\n]{1,80}",(yes|no)\n){1,20}', '17,"Keyboard, tenkeyless, größer",yes\n' * 8),
    "sentences": (r"([A-Z][a-z]*( [a-z]+){2,20}[.?!] ?){1,10}", "The committee met on a rainy morning. " * 8),
}


class Task(NamedTuple):
    name: str
    kind: str
    source: str
    valid: list[str]
    invalid: list[str]


class Result(NamedTuple):
    outcome: str
    # The microseconds of each of MEASURES, if the case passed.
    samples: Sequence[np.ndarray] = ()


def schema_tasks(data: Path, count: int) -> list[Task]:
    folder = data / "maskbench" / "data"
    cases = workloads.load_cases(folder if folder.is_dir() else data, count)
    return [
        Task(case.name, "json_schema", json.dumps(case.schema), case.valid, case.invalid)
        for case in cases
        if case.valid
    ]


def grammar_tasks() -> list[Task]:
    tasks = []
    for path in sorted(Path(__file__).with_name("grammars").iterdir()):
        if path.suffix in (".gbnf", ".lark"):
            # Engines differ on whether ignored text may come last, so the final newline goes.
            source, text = path.read_text("utf-8"), path.with_suffix(".txt").read_text("utf-8").rstrip()
            tasks.append(Task(path.name, path.suffix[1:], source, [text], [text + ")"]))
    for name, (pattern, text) in REGEXES.items():
        tasks.append(Task(f"{name} regex", "regex", pattern, [text], [text + ")"]))
    return tasks


class Referee:
    """Judges and times one engine, inside that engine's process."""

    def __init__(self, engine: str, vocabulary: str) -> None:
        encoding, stop = workloads.load_vocabulary(vocabulary)
        self.encode, self.stop = encoding.encode_ordinary, stop[0]
        self.bitmask = np.zeros((1, -(-encoding.n_vocab // 32)), np.int32)
        self.compile: Compiler = ENGINES[engine](encoding, stop, self.bitmask)

    def allows(self, token: int) -> bool:
        return bool(self.bitmask.item(token >> 5) >> (token & 31) & 1)

    def may_stop(self, decoder: Decoder) -> bool:
        return decoder.is_complete() if decoder.is_complete else self.allows(self.stop)

    def time_steps(self, decoder: Decoder, tokens: list[int]) -> list[int] | None:
        """Each step's nanoseconds, or None if a mask forbids the text. The first mask is already filled."""
        fill, accept, steps = decoder.fill, decoder.accept, []
        for token in tokens:
            if not self.allows(token):
                return None
            began = perf_counter_ns()
            is_accepted = accept(token)
            fill()
            steps.append(perf_counter_ns() - began)
            if not is_accepted:
                return None
        return steps if self.may_stop(decoder) else None

    def accepts(self, decoder: Decoder, text: str) -> bool:
        """Fills only the last mask, so that untimed texts do little to warm an engine's caches."""
        if not all(map(decoder.accept, self.encode(text))):
            return False
        decoder.fill()
        return self.may_stop(decoder)

    def run(self, task: Task) -> Result:
        tokens = self.encode(task.valid[0])
        began = perf_counter_ns()
        start = self.compile(task.kind, task.source)
        decoder = start()
        decoder.fill()
        first = perf_counter_ns() - began
        steps = self.time_steps(decoder, tokens)
        decoder = start()
        decoder.fill()
        warm = steps and self.time_steps(decoder, tokens)
        if not warm or not all(self.accepts(start(), text) for text in task.valid[1:]):
            return Result("rejected valid")
        if any(self.accepts(start(), text) for text in task.invalid):
            return Result("accepted invalid")
        return Result("passed", [np.array(x) / 1e3 for x in ([first], steps, warm, [first + sum(steps)])])


def serve(engine: str, vocabulary: str, parent: Connection) -> None:
    referee = Referee(engine, vocabulary)
    # What an engine sets up once, on its first grammar, is not charged to the first case.
    schema = '{"type": "array", "items": {"type": "string"}}'
    referee.run(Task("start-up", "json_schema", schema, ['["ready"]'], []))
    # Engines log each grammar or token that they refuse.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    gc.disable()
    parent.send("ready")
    while True:
        task = parent.recv()
        try:
            result = referee.run(task)
        except Exception:
            result = Result("refused")
        gc.collect(0)
        parent.send(result)


class Worker:
    """An engine's process, started when needed: again after a crash or a timeout."""

    def __init__(self, engine: str, vocabulary: str, timeout: float) -> None:
        self.engine, self.vocabulary, self.timeout = engine, vocabulary, timeout
        self.process: multiprocessing.process.BaseProcess | None = None

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(self.engine, self.vocabulary, theirs), daemon=True)
        self.process.start()
        theirs.close()
        try:
            self.pipe.recv()
        except EOFError:
            sys.exit(f"{self.engine} did not start; leave it out with --engines")

    def run(self, task: Task) -> Result:
        if self.process is None:
            self.start()
        try:
            self.pipe.send(task)
            if self.pipe.poll(self.timeout):
                return self.pipe.recv()
            outcome = "timed out"
        except (EOFError, ConnectionError):
            outcome = "crashed"
        self.process.kill()
        self.process.join()
        self.process = None
        return Result(outcome)


def run_tasks(workers: list[Worker], tasks: list[Task]) -> list[dict[str, Result]]:
    results = []
    for done, task in enumerate(tasks, 1):
        results.append({worker.engine: worker.run(task) for worker in workers})
        if sys.stderr.isatty():
            print(f"{done} of {len(tasks)}", end="\r", file=sys.stderr)
    return results


def print_table(title: str, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    def show(cell: object) -> str:
        return f"{cell:,.{int(cell < 100)}f}" if isinstance(cell, float) else str(cell)

    print(f"\n{title}\n")
    for row in (header, ["---"] + ["--:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(map(show, row))} |", flush=True)


def report_schemas(engines: list[str], results: list[dict[str, Result]]) -> dict[str, dict[str, np.ndarray]]:
    """Prints the tables, and returns the samples by measure and engine."""
    counts = [Counter(case[engine].outcome for case in results) for engine in engines]
    rows = [[outcome, *(count[outcome] for count in counts)] for outcome in OUTCOMES]
    print_table(f"Outcomes of {len(results)} schemas that have a valid instance:", ["", *engines], rows)
    common = [case for case in results if all(result.samples for result in case.values())]
    if not common:
        print("\nNo schema passed on every engine, so there is nothing to time.")
        return {}
    samples, rows = {}, []
    for index, measure in enumerate(MEASURES):
        columns = [np.concatenate([case[engine].samples[index] for case in common]) for engine in engines]
        samples[measure] = dict(zip(engines, columns, strict=True))
        rows.append([f"{measure} mean", *(column.mean() for column in columns)])
        for rank in (50, 90, 99, 99.9) if "step" in measure else (50, 90, 99):
            rows.append([f"{measure} p{rank}", *(np.percentile(column, rank) for column in columns)])
    steps = len(samples["step"][engines[0]])
    print_table(f"Microseconds, on the {len(common)} that all pass ({steps:,} steps):", ["", *engines], rows)
    return samples


def report_grammars(tasks: list[Task], results: list[dict[str, Result]]) -> None:
    header = ["first mask", "step mean", "step p50", "step p99", "warm step mean", "request"]
    rows = []
    for task, case in zip(tasks, results, strict=True):
        for engine, result in case.items():
            cells = [result.outcome] + [""] * (len(header) - 1)
            if result.samples:
                first, steps, warm, request = result.samples
                cells = [first[0], steps.mean(), *np.percentile(steps, (50, 99)), warm.mean(), request[0]]
            rows.append([f"{task.name}, {engine}", *cells])
    print_table("Microseconds, on one text for each grammar:", ["", *header], rows)


def plot(samples: dict[str, dict[str, np.ndarray]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, which keeps the file small, and the same figures make the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "compare", "font.size": 9})
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = {"step": (10, 50, 90, 99, 99.9), "first mask": (10, 50, 90, 99)}
    for axes, (measure, ticks) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        # Even steps on a logit axis, which gives the tail room.
        odds = np.geomspace(*(rank / (100 - rank) for rank in (ticks[0], ticks[-1])), 60)
        shares = odds / (1 + odds)
        for order, (engine, times) in enumerate(samples[measure].items()):
            axes.plot(shares, np.quantile(times, shares), label=engine, linewidth=1.4 if order else 2.4)
        axes.set(xscale="logit", yscale="log", xlabel="percentile", title=f"{measure.capitalize()} latency")
        axes.set_xticks([rank / 100 for rank in ticks], [str(rank) for rank in ticks])
        axes.yaxis.set_major_formatter(lambda time, _: f"{time:g} µs" if time < 1e3 else f"{time / 1e3:g} ms")
        axes.minorticks_off()
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, format="svg", facecolor="white", metadata={"Date": None})


def installed(engines: list[str]) -> dict[str, str]:
    """The version of each of these engines that can be imported."""
    versions = {}
    for engine in engines:
        package = engine.partition("-")[0]
        if util.find_spec(package) is None:
            print(f"Leaving out {engine}, which is not installed.", file=sys.stderr)
        else:
            found = next(iter(metadata.distributions(name=package)), None)
            versions[engine] = found.version if found else "from source"
    return versions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    archive = workloads.CORPORA / "maskbench.tar.xz"
    parser.add_argument("data", type=Path, nargs="?", default=archive, help="a clone of JSONSchemaBench")
    parser.add_argument("--count", type=int, default=100, help="how many schemas to sample")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=DEFAULT_ENGINES)
    parser.add_argument("--vocabulary", choices=workloads.VOCABULARIES, default="llama3")
    parser.add_argument("--only", choices=["schemas", "grammars"])
    parser.add_argument("--timeout", type=float, default=3, help="seconds for an engine on one case")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draws the schemas' percentiles as SVG")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    if arguments.plot and (arguments.only == "grammars" or util.find_spec("matplotlib") is None):
        parser.error("--plot needs the schemas, and matplotlib")
    if not (versions := installed(arguments.engines)):
        parser.error("none of the engines is installed")
    try:
        schemas = [] if arguments.only == "grammars" else schema_tasks(arguments.data, arguments.count)
    except FileNotFoundError as error:
        parser.error(f"{error}; --only grammars needs neither")

    os.environ.update(RAYON_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    workers = [Worker(engine, arguments.vocabulary, arguments.timeout) for engine in versions]
    print(", ".join(f"{engine} {version}" for engine, version in versions.items()), end="; ")
    print(f"the {arguments.vocabulary} vocabulary; one thread; {arguments.timeout:g} s at most for a case.")
    if arguments.only != "grammars":
        samples = report_schemas(list(versions), run_tasks(workers, schemas))
        if arguments.plot and samples:
            plot(samples, arguments.plot)
    if arguments.only != "schemas":
        grammars = grammar_tasks()
        report_grammars(grammars, run_tasks(workers, grammars))


if __name__ == "__main__":
    main()

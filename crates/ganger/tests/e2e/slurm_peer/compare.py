"""compare.py SLURM GANGER [NAME...]: prints how what run.sh left in two folders differs.

Only what varies from run to run, and the name of the default partition, is made alike.
Any other difference must be in exceptions.txt, and everything there must still be a difference.
"""

import difflib
import re
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
JOB_ID = re.compile(r"(?<!\d)(0*)(1(?!000)\d{3})(?!\d)")
SUBSTITUTIONS = [
    # A date that a case has chosen is in 2099, and is compared.
    (r"(?!2099)\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?", "DATE"),
    (r"(_PID|_PORT)=\d+", r"\1=NUMBER"),
    (r"Priority=\d{10}", "Priority=NUMBER"),
    (r"Scheduler=Backfill\S*", "Scheduler=Main"),
    # A step may have to wait a moment for the last one to be cleared away.
    (r".*srun: (Job \d+ step creation \w+ disabled|Step created for).*\n", ""),
    # Slurm may hear of a task's death before it has its output.
    (r".*srun: error: IO: .* node 0 was down.*\n", ""),
    (r"slurmstepd-\S+:", "slurmstepd:"),
    (r": fatal: ", ": error: "),
    (r"\bgeneral", "default"),
]


@dataclass
class Check:
    title: str
    lines: list[str]


@dataclass
class Allowance:
    """A line that only one side may print, in the checks with a certain title."""

    place: str
    side: str
    title: re.Pattern[str]
    line: re.Pattern[str]
    is_used: bool = False


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(".*".join(re.escape(part) for part in text.split("...")))


def read_allowances() -> list[Allowance]:
    allowances = []
    title = pattern("")
    for number, line in enumerate((HERE / "exceptions.txt").read_text().splitlines(), start=1):
        place = f"exceptions.txt:{number}"
        word, _, text = line.strip().partition(":")
        text = text.removeprefix(" ")
        if word == "in":
            title = pattern(text)
        elif word in ("slurm", "ganger"):
            allowances.append(Allowance(place, word, title, pattern(text)))
        elif line and not line.startswith("#"):
            sys.exit(f"{place}: expected a comment, `in:`, `slurm:` or `ganger:`")
    return allowances


def number_jobs(text: str) -> str:
    """Names jobs in the order of their first mention, so that it still shows which are the same."""
    numbers: dict[str, int] = {}

    def name(match: re.Match[str]) -> str:
        return f"{match[1]}JOB{numbers.setdefault(match[2], len(numbers) + 1)}"

    return JOB_ID.sub(name, text)


def read_checks(folder: Path, case: str) -> list[Check]:
    text = (folder / f"{case}.txt").read_text(errors="replace").replace(str(folder), "FOLDER")
    for old, new in SUBSTITUTIONS:
        text = re.sub(old, new, text)
    checks = []
    for section in f"the start\n{text}".split("### "):
        title, *lines = number_jobs(section).splitlines()
        checks.append(Check(title, lines))
    return checks


def without_allowed(check: Check, other: Check, allowances: list[Allowance]) -> list[str]:
    """The lines of a check, less those that the other side lacks and is allowed to lack."""
    applicable = [allowance for allowance in allowances if allowance.title.fullmatch(check.title)]
    kept = []
    for line in check.lines:
        is_extra = check.lines.count(line) > other.lines.count(line)
        matching = [each for each in applicable if is_extra and each.line.fullmatch(line)]
        for allowance in matching:
            allowance.is_used = True
        if not matching:
            kept.append(line)
    return kept


def compare(
    case: str, slurm: list[Check], ganger: list[Check], allowances: list[Allowance]
) -> list[str]:
    of_slurm = [allowance for allowance in allowances if allowance.side == "slurm"]
    of_ganger = [allowance for allowance in allowances if allowance.side == "ganger"]
    faults = []
    for theirs, ours in zip(slurm, ganger):
        expected = [theirs.title, *without_allowed(theirs, ours, of_slurm)]
        actual = [ours.title, *without_allowed(ours, theirs, of_ganger)]
        if expected != actual:
            changes = list(difflib.unified_diff(expected, actual, n=1, lineterm=""))[2:]
            shown = "\n".join(line for line in changes if not line.startswith("@@"))
            faults.append(f"{case}: {theirs.title} (- Slurm, + Ganger)\n{shown}")
    for side, checks in (("Slurm", slurm), ("Ganger", ganger)):
        last = checks[-1]
        if last.title != "the end":
            faults.append(
                "\n".join([f"{case}: with {side}, it stopped at {last.title}", *last.lines])
            )
    return faults


def main() -> None:
    slurm, ganger = (Path(folder) for folder in sys.argv[1:3])
    chosen = sys.argv[3:]
    allowances = read_allowances()
    faults = []
    for case in chosen or sorted(script.stem for script in HERE.glob("*/*.sh")):
        faults += compare(case, read_checks(slurm, case), read_checks(ganger, case), allowances)
    for allowance in allowances:
        if not allowance.is_used and not chosen:
            faults.append(f"{allowance.place}: this is no longer a difference")
    if faults:
        sys.exit("\n\n".join(faults))


if __name__ == "__main__":
    main()

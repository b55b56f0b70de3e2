"""A diagnosis as a page, and in the terminal. Both are made from diagnosis.json alone."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from compgen.records import files
from compgen.report import names, page
from compgen.report.terminal import print_table, printable


def points(found: Mapping[str, Any], sign: str = "+") -> str:
    """`sign` is a format's: "-" leaves out the plus."""
    if found["points"] is None:
        return ""
    low, high = found["ci"]
    return f"{found['points']:{sign}z.1f} [{low:{sign}z.1f}, {high:{sign}z.1f}]"


def wanted(diagnosis: Mapping[str, Any]) -> list[str]:
    """Returns the compounds that more examples would help with: those that training hardly had."""
    return [each["compound"] for each in diagnosis["failures"] if each["in_training"] < each["n"]]


def write(diagnosis: Mapping[str, Any], path: epath.Path) -> None:
    template = page.template("diagnosis.html", points=points)
    style = page.asset("page.css") + page.asset("diagnosis.css")
    text = template.render(**diagnosis, names=names, wanted=wanted(diagnosis), style=style)
    files.write_text(path, text)


def show(diagnosis: Mapping[str, Any]) -> None:
    print(f"Does it compose? {printable(diagnosis['verdict'])}")
    if random := diagnosis["random"]:
        rows = [["random", f"{random['score']:.1f}", "", ""]]
        for kind, gap in diagnosis["gaps"].items():
            rows.append(
                [kind, f"{gap['score']:.1f}" if gap["ci"] else "", points(gap, "-"), gap["verdict"]]
            )
        print_table(["split", "exact match", "gap [95% interval]", "verdict"], rows)
    if failures := diagnosis["failures"]:
        rows = [
            [
                x["compound"],
                x["split"],
                f"{x['in_training']:,}",
                f"{x['n']:,}",
                f"{x['accuracy']:.1f}",
            ]
            for x in failures
        ]
        print_table(["where it fails", "split", "in training", "in test", "exact match"], rows)
    if levers := diagnosis["levers"]:
        rows = [[lever["flags"], points(lever), lever["verdict"]] for lever in levers]
        print_table(
            [f"what helps on {diagnosis['levers_split']}", "gain [95% interval]", "verdict"], rows
        )
    if notes := [*diagnosis["data"]["notes"], *diagnosis["left_out"]]:
        print("", *map(printable, notes), sep="\n")
    if command := diagnosis["command"]:
        print(f"\nTo train on all the data: {printable(command)}")

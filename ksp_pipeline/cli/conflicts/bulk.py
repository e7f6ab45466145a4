"""Decisions on many cases at once, and standing decisions."""

import sys
from collections import Counter
from typing import Annotated, Literal

import typer

from ksp_pipeline.cli.conflicts import arguments
from ksp_pipeline.cli.conflicts.listing import say_groups
from ksp_pipeline.cli.options import Json, Network
from ksp_pipeline.cli.output import count, note, say, say_json, say_table
from ksp_pipeline.errors import UsageError

_PAGE = 500


def bulk(
    action: Annotated[
        Literal["keep", "merge", "prefer"],
        typer.Argument(help="`prefer` promotes the variant that --endpoint sent."),
    ],
    field: arguments.Field = None,
    endpoint: arguments.Endpoint = None,
    slots: arguments.Slots = None,
    yes: Annotated[bool, typer.Option("--yes", help="Go on after the preview.")] = False,
    reason: arguments.Reason = "",
    by: arguments.By = None,
    network: Network = None,
) -> None:
    """Decide every open case that matches, after a preview."""
    if action == "prefer" and not endpoint:
        raise UsageError("`prefer` needs the --endpoint whose variants are to win")
    author = arguments.author(by, reason)
    with arguments.open_store(network) as store:
        wanted = arguments.case_filter(store, "open", field, endpoint, slots)
        previewed, groups = store.cases.now(), store.cases.groups(wanted)
        if not groups:
            note("No open case matches.")
            return
        say_groups(groups)
        question = f"Apply `{action}` to {count(sum(it.open_cases for it in groups), 'case')}?"
        if not (yes or (sys.stdin.isatty() and typer.confirm(question, err=True))):
            note("Nothing was changed. --yes goes on without asking.")
            return
        decided, left = 0, Counter[str]()
        for page in store.cases.pages(wanted, _PAGE):
            seen = [case for case in page if case.updated_at <= previewed]
            refused = store.decisions.decide_all(seen, action, author, endpoint)
            decided += len(seen) - len(refused)
            left.update(cause for _, cause in refused)
            left.update(["it changed after the preview"] * (len(page) - len(seen)))
    say(f"Decided {count(decided, 'case')}.")
    for cause, number in left.most_common(10):
        say(f"Left {number:,} open: {cause}")
    raise typer.Exit(1 if left else 0)


def stand(
    field: Annotated[str, typer.Argument(help="As `ksp conflicts list` shows it.")],
    prefer: Annotated[str, typer.Option(metavar="ID", help="The endpoint that wins.")],
    over: Annotated[str, typer.Option(metavar="ID", help="The endpoint that gives way.")],
    reason: arguments.Reason = "",
    by: arguments.By = None,
    network: Network = None,
) -> None:
    """Settle one field between two endpoints, in open cases and in all to come."""
    with arguments.open_store(network) as store:
        wanted = arguments.case_filter(store, "open", field, over, None)

        def open_cases() -> int:
            return sum(group.open_cases for group in store.cases.groups(wanted))

        before = open_cases()
        number = store.decisions.stand(field, prefer, over, arguments.author(by, reason))
        settled = max(0, before - open_cases())
        say(f"Standing decision {number} settled {count(settled, 'open case')}.")
        known = {it.endpoint for it in store.activity.provider_quality()}
    for unknown in sorted({prefer, over} - known):
        note(f"No endpoint with the id {unknown} has been seen yet.")


def standing(json: Json = False, network: Network = None) -> None:
    """List the standing decisions in force."""
    with arguments.open_store(network) as store:
        decisions = store.cases.standing()
    if json:
        say_json([it._asdict() for it in decisions])
    else:
        say_table(("ID", "FIELD", "PREFER", "OVER", "BY", "REASON"), (it[:6] for it in decisions))


def revoke(
    number: Annotated[int, typer.Argument(metavar="ID", min=0, max=2**62)],
    by: arguments.By = None,
    network: Network = None,
) -> None:
    """End a standing decision. What it settled stays settled."""
    with arguments.open_store(network) as store:
        store.decisions.revoke(number, arguments.author(by, ""))
    say(f"Standing decision {number} is revoked.")

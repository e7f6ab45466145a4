"""The Launchpad job that applies one operator action to one case."""

from typing import Literal

from dagster import Config, OpExecutionContext, job, op
from pydantic import Field

from ksp_pipeline.defs import tags
from ksp_pipeline.defs.metadata import desk_link
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.errors import UsageError
from ksp_pipeline.store.journal import Author
from ksp_pipeline.store.subjects import parse_target, target_text


class DecisionConfig(Config):
    target: str = Field(description="A signature, or in quotes the slot of a disputed block.")
    action: Literal["promote", "keep", "merge", "reopen", "restore"]
    reason: str = Field(description="Why. It stays in the history.")
    variant: str = Field("", description="A hash, or its first digits: for promote and restore.")
    slot: int | None = Field(None, description="The variant's, where its hash is ambiguous.")
    revision: int | None = Field(None, description="Refuse if the case has moved on from this one.")
    actor: str = Field("dagster", description="Who decides.")


@op(description="As `ksp conflicts promote`, `keep`, `merge`, `reopen` and `restore`.")
def decision(context: OpExecutionContext, config: DecisionConfig) -> None:
    with opened() as (settings, store):
        target, decisions = parse_target(config.target), store.decisions
        author = Author(config.actor, config.reason)
        if config.action == "promote":
            decisions.promote(target, config.variant, author, config.revision, config.slot)
        elif config.action == "restore":
            decisions.restore(target, author, config.revision, config.variant or None, config.slot)
        elif config.variant:
            raise UsageError(f"{config.action} takes no variant")
        else:
            plain = {"keep": decisions.keep, "merge": decisions.merge, "reopen": decisions.reopen}
            plain[config.action](target, author, config.revision)
        page = "block" if isinstance(target, int) else "tx"
        context.add_output_metadata(
            {
                "canonical": store.cases.history_of(target)[-1].chosen_hash.hex(),
                "desk": desk_link(settings, f"/{page}/{target_text(target)}"),
            }
        )


@job(description="Applies one operator action to a case.", tags=tags.ONCE)
def decide_case() -> None:
    decision()

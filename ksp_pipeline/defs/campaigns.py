"""The Launchpad jobs for campaigns: start, list, cancel and resume."""

from io import BytesIO

from dagster import Config, OpExecutionContext, job, op
from pydantic import Field

from ksp_pipeline.backfill.campaign import run_campaign, stored_request
from ksp_pipeline.backfill.request import Address, Request
from ksp_pipeline.backfill.signatures import read_signatures
from ksp_pipeline.defs import metadata, tags
from ksp_pipeline.defs.acquisition import FetchConfig
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.defs.outcomes import conclude
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.facade import Store

_RECENT = 200


class AddressConfig(Config):
    address: str
    before: str | None = Field(None, description="A signature: only what is older.")
    until: str | None = Field(None, description="A signature: only what is newer.")
    limit: int | None = None
    min_slot: int | None = None
    max_slot: int | None = None


class CampaignConfig(FetchConfig):
    range: str = Field("", description="A..B, last:N, epoch:N, or in quotes one slot.")
    addresses: list[AddressConfig] = Field([], description="Fetch the history of each.")
    signatures: list[str] = Field([], description="One an item, or many pasted into one.")
    no_votes: bool | None = Field(None, description="Without it, as in the settings.")
    accounts: list[str] = Field([], description="Keep of the range what mentions one of these.")


class IdConfig(Config):
    id: int = Field(description="As `list_campaigns` shows it.")


@op(description="As `ksp backfill`.")
def fetch(context: OpExecutionContext, config: CampaignConfig) -> None:
    with opened() as (settings, store):
        if (killed := _retried_campaign(context, store)) is not None:
            _run(context, settings, store, stored_request(store, killed), killed)
            return
        pasted = BytesIO("\n".join(config.signatures).encode(errors="replace"))
        request = config.request(
            settings.scope(config.no_votes, config.accounts),
            ranges=[config.range] if config.range.strip() else [],
            addresses=[Address(**it.model_dump()) for it in config.addresses],
            signatures=read_signatures(pasted, "the list").signatures if config.signatures else [],
        )
        _run(context, settings, store, request)


@op(description="As `ksp campaigns resume`.")
def resume(context: OpExecutionContext, config: IdConfig) -> None:
    with opened() as (settings, store):
        _run(context, settings, store, stored_request(store, config.id), config.id)


@op(description="As `ksp campaigns cancel`.")
def cancel(config: IdConfig) -> None:
    with opened() as (_, store):
        store.campaigns.cancel(config.id)


@op(description="As `ksp campaigns list`.")
def latest(context: OpExecutionContext) -> None:
    with opened() as (_, store):
        campaigns = store.campaigns.latest(metadata.MOST_ROWS)
    columns = ("id", "state", "started", "scopes", "ranges", "addresses", "signatures")
    rows = (
        (
            *(it.id, it.state, it.started_at, it.scopes, it.request.get("ranges", [])),
            [each["address"] for each in it.request.get("addresses", [])],
            *(it.signature_count, it.progress.get("slots"), it.progress.get("transactions")),
        )
        for it in campaigns
    )
    table = metadata.table((*columns, "slots_done", "transactions"), rows)
    context.add_output_metadata({"campaigns": table})


@job(
    description="Fetches a slot range, addresses' histories or a list of signatures.",
    tags=tags.BULK,
)
def campaign() -> None:
    fetch()


@job(description="Takes up a campaign where it stopped.", tags=tags.BULK)
def resume_campaign() -> None:
    resume()


@job(description="Stops a campaign, wherever it runs, and parks its gaps.", tags=tags.ONCE)
def cancel_campaign() -> None:
    cancel()


@job(description="Shows the latest campaigns, from the CLI and from here.", tags=tags.ONCE)
def list_campaigns() -> None:
    latest()


def _retried_campaign(context: OpExecutionContext, store: Store) -> int | None:
    """The retry of a run that died must mean the same slots, whatever `last:N` is by now."""
    if "dagster/retry_number" not in context.run.tags:
        return None
    recent = store.campaigns.latest(_RECENT)
    return next((it.id for it in recent if context.run.root_run_id in it.runs), None)


def _run(
    context: OpExecutionContext,
    settings: Settings,
    store: Store,
    request: Request,
    resumes: int | None = None,
) -> None:
    result = run_campaign(
        store,
        settings.http_endpoints(store.network, "backfill"),
        request,
        context.run.run_id,
        processes=settings.processes,
        watch=metadata.progress_logger(context.log),
        resumes=resumes,
    )
    conclude(context, f"Campaign {result.campaign}", result)

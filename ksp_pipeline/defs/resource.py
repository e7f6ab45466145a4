"""The archive, for assets in other code locations."""

from dagster import ConfigurableResource

from ksp_pipeline.api import Archive, open_archive


class ArchiveResource(ConfigurableResource[None]):
    """It has no config, so that no URL reaches the UI: KSP's own settings say where to look."""

    def open(self) -> Archive:
        return open_archive()

"""What a stranger needs to make a release again, and the workspace that `init --from` makes of it."""

from geoexam.release.export.rebuild.exporting import LAYOUT

__all__ = ["LAYOUT"]

"""The order of the work. Stages are plain functions over the store, which Prefect's flows and tasks call."""

import os

# Prefect reads these as it is imported. The user's own values win.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")

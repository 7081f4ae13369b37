"""The one client for language models, at any OpenAI-compatible endpoint.

model = Model(workspace, workspace.settings.models.writer)
reply = model.ask(Request(parts=("Describe this image.", png), schema=Caption))
caption = None if reply.fault(Caption) else reply.parsed(Caption)
"""

from geoexam.models.access import why_no_key, why_unavailable
from geoexam.models.client import Model
from geoexam.models.costs import Estimate, estimate_for
from geoexam.models.errors import BudgetSpent, ModelError, ModelUnavailable, Outage, QuotaSpent, Rejected, Stopped
from geoexam.models.probing import probes
from geoexam.models.reply_store import Replies, Reply
from geoexam.models.requests import Request

__all__ = [
    "BudgetSpent",
    "Estimate",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "Outage",
    "QuotaSpent",
    "Rejected",
    "Replies",
    "Reply",
    "Request",
    "Stopped",
    "estimate_for",
    "probes",
    "why_no_key",
    "why_unavailable",
]

"""Why a model gave no reply. None of these is stored, so the next run asks again."""

from geoexam.errors import GeoexamError


class ModelError(GeoexamError):
    """A request has no reply."""


class Outage(ModelError):
    """The endpoint could not be reached, or kept failing."""

    wait_s: float | None = None
    """The pause that it asked for."""


class Rejected(ModelError):
    """The endpoint will not take this request, though it may take others."""


class Stopped(ModelError):
    """No further call can succeed until the user acts. Finished calls are stored."""


class ModelUnavailable(Stopped):
    """The key is missing or wrong, or the endpoint has no such model."""


class QuotaSpent(Stopped):
    """The provider's account is out of credit."""


class BudgetSpent(Stopped):
    """One more call could pass `budget_usd`."""

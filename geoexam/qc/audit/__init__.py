"""The blind audit: whether questions can be answered without their images, or with only a part of them."""

from geoexam.qc.audit.auditing import audit, audit_benchmark
from geoexam.qc.audit.gate import Pruning, audit_and_prune
from geoexam.qc.audit.results import Audit

__all__ = ["Audit", "Pruning", "audit", "audit_and_prune", "audit_benchmark"]

screen, Verdict = audit_and_prune, Pruning  # Their names in 0.1.0.

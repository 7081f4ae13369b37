"""The blind audit: whether questions can be answered without their images."""

from geoexam.qc.audit.auditing import Audit, audit, audit_benchmark
from geoexam.qc.audit.gate import Pruning, audit_and_prune

__all__ = ["Audit", "Pruning", "audit", "audit_and_prune", "audit_benchmark"]

"""`verify`: checks a release against itself, with nothing but its folder."""

from geoexam.release.verify.answers import fault_in
from geoexam.release.verify.checking import verify
from geoexam.release.verify.result import Problem, Verification

__all__ = ["Problem", "Verification", "fault_in", "verify"]

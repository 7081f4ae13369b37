"""The object tasks of 0.1.0, with their wording and their use of Segment Anything. Their marks give answers away."""

from geoexam.builders.retired.object_tasks import attributes as attributes
from geoexam.builders.retired.object_tasks import comparison as comparison
from geoexam.builders.retired.object_tasks import counting as counting
from geoexam.builders.retired.object_tasks import grounding as grounding
from geoexam.builders.retired.object_tasks import location as location
from geoexam.builders.retired.object_tasks import measurement as measurement
from geoexam.builders.retired.object_tasks import presence as presence
from geoexam.builders.retired.object_tasks import spatial as spatial

"""Tasks whose answers are computed from labels and pixels, with no model. Importing a module registers its tasks."""

from geoexam.builders.label_driven import assessment as assessment
from geoexam.builders.label_driven import captions as captions
from geoexam.builders.label_driven import change as change
from geoexam.builders.label_driven import disasters as disasters
from geoexam.builders.label_driven import geography as geography
from geoexam.builders.label_driven import image_quality as image_quality
from geoexam.builders.label_driven import modality as modality
from geoexam.builders.label_driven import scenes as scenes
from geoexam.builders.label_driven import seasons as seasons

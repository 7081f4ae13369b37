"""Build traceable exams for vision-language models from satellite and aerial imagery.

The public names are listed in `__init__.pyi`. Each is imported on first use, since the geospatial libraries behind
them take a second to load.
"""

import lazy_loader

from geoexam import compat as compat

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

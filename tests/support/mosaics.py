from geoexam.sources.mosaic.reader import read_mosaics
from geoexam.sources.mosaic.scene_files import SceneFiles


def read_mosaic(plan, locate):
    with SceneFiles(locate) as files:
        return read_mosaics([plan], files)[0]

"""The settings under [labels]."""

from string import Formatter
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from geoexam.io.spelling import Several
from geoexam.records import Record


def is_address(text: str) -> bool:
    parts = urlsplit(text)
    return parts.scheme in ("http", "https") and bool(parts.netloc)


def _address(*placeholders: str) -> AfterValidator:
    def check(text: str) -> str:
        if not is_address(text):
            raise ValueError("an address starts with https:// or http://")
        used = {name for _, name, _, _ in Formatter().parse(text) if name is not None}
        if not used <= set(placeholders):
            raise ValueError(f"only these may stand in braces: {', '.join(placeholders) or 'nothing'}")
        text.format(**dict.fromkeys(placeholders, 1))
        return text

    return AfterValidator(check)


Address = Annotated[str, _address()]
AddedSources = Annotated[Several[str], Field(exclude_if=lambda names: not names)]
"""Of packages and the workspace, by name. It is not written while empty, so older inputs keep their hashes."""


class Provider(Record):
    enabled: bool = True


class OsmSettings(Provider):
    source: str = "auto"
    overpass_url: Address = "https://overpass-api.de/api/interpreter"
    overpass_mb_per_day: float = Field(1000, gt=0)
    geofabrik_url: Address = "https://download.geofabrik.de/index-v1.json"

    @field_validator("source")
    @classmethod
    def _is_known(cls, source: str) -> str:
        if source.lower() in ("auto", "overpass", "geofabrik"):
            return source.lower()
        if not source.lower().endswith(".pbf"):
            raise ValueError('give "auto", "overpass", "geofabrik", or the path or address of an .osm.pbf file')
        return source


class StacProductSettings(Provider):
    url: Address | None = None
    """A STAC API; by default, the Planetary Computer of [imagery]."""


class PopulationSettings(Provider):
    year: int = Field(2020, ge=1975, le=2030, multiple_of=5)
    url: Annotated[str, _address("year", "row", "column")] = (
        "https://jeodpp.jrc.ec.europa.eu/ftp/jrc-opendata/GHSL/GHS_POP_GLOBE_R2023A/"
        "GHS_POP_E{year}_GLOBE_R2023A_54009_100/V1-0/tiles/"
        "GHS_POP_E{year}_GLOBE_R2023A_54009_100_V1_0_R{row}_C{column}.zip"
    )


class Co2Settings(Provider):
    enabled: bool = False
    year: int = Field(2023, ge=2000, le=2099)
    url: Annotated[str, _address("year", "yymm")] = (
        "https://db.cger.nies.go.jp/nies_data/10.17595/20170411.001/odiac2024/1km_tiff/"
        "{year}/odiac2024_1km_excl_intl_{yymm}.tif.gz"
    )

    @field_validator("url")
    @classmethod
    def _names_the_month(cls, url: str) -> str:
        if "{yymm}" not in url:
            raise ValueError("there is one file a month, so the address needs {yymm}")
        return url


class NightLightSettings(Provider):
    year: int = Field(2023, ge=2012, le=2099)
    url: Address = "https://globalnightlight.s3.amazonaws.com"


class EmsSettings(Provider):
    url: Address = "https://rapidmapping.emergency.copernicus.eu/backend/dashboard-api"


class GdacsSettings(Provider):
    url: Address = "https://www.gdacs.org/gdacsapi/api"
    first_year: int = Field(2017, ge=2000, le=2099)


class LabelSettings(Provider):
    osm: OsmSettings = OsmSettings()
    worldcover: StacProductSettings = StacProductSettings()
    yearly_cover: StacProductSettings = StacProductSettings()
    elevation: StacProductSettings = StacProductSettings()
    height: StacProductSettings = StacProductSettings()
    population: PopulationSettings = PopulationSettings()
    co2: Co2Settings = Co2Settings()
    night_lights: NightLightSettings = NightLightSettings()
    ems: EmsSettings = EmsSettings()
    gdacs: GdacsSettings = GdacsSettings()
    sources: AddedSources = ()

    def uses(self, provider: str) -> bool:
        return self.enabled and getattr(self, provider, Provider()).enabled

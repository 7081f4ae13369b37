"""The settings under [imagery]."""

from datetime import date
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from geoexam.errors import InputError
from geoexam.geo import bands
from geoexam.io import dates
from geoexam.io.spelling import Keyword, Several
from geoexam.io.text import field_name, slug
from geoexam.records import Record
from geoexam.settings.labels import AddedSources

SENTINEL2_PROVIDERS = ("planetary_computer", "earth_search", "sentinel_hub", "none")
_TAKEN_NAMES = (*SENTINEL2_PROVIDERS, "openaerialmap", "own")


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("should be an address that starts with https://")
    return text.rstrip("/")


Address = Annotated[str, AfterValidator(_web_address)]
CityId = Annotated[str, AfterValidator(slug)]
Year = Annotated[int, Field(ge=2013, le=2100)]
_LATER_SOURCES = ("swissimage", "linz", "maxar")
_AS_FORMAT_1 = dict.fromkeys(("landsat_years", "swir", *_LATER_SOURCES), False)
"""The settings that format 1 lacked, with the values that do what it did."""
_OF_CHOOSING = {
    *("year", "earlier_years", "landsat_years", "swir", "seasons", "cloudy", "max_events"),
    *("clear_share", "max_cloud_share", "max_tries", "fine_sheets", "exclude"),
}


class CatalogueSettings(Record):
    """A STAC API or static catalogue of the user's choosing."""

    name: str = Field(pattern=r"^[\w-]+$")
    url: str = Field(min_length=1)
    collection: str | None = None
    cities: Several[CityId] = ()
    asset: str | None = None
    bands: Several[str] = ()
    dates: str | None = None
    license: str | None = None
    credit: str | None = None

    @field_validator("bands")
    @classmethod
    def _known_bands(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return tuple(bands.parse_roles(names))
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None

    @field_validator("dates", mode="before")
    @classmethod
    def _unquoted(cls, value: object) -> object:
        """TOML gives a date or a year without quotes as a date or a number."""
        return str(value) if isinstance(value, int | date) else value

    @field_validator("dates")
    @classmethod
    def _period(cls, text: str) -> str:
        ends = text.split("/")
        if len(ends) > 2 or dates.span(ends[0])[0] > dates.span(ends[-1])[1]:
            raise ValueError("should be one date, or a first and a last as in 2020/2023-06")
        return text


class SentinelHubSettings(Record):
    deployment: Keyword[Literal["commercial", "data_space"]] = "commercial"
    url: Address | None = None
    token_url: Address | None = None
    landsat8: bool = False
    landsat_url: Address = "https://services-uswest2.sentinel-hub.com"

    @field_validator("url", "token_url", mode="before")
    @classmethod
    def _may_be_empty(cls, address: object) -> object:
        return address or None

    @model_validator(mode="after")
    def _has_landsat(self) -> Self:
        if self.landsat8 and self.deployment != "commercial":
            raise ValueError('landsat8 needs deployment = "commercial"')
        return self


class ImagerySettings(Record):
    sentinel2: str = "planetary_computer"
    landsat8: bool = True
    sentinel1: bool = True
    naip: bool = True
    openaerialmap: bool = True
    swissimage: bool = True
    linz: bool = True
    maxar: bool = False
    beside_own: bool | Several[CityId] = False

    year: Year = 2023
    earlier_years: bool | Several[Year] = True
    landsat_years: bool | Several[Year] = True
    swir: bool = True
    seasons: bool = True
    cloudy: bool = True
    max_events: int = Field(2, ge=0)
    clear_share: float = Field(0.02, ge=0, le=1)
    max_cloud_share: float = Field(0.3, ge=0, le=1)
    max_tries: int = Field(10, ge=1)
    fine_sheets: int = Field(6, ge=1)
    exclude: Several[str] = ()

    planetary_computer: Address = "https://planetarycomputer.microsoft.com/api/stac/v1"
    planetary_computer_tokens: Address = "https://planetarycomputer.microsoft.com/api/sas/v1/token"
    planetary_computer_storage: str = "blob.core.windows.net"
    """Files on this host, or under it, need a token."""
    earth_search: Address = "https://earth-search.aws.element84.com/v1"
    earth_search_collection: str = "sentinel-2-l2a"
    openaerialmap_url: Address = "https://api.imagery.hotosm.org/stac"
    swissimage_url: Address = "https://data.geo.admin.ch/api/stac/v0.9"
    linz_url: Address = (
        "https://nz-imagery.s3-ap-southeast-2.amazonaws.com/auckland/auckland_2024_0.075m/rgb/2193/collection.json"
    )
    maxar_url: Address = "https://api.imagery.hotosm.org/stac"
    sentinel_hub: SentinelHubSettings = SentinelHubSettings()
    catalogues: Several[CatalogueSettings] = ()
    sources: AddedSources = ()

    @field_validator("sentinel2")
    @classmethod
    def _in_any_case(cls, name: str) -> str:
        return field_name(name) if field_name(name) in SENTINEL2_PROVIDERS else name

    @model_validator(mode="after")
    def _names(self) -> Self:
        names = [catalogue.name for catalogue in self.catalogues]
        if taken := next((name for name in names if name in _TAKEN_NAMES or names.count(name) > 1), None):
            raise ValueError(f"the catalogue name {taken!r} is taken")
        if self.sentinel2 not in (known := (*SENTINEL2_PROVIDERS, *names)):
            raise ValueError(f"sentinel2 = {self.sentinel2!r} should be one of {', '.join(known)}")
        return self

    @property
    def hashed(self) -> dict[str, Any]:
        """What a city's stored choice of scenes is found by. One that format 1 made is found under the same hash."""
        values = self.model_dump(
            mode="json", exclude={f"{one}_url" for one in _LATER_SOURCES if not getattr(self, one)}
        )
        return {name: value for name, value in values.items() if (name, value) not in _AS_FORMAT_1.items()}

    @property
    def of_choosing(self) -> dict[str, Any]:
        """How any source's scenes are chosen, as against which sources are asked, and where."""
        return self.model_dump(mode="json", include=_OF_CHOOSING)

    def for_city(self, city_id: str) -> Self:
        """Only what bears on one city, so that naming another in a list leaves this one's inputs as they are."""
        catalogues = tuple(
            catalogue.model_copy(update={"cities": ()})
            for catalogue in self.catalogues
            if not catalogue.cities or city_id in catalogue.cities
        )
        beside_own = self.beside_own if isinstance(self.beside_own, bool) else city_id in self.beside_own
        return self.model_copy(update={"catalogues": catalogues, "beside_own": beside_own})

"""Decides, for the files that a user names, what each scene is made of and what its product says of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from geoexam.errors import InputError
from geoexam.geo import bands
from geoexam.io import dates
from geoexam.sources.own.products import file_names
from geoexam.sources.own.products.grouping import Group, group_files, in_given_order
from geoexam.sources.own.products.reflectance import Factors, factors_of
from geoexam.sources.own.products.roles import Places, places_of, sensor_of


@dataclass(frozen=True)
class Product:
    places: Places
    day: str | None
    sensor: str | None = None
    factors: dict[str, Factors] = field(default_factory=dict)

    @property
    def license(self) -> str:
        return (
            "unknown" if not self.sensor else "Copernicus" if self.sensor == file_names.SENTINEL2 else "public-domain"
        )

    def credit(self, when: str | None) -> str:
        if self.sensor == file_names.SENTINEL2:
            return f"Contains modified Copernicus Sentinel data {(when or '')[:4]}".strip()
        satellite = (self.sensor or "").replace("-", " ").title()
        return satellite and f"{satellite} imagery courtesy of the U.S. Geological Survey"


def scenes_in(files: Sequence[Path], roles: Sequence[str] | None, is_order_given: bool, sensor: str) -> list[Group]:
    """`is_order_given` if the user named the files one by one, so that `roles` may be theirs in turn."""
    groups = group_files(files)
    is_band_a_file = all(file.is_one_band for group in groups for file in group.files)
    is_role_a_file = is_order_given and is_band_a_file and len(roles or ()) == len(files) > 1
    if is_role_a_file and not all(len(group.files) > 1 and _is_understood(group, sensor) for group in groups):
        return [in_given_order(files)]
    return groups


def product_of(
    group: Group, roles: Sequence[str] | None, sensor: str, scale: float | None, offset: float | None
) -> Product | None:
    """None for an ordinary raster, which is taken as its options and its own tags describe it."""
    first = group.files[0]
    if len(group.files) == 1 and not _is_product(group, bool(roles)):
        return None
    day = group.metadata.day if group.metadata else next(filter(None, map(file_names.day_in, group.texts)), None)
    if roles and len(group.files) > 1 and not _is_understood(group, sensor):
        if not group.is_in_given_order:
            raise InputError(
                f"{group.title} is one picture in {len(group.files)} files. Leave --bands out, or name the files one "
                "by one, with a role for each in --bands."
            )
        places = {role: (file, 1) for role, file in zip(roles, group.files, strict=True) if role != bands.SKIP}
        return Product(places, dates.from_name(first.path.name))
    satellite = sensor_of(group, sensor)
    if roles and len(group.files) == 1:
        places = {role: (first, index) for index, role in enumerate(roles, start=1) if role != bands.SKIP}
    else:
        places = places_of(group, satellite, roles)
    return Product(places, day, satellite, factors_of(group, places, satellite, scale, offset))


def _is_understood(group: Group, sensor: str) -> bool:
    """Whether its files' names tell their roles, so that `--bands` only chooses among them."""
    return not group.is_in_given_order and bool(group.band_names <= {*bands.ROLES} or sensor_of(group, sensor))


def _is_product(group: Group, has_roles: bool) -> bool:
    (file,) = group.files
    is_numbered = not group.band_names <= {*bands.ROLES}
    if file.is_one_band:
        return is_numbered and not has_roles and not file.is_described
    if file.dtype == "uint8" and (has_roles or file.is_described):  # It may be a finished picture.
        return False
    if (has_roles or group.band_names) and group.metadata:
        return True
    return is_numbered and not has_roles and (file_names.is_product_id(file.path.name) or not file.is_described)

"""The roles that a band can have, and the ways that bands are shown together."""

from collections.abc import Collection, Sequence

from geoexam.errors import InputError, unknown

TRUE_COLOUR = ("red", "green", "blue")
FALSE_COLOUR = ("nir", "red", "green")
RADAR = ("vv", "hh", "vh", "hv")
SWIR = ("swir16", "swir22")
OPTICAL = (*TRUE_COLOUR, "nir", *SWIR, "pan")
NIGHT = "night"
QUALITY = ("scl", "qa_pixel", "pixel_qa", "bqa", "bqa_precollection")
MEASURED = (*OPTICAL, *RADAR, NIGHT)
ROLES = (*MEASURED, *QUALITY)
SKIP = "-"

_OTHER_NAMES = {
    **{"r": "red", "g": "green", "b": "blue", "nir08": "nir", "swir1": "swir16", "swir2": "swir22", "swir": "swir16"},
    **{"b02": "blue", "b03": "green", "b04": "red", "b08": "nir", "b11": "swir16", "b12": "swir22"},
    **{"panchromatic": "pan", "gray": "pan", "grey": "pan", "sar": "vv", "qa": "qa_pixel", "night_lights": NIGHT},
    **dict.fromkeys(("", "_", "skip", "none", "alpha"), SKIP),
}


def role_of(name: str) -> str | None:
    """The role that a band's name stands for, `SKIP`, or None if it is not known."""
    name = name.strip().lower()
    role = _OTHER_NAMES.get(name, name)
    return role if role in (*ROLES, SKIP) else None


def parse_roles(names: Sequence[str]) -> list[str]:
    roles = []
    for name in names:
        role = role_of(name)
        if role is None:
            raise unknown("band", name, ROLES, f"Use {', '.join(ROLES)}, or - for a band to leave out.")
        if role != SKIP and role in roles:
            raise InputError(f"The band {role} is named twice. Name each once, in the file's order.")
        roles.append(role)
    return roles


def natural(roles: Collection[str]) -> tuple[str, ...] | None:
    """The bands that come nearest to a photograph, or None if there are none."""
    if set(TRUE_COLOUR) <= set(roles):
        return TRUE_COLOUR
    return ("pan",) if "pan" in roles else None


def can_be_shown(roles: Collection[str]) -> bool:
    return bool(natural(roles) or set(FALSE_COLOUR) <= set(roles) or {*RADAR, NIGHT} & set(roles))

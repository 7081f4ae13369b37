"""The settings of how and where the work runs."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from geoexam.io.spelling import Keyword
from geoexam.records import Record


class RunSettings(Record):
    engine: Keyword[Literal["prefect", "inline"]] = "prefect"
    workers: int = Field(2, ge=1, le=256)
    dask_scheduler: str = ""
    contact: str = ""

    @field_validator("contact")
    @classmethod
    def _fits_a_header(cls, contact: str) -> str:
        if not (contact.isascii() and contact.isprintable()) or set(contact) & set("()\\"):
            raise ValueError("give an email or web address, in ASCII and without brackets")
        return contact.strip()

    @field_validator("dask_scheduler")
    @classmethod
    def _is_address(cls, address: str) -> str:
        address = address.strip()
        if address and not re.fullmatch(r"(\w+://)?[^\s/]+:\d{1,5}/?", address):
            raise ValueError('give the address that `dask scheduler` prints, such as "tcp://127.0.0.1:8786"')
        return address.rstrip("/") if "://" in address or not address else f"tcp://{address.rstrip('/')}"

    @model_validator(mode="after")
    def _dask_has_prefect(self) -> Self:
        if self.dask_scheduler and self.engine == "inline":
            raise ValueError('dask_scheduler needs engine = "prefect". Remove one of the two')
        return self

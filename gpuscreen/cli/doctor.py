"""The command doctor."""

import argparse
import dataclasses
from typing import Any

from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import add_json_flag, show, show_json
from gpuscreen.version import __version__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_server(parser)


def run(given: argparse.Namespace) -> None:
    if given.client:
        display = show_json if given.json else _show_service
        display(given.client.service())
        return
    from gpuscreen.engine.devices import survey

    found = survey()
    if given.json:
        show_json({"version": __version__, **dataclasses.asdict(found)})
        return
    show(f"gpuscreen {__version__}")
    show(f"Device:   {found.device.upper()}")
    show(f"Kernel:   {found.kernel} ({found.hardware})")
    show(f"Threads:  {found.threads}")
    show("Versions: " + ", ".join(f"{name} {number}" for name, number in found.versions.items()))
    for advice in found.advice or ["This is the fastest kernel there is."]:
        show(f"\n{advice}")


def _show_service(service: dict[str, Any]) -> None:
    show(f"gpuscreen {service['version']} on the service, and {__version__} here")
    show(f"Key:      {service['user']}")
    show(f"Devices:  {', '.join(service['devices'])}")
    days = service["retention_days"]
    show("Keeps:    " + ("all data until it is deleted" if days is None else f"{days:g} days"))
    show("Limits:")
    for name, limit in service["limits"].items():
        show(f"  {name}: " + ("none" if limit is None else f"{limit:,}"))

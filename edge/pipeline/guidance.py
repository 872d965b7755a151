"""Telling a locator what a block's notes say of the car's position."""

from railedge.edge.position.locator import Leg, Location, Locator
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.captures.notes import Note, Place, notes_of


def told_place(at_m: float | None) -> Place | None:
    return None if at_m is None else Place(at_m=Location(at_m).at_m)


def resume_from_head(locator: Locator, first_block: SampleBlock) -> None:
    """A capture that begins part-way through a journey says where the car then was."""
    for note in notes_of(first_block):
        if note.whereabouts:
            _place(locator, note.whereabouts)


def guide(locator: Locator, notes: list[Note]) -> None:
    for note in notes:
        if note.told:
            _place(locator, note.told)
        for index, fix in note.fixes:
            locator.add_fix(index, fix)


def _place(locator: Locator, place: Place) -> None:
    if place.at_m is None:
        locator.resume(Leg(place.line or locator.leg.line, place.facing or locator.leg.facing))
    else:
        locator.locate(Location(place.at_m, place.line, place.facing))

"""Chooses the tiles that a design leaves open.

Workers fill each column in turn, unless some must be neighbours. Then links and the host's ends go
to the nearest column that has room. A design that cannot fit is placed all the same, so that the
layout can say what is short.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import COMPUTE, FIRST_CORE_ROW, MEM_TILE, SHIM
from xsched_npu_sim.aie.iron.buffer import Buffer
from xsched_npu_sim.aie.iron.dataflow import Flow, ObjectFifo, ObjectFifoLink
from xsched_npu_sim.aie.iron.device import Device, Tile
from xsched_npu_sim.aie.iron.lock import Lock
from xsched_npu_sim.aie.iron.resolvable import Resolvable
from xsched_npu_sim.aie.iron.worker import Worker

MOST_TRIES = 10_000
"""The search for neighbouring cores gives up after this many, which takes seconds."""

Places = dict[Tile, hardware.Tile]


class _Rule(NamedTuple):
    """At least `needed` of the pairs must be placed so that `holds` is true of them."""

    pairs: list[tuple[Tile, Tile]]
    holds: Callable[[hardware.Tile, hardware.Tile], bool]
    needed: int = 1

    def may_hold(self, places: Places, free: Sequence[hardware.Tile] = ()) -> bool:
        """Say whether it still could, with the tiles that have no place put on free spots."""
        possible, waiting, spots = 0, 0, set()
        for first, second in self.pairs:
            if first in places and second in places:
                possible += self.holds(places[first], places[second])
            elif first in places or second in places:
                waiting += 1
                spots |= {
                    s for s in free if self.holds(places.get(first, s), places.get(second, s))
                }
            else:
                possible += 1
        return possible + min(waiting, len(spots)) >= self.needed


def place(
    device: Device,
    workers: Sequence[Worker],
    fifos: Sequence[ObjectFifo],
    parts: Sequence[Resolvable],
    cores_per_column: int | None,
) -> Places:
    tiles = [worker.tile for worker in workers]
    tiles += [tile for part in (*fifos, *parts) for tile in _tiles_of(part)]
    tiles += [fifo.delegate_tile for fifo in fifos if fifo.delegate_tile]
    tiles = list(dict.fromkeys(tiles))
    for tile in tiles:
        if tile.kind is None:
            raise DesignError(tile.where, "this tile needs a row or a tile_type")
    top = FIRST_CORE_ROW + (cores_per_column or device.rows)
    spots = {tile: _spots(tile, device, top) for tile in tiles if not tile.pinned}
    places = {tile: tile.pinned for tile in tiles if tile.pinned}
    cores = {tile: options for tile, options in spots.items() if tile.kind is COMPUTE}
    places = _place_cores(cores, places, list(_rules(workers, fifos)), workers)
    needs, peers = _needs(fifos, parts), _peers(fifos, parts)
    for kind in (MEM_TILE, SHIM):
        waiting = [tile for tile in spots if tile.kind is kind]
        # The largest go first, or small ones could leave no tile with room for them.
        for tile in sorted(waiting, key=lambda tile: -max(needs[tile]["in"], needs[tile]["out"])):
            places[tile] = _nearest_with_room(tile, spots[tile], places, needs, peers[tile])
    return places


def _tiles_of(part: Resolvable) -> Sequence[Tile]:
    return part.tiles() if hasattr(part, "tiles") else ()


def _spots(tile: Tile, device: Device, top: int) -> list[hardware.Tile]:
    rows = range(min(top, device.rows)) if tile.row is None else [tile.row]
    columns = range(device.cols) if tile.col is None else [tile.col]
    spots = (hardware.Tile(col, row) for col in columns for row in rows)
    return [spot for spot in spots if spot.kind is tile.kind]


def _neighbours(first: hardware.Tile, second: hardware.Tile) -> bool:
    return first.reaches(second) or second.reaches(first)


def _cascades(source: hardware.Tile, target: hardware.Tile) -> bool:
    return (target.col - source.col, target.row - source.row) in ((1, 0), (0, -1))


def _rules(workers: Sequence[Worker], fifos: Sequence[ObjectFifo]) -> Iterator[_Rule]:
    for worker in workers:
        for target in worker.cascades_to:
            yield _Rule([(worker.tile, target.tile)], _cascades)
        for item in worker.flat_fn_args:
            if isinstance(item, Buffer | Lock) and item.tile and item.tile != worker.tile:
                yield _Rule([(worker.tile, item.tile)], hardware.Tile.reaches)
        # What a core's DMA channels cannot carry must go through a neighbour's memory.
        for produces in (False, True):
            own = [handle.fifo for handle in worker.handles if handle.produces == produces]
            ends = [fifo.tiles() for fifo in own if fifo.may_share_memory()]
            pairs = [(a, b) for a, b in ends if a.kind is b.kind is COMPUTE]
            if len(own) > COMPUTE.channels:
                yield _Rule(pairs, _neighbours, len(own) - COMPUTE.channels)
    for fifo in fifos:
        for tile in fifo.tiles() if fifo.delegate_tile else ():
            yield _Rule([(tile, fifo.delegate_tile or tile)], hardware.Tile.reaches)


def _place_cores(
    spots: dict[Tile, list[hardware.Tile]],
    pinned: Places,
    rules: list[_Rule],
    workers: Sequence[Worker],
) -> Places:
    in_turn = _filled(spots, pinned, workers)
    if all(rule.may_hold(in_turn) for rule in rules):
        return in_turn
    found = _search(spots, pinned, rules)
    return _filled(spots, found, workers) if found else in_turn


def _filled(
    spots: dict[Tile, list[hardware.Tile]], given: Places, workers: Sequence[Worker]
) -> Places:
    """Give each tile that has no place the first that is free."""
    places = dict(given)
    for tile, options in spots.items():
        if tile not in places:
            free = [spot for spot in options if spot not in places.values()]
            for worker in () if free else workers:
                if worker.tile == tile:
                    raise DesignError(worker.where, "the device has no core left for this Worker")
            places[tile] = (free or options)[0]  # a link may share a worker's tile
    return places


def _search(
    spots: dict[Tile, list[hardware.Tile]], pinned: Places, rules: list[_Rule]
) -> Places | None:
    """Place the tiles that the rules name so that all of them hold, if that can be done."""
    rules_of: dict[Tile, list[_Rule]] = defaultdict(list)
    for rule in rules:
        for tile in dict.fromkeys(tile for pair in rule.pairs for tile in pair):
            rules_of[tile].append(rule)
    # Each tile comes soon after those that it has a rule with, so a bad choice shows at once.
    related: list[Tile] = []
    for first in sorted(rules_of, key=lambda tile: tile not in pinned):
        group = [first] if first not in related else []
        for tile in group:
            others = (other for rule in rules_of[tile] for pair in rule.pairs for other in pair)
            group += [other for other in dict.fromkeys(others) if other not in group]
        related += group
    order = [tile for tile in related if tile in spots]
    everywhere = {spot for tile in order for spot in spots[tile]}
    places, tries = dict(pinned), iter(range(MOST_TRIES))

    def place_from(position: int) -> bool:
        if position == len(order):
            return True
        tile = order[position]
        taken = set(places.values())
        choices = [spot for spot in spots[tile] if spot not in taken]
        for spot, _ in zip(choices, tries, strict=False):
            places[tile] = spot
            free = list(everywhere - taken - {spot})
            could_hold = all(rule.may_hold(places, free) for rule in rules_of[tile])
            if could_hold and place_from(position + 1):
                return True
        places.pop(tile, None)
        return False

    return places if place_from(0) else None


def _needs(fifos: Sequence[ObjectFifo], parts: Sequence[Resolvable]) -> dict[Tile, Counter[str]]:
    """Return what each tile would use of a mem or shim tile."""
    needs: dict[Tile, Counter[str]] = defaultdict(Counter)
    rings: dict[object, tuple[Tile, int]] = {}
    for fifo in fifos:
        for handle, endpoint in fifo.ends():
            side = "out" if handle.produces else "in"
            needs[endpoint.tile].update({side: 1, "descriptors": handle.depth})
            if handle.channel is not None:
                needs[endpoint.tile][f"{side} {handle.channel}"] = 1
            ring = endpoint if isinstance(endpoint, ObjectFifoLink) else handle
            size = max(handle.depth * fifo.type.nbytes, rings.get(ring, (None, 0))[1])
            rings[ring] = (endpoint.tile, size)
    for tile, size in rings.values():
        needs[tile]["bytes"] += size
    for part in parts:
        if isinstance(part, Flow):
            for side, end in (("out", part.origin), *(("in", end) for end in part.targets)):
                needs[end.tile][side] += not needs[end.tile][f"{side} {end.channel}"]
                needs[end.tile][f"{side} {end.channel}"] = 1
        for tile in _tiles_of(part):  # it may choose locks and channels that we cannot see
            needs[tile]["hand-written parts"] = 1
    return needs


def _peers(fifos: Sequence[ObjectFifo], parts: Sequence[Resolvable]) -> dict[Tile, list[Tile]]:
    peers: dict[Tile, list[Tile]] = defaultdict(list)
    for tiles in map(_tiles_of, (*fifos, *parts)):
        for tile in tiles:
            peers[tile] += tiles
    return peers


def _nearest_with_room(
    tile: Tile,
    spots: list[hardware.Tile],
    places: Places,
    needs: dict[Tile, Counter[str]],
    peers: list[Tile],
) -> hardware.Tile:
    columns = [places[peer].col for peer in peers if peer in places]

    def cost(spot: hardware.Tile) -> tuple[bool, bool, int]:
        there = (needs[other] for other, its_spot in places.items() if its_spot == spot)
        total = functools.reduce(Counter.__add__, there, needs[tile])
        limits = {"in": spot.kind.channels, "out": spot.kind.channels}
        room = {"bytes": spot.kind.memory_bytes, "descriptors": spot.kind.descriptors}
        short = [what for what in needs[tile] if total[what] > (limits | room).get(what, 1)]
        lacks_channels = any(what not in room for what in short)
        is_full = spot.kind is MEM_TILE and bool(short)
        return lacks_channels, is_full, sum(abs(spot.col - column) for column in columns)

    return min(spots, key=cost)

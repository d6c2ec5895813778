"""FIFOs of the high level, and the links that forward, split and join them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from xsched_npu_sim._compiler import builder, cores, source
from xsched_npu_sim._compiler.source import integer, mistake, where
from xsched_npu_sim._design import Dims
from xsched_npu_sim._hardware import Tile, TileKind
from xsched_npu_sim.aie.helpers.util import np_ndarray_type_get_dtype
from xsched_npu_sim.aie.iron.device import AnyMemTile, PlacementTile

__all__ = ["ObjectFifo", "ObjectFifoHandle", "ObjectFifoLink"]

_unnamed = itertools.count()


class Endpoint:
    """What is at a FIFO's end: a worker, a link or the host. A placer gives it a tile."""

    def __init__(self, placement: PlacementTile) -> None:
        if not isinstance(placement, Tile | TileKind):
            raise mistake(f"a placement is a Tile(col, row) or AnyMemTile etc., not {placement!r}")
        self.placement = placement
        self.handles: list[ObjectFifoHandle] = []
        self.where = where()

    @property
    def tile(self) -> PlacementTile:
        return self.placement

    def place(self, tile: Tile) -> None:
        self.placement = tile

    def attach(self, handle: ObjectFifoHandle) -> None:
        if handle.endpoint not in (None, self):
            role = "producer" if handle.produces else "consumer"
            raise mistake(
                f"this {role} end of {handle.name!r} is taken, at {handle.endpoint.where}"
            )
        if handle.endpoint is None:
            handle.endpoint = self
            self.handles.append(handle)


class Link(Endpoint):
    def __init__(
        self,
        inputs: list[ObjectFifoHandle],
        outputs: list[ObjectFifoHandle],
        offsets: Sequence[int],
        placement: PlacementTile,
    ) -> None:
        super().__init__(placement)
        self.inputs, self.outputs, self.offsets = inputs, outputs, list(offsets)
        for handle in (*inputs, *outputs):
            self.attach(handle)


class ObjectFifoLink(Link):
    def __init__(
        self,
        srcs: Any,
        dsts: Any,
        placement: PlacementTile = AnyMemTile,
        src_offsets: Sequence[int] = (),
        dst_offsets: Sequence[int] = (),
    ) -> None:
        offsets = [*src_offsets, *dst_offsets]
        super().__init__(source.as_list(srcs), source.as_list(dsts), offsets, placement)


class ObjectFifo:
    def __init__(
        self,
        obj_type: Any,
        depth: int | None = 2,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream_per_cons: Any = None,
        *,
        default_depth: int | None = None,
        repeat_count: int | None = None,
        pad_dimensions: Any = None,
        **unsupported: Any,
    ) -> None:
        dims_from_stream = unsupported.pop("default_dims_from_stream_per_cons", None)
        source.refuse_options("ObjectFifo", unsupported)
        self.obj_type = obj_type
        self.shape = source.array_type(obj_type).shape
        self.dtype = np_ndarray_type_get_dtype(obj_type)
        self.depth = depth if default_depth is None else default_depth
        self.name = name or f"of{next(_unnamed)}"
        self.dims_to_stream = source.dims_of(dims_to_stream)
        self.dims_from_stream_per_cons = source.dims_of(
            dims_from_stream_per_cons or dims_from_stream
        )
        self.repeat_count = repeat_count
        self.pad_dimensions = pad_dimensions
        self.where = where()
        self.producer: ObjectFifoHandle | None = None
        self.consumers: list[ObjectFifoHandle] = []
        if self.depth is not None:
            self._depth(self.depth)

    def _depth(self, depth: int | None) -> int:
        chosen = integer(self.depth if depth is None else depth, f"the depth of {self.name!r}")
        if chosen < 1:
            raise mistake(f"the depth of {self.name!r} must be at least 1")
        return chosen

    def prod(self, depth: int | None = None) -> ObjectFifoHandle:
        """The one producer's handle."""
        if self.producer is None:
            self.producer = ObjectFifoHandle(self, True, self._depth(depth), self.dims_to_stream)
        elif depth is not None:
            self.producer.depth = self._depth(depth)
        return self.producer

    def cons(self, depth: int | None = None, dims_from_stream: Any = None) -> ObjectFifoHandle:
        """A new consumer's handle. Each consumer gets every object."""
        dims = source.dims_of(dims_from_stream) or self.dims_from_stream_per_cons
        self.consumers.append(ObjectFifoHandle(self, False, self._depth(depth), dims))
        return self.consumers[-1]


class ObjectFifoHandle:
    def __init__(self, fifo: ObjectFifo, produces: bool, depth: int, dims: Dims) -> None:
        self.fifo = fifo
        self.produces = produces
        self.depth = depth
        self.dims = dims
        self.endpoint: Endpoint | None = None
        self.name, self.obj_type = fifo.name, fifo.obj_type
        self.shape, self.dtype = fifo.shape, fifo.dtype

    def acquire(self, num_elem: int) -> Any:
        """Wait until `num_elem` objects are held in total. One object, or else a list."""
        fifo = builder.current().fifo(self.name)
        return cores.current().acquire(fifo, num_elem, produce=self.produces)

    def release(self, num_elem: int) -> None:
        cores.current().release(builder.current().fifo(self.name), num_elem, produce=self.produces)

    def forward(
        self,
        placement: PlacementTile = AnyMemTile,
        obj_type: Any = None,
        depth: int | None = None,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream: Any = None,
    ) -> ObjectFifo:
        options = (depth, obj_type, name or f"{self.name}_fwd", dims_to_stream, dims_from_stream)
        return self.split([0], placement, *([option] for option in options))[0]

    def split(
        self,
        offsets: Sequence[int],
        placement: PlacementTile = AnyMemTile,
        depths: Sequence[Any] | None = None,
        obj_types: Sequence[Any] | None = None,
        names: Sequence[Any] | None = None,
        dims_to_stream: Sequence[Any] | None = None,
        dims_from_stream: Sequence[Any] | None = None,
    ) -> list[ObjectFifo]:
        """One FIFO for each slice of an object. Offsets count elements."""
        if self.produces:
            raise mistake("forward and split belong to a consumer's handle: use .cons()")
        options = (obj_types, depths, names, dims_to_stream, dims_from_stream)
        parts = self._parts("split", len(offsets), options)
        Link([self], [part.prod() for part in parts], offsets, placement)
        return parts

    def join(
        self,
        offsets: Sequence[int],
        placement: PlacementTile = AnyMemTile,
        depths: Sequence[Any] | None = None,
        obj_types: Sequence[Any] | None = None,
        names: Sequence[Any] | None = None,
        dims_to_stream: Sequence[Any] | None = None,
        dims_from_stream: Sequence[Any] | None = None,
    ) -> list[ObjectFifo]:
        """One FIFO for each slice of an object. Offsets count elements."""
        if not self.produces:
            raise mistake("join belongs to the producer's handle: use .prod()")
        options = (obj_types, depths, names, dims_to_stream, dims_from_stream)
        parts = self._parts("join", len(offsets), options)
        Link([part.cons() for part in parts], [self], offsets, placement)
        return parts

    def _parts(
        self, verb: str, count: int, options: Sequence[Sequence[Any] | None]
    ) -> list[ObjectFifo]:
        columns = [[None] * count if option is None else option for option in options]
        if not count or any(len(column) != count for column in columns):
            raise mistake(f"each list of a {verb} needs one item for each of its {count} offsets")
        return [
            ObjectFifo(
                obj_type or self.obj_type,
                self.depth if depth is None else depth,
                name or f"{self.name}_{verb}{number}",
                to_stream,
                from_stream,
            )
            for number, (obj_type, depth, name, to_stream, from_stream) in enumerate(
                zip(*columns, strict=True)
            )
        ]

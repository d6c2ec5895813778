"""FIFOs of the high level, and the links that forward, split and join them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from xsched_npu_sim._compiler import source
from xsched_npu_sim._compiler.sequence import HostBuffer
from xsched_npu_sim._compiler.source import integer, mistake, renamed
from xsched_npu_sim._design import Dims
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.helpers.util import np_ndarray_type_get_dtype
from xsched_npu_sim.aie.iron import _transfers
from xsched_npu_sim.aie.iron.dataflow.endpoint import ObjectFifoEndpoint
from xsched_npu_sim.aie.iron.device import AnyMemTile, Tile, own_tile
from xsched_npu_sim.aie.iron.resolvable import Part

__all__ = ["ObjectFifo", "ObjectFifoHandle", "ObjectFifoLink", "PadDims", "StreamDims"]

StreamDims = PadDims = list[Sequence[int]]

_unnamed = itertools.count()


class ObjectFifo(Part):
    @renamed(default_depth="depth", default_dims_from_stream_per_cons="dims_from_stream_per_cons")
    def __init__(
        self,
        obj_type: Any,
        depth: int | None = 2,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream_per_cons: Any = None,
        *,
        pad_dimensions: Any = None,
        pad_value: int | None = 0,
        repeat_count: int | None = None,
        init_values: Sequence[Any] | None = None,
        consumer_obj_type: Any = None,
        delegate_tile: Tile | None = None,
        via_DMA: bool = False,
        disable_synchronization: bool = False,
        **unsupported: Any,
    ) -> None:
        super().__init__()
        source.refuse_options("ObjectFifo", unsupported)
        self.obj_type, self.type = obj_type, source.array_type(obj_type)
        self.shape, self.dtype = self.type.shape, np_ndarray_type_get_dtype(obj_type)
        self.depth = depth
        self.name = name or f"of{next(_unnamed)}"
        self.dims_to_stream = source.dims_of(dims_to_stream)
        self.dims_from_stream_per_cons = source.dims_of(dims_from_stream_per_cons)
        self.delegate_tile = delegate_tile
        self.producer: ObjectFifoHandle | None = None
        self.consumers: list[ObjectFifoHandle] = []
        self._repeat_count = repeat_count or 1
        self._options: dict[str, Any] = {
            "padDimensions": pad_dimensions,
            "padValue": source.pad_word(pad_value, self.type),
            "initValues": init_values,
            "consumer_datatype": consumer_obj_type,
            "via_DMA": via_DMA,
            "disable_synchronization": disable_synchronization,
        }
        if depth is not None:
            self._depth(depth)

    def _depth(self, depth: int | None) -> int:
        chosen = integer(self.depth if depth is None else depth, f"the depth of {self.name!r}")
        if chosen < 1:
            raise mistake(f"the depth of {self.name!r} must be at least 1")
        return chosen

    def prod(
        self, depth: int | None = None, channel: int | None = None, tile: Tile | None = None
    ) -> ObjectFifoHandle:
        """Return the one producer's handle. `tile` is its shim, if the host is the producer."""
        if self.producer is None:
            self.producer = ObjectFifoHandle(self, True, self._depth(depth), self.dims_to_stream)
        elif depth is not None:
            self.producer.depth = self._depth(depth)
        self.producer.channel = self.producer.channel if channel is None else channel
        self.producer.shim = tile or self.producer.shim
        return self.producer

    def cons(
        self,
        depth: int | None = None,
        dims_from_stream: Any = None,
        channel: int | None = None,
        tile: Tile | None = None,
    ) -> ObjectFifoHandle:
        """Return a new consumer's handle. Each consumer gets every object."""
        dims = source.dims_of(dims_from_stream) or self.dims_from_stream_per_cons
        handle = ObjectFifoHandle(self, False, self._depth(depth), dims)
        handle.channel, handle.shim = channel, tile
        self.consumers.append(handle)
        return handle

    def set_iter_count(self, iter_count: int) -> None:
        """Have a mem tile's DMA go round the objects that often, and then stop."""
        self._options["iter_count"] = iter_count

    def ends(self) -> list[tuple[ObjectFifoHandle, ObjectFifoEndpoint]]:
        """Return the handles that are in use, the producer's first, and who has each."""
        handles = (self.producer, *self.consumers)
        ends = [(handle, handle.endpoint) for handle in handles if handle and handle.endpoint]
        if not ends or not ends[0][0].produces:
            raise DesignError(self.where, f"nothing produces {self.name!r}")
        if len(ends) < 2:
            raise DesignError(self.where, f"nothing consumes {self.name!r}")
        return ends

    def tiles(self) -> list[Tile]:
        return [endpoint.tile for _, endpoint in self.ends()]

    def may_share_memory(self) -> bool:
        """Whether it would need no DMA, were its ends on neighbouring cores."""
        ends = self.ends()
        return not (
            len(ends) > 2
            or any(handle.dims or isinstance(end, ObjectFifoLink) for handle, end in ends)
            or self._repeat_count > 1
            or self._options["via_DMA"]
            or self._options["consumer_datatype"]
        )

    def _lower(self) -> placed.object_fifo:
        handles, tiles = [handle for handle, _ in self.ends()], []
        for _, endpoint in self.ends():
            with source.as_if_at(endpoint.where):
                tiles.append(endpoint.tile.op)
        depths = [handle.depth for handle in handles]
        lowered = placed.object_fifo(
            self.name,
            tiles[0],
            tiles[1:],
            depths[0] if len(set(depths)) == 1 else depths,
            self.obj_type,
            handles[0].dims,
            [handle.dims for handle in handles[1:]],
            **self._options,
        )
        lowered.set_repeat_count(self._repeat_count)
        if handles[0].channel is not None:
            lowered.set_prod_dma_channel(handles[0].channel)
        lowered.set_cons_dma_channels([-1 if h.channel is None else h.channel for h in handles[1:]])
        if self.delegate_tile:
            lowered.allocate(self.delegate_tile.op)
        return lowered


class ObjectFifoHandle:
    def __init__(self, fifo: ObjectFifo, produces: bool, depth: int, dims: Dims) -> None:
        self.fifo = fifo
        self.produces = produces
        self.depth = depth
        self.dims = self.dims_from_stream = dims
        self.channel: int | None = None
        self.shim: Tile | None = None
        self.name, self.obj_type = fifo.name, fifo.obj_type
        self.shape, self.dtype = fifo.shape, fifo.dtype
        self.handle_type = "prod" if produces else "cons"
        self._port = placed.ObjectFifoPort(not produces)
        self._endpoint: ObjectFifoEndpoint | None = None

    @property
    def op(self) -> Any:
        return self.fifo.op

    @property
    def endpoint(self) -> ObjectFifoEndpoint | None:
        return self._endpoint

    @endpoint.setter
    def endpoint(self, endpoint: ObjectFifoEndpoint) -> None:
        if self._endpoint is None:
            self._endpoint = endpoint
            endpoint.handles.append(self)
        elif self._endpoint is not endpoint:
            role = "producer" if self.produces else "consumer"
            raise mistake(f"this {role} end of {self.name!r} is taken, at {self._endpoint.where}")

    def acquire(self, num_elem: int) -> Any:
        """Wait until `num_elem` objects are held in total. Return one object, or else a list."""
        return self.op.acquire(self._port, num_elem)

    def release(self, num_elem: int) -> None:
        self.op.release(self._port, num_elem)

    def fill(self, source: HostBuffer, *arguments: Any, **options: Any) -> _transfers.Task:
        """Start a transfer from a host buffer. The options are those of `Transfers.start`."""
        if not self.produces:
            raise mistake("fill takes a FIFO's producer handle: use .prod()")
        return _transfers.current().start(self, source, *arguments, **options)

    def drain(self, dest: HostBuffer, *arguments: Any, **options: Any) -> _transfers.Task:
        """Start a transfer to a host buffer. The options are those of `Transfers.start`."""
        if self.produces:
            raise mistake("drain takes a FIFO's consumer handle: use .cons()")
        return _transfers.current().start(self, dest, *arguments, **options)

    @renamed(placement="tile")
    def forward(
        self,
        tile: Tile | None = AnyMemTile,
        obj_type: Any = None,
        depth: int | None = None,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream: Any = None,
        plio: bool = False,
        repeat_count: int | None = None,
        pad_dimensions: Any = None,
        pad_value: int = 0,
    ) -> ObjectFifo:
        (forwarded,) = self.split(
            [0],
            tile,
            [depth],
            [obj_type],
            [name or f"{self.name}_fwd"],
            [dims_to_stream],
            [dims_from_stream],
            plio,
            [repeat_count],
            [pad_dimensions],
            [pad_value],
        )
        return forwarded

    @renamed(placement="tile")
    def split(
        self,
        offsets: Sequence[int],
        tile: Tile | None = AnyMemTile,
        depths: Sequence[Any] | None = None,
        obj_types: Sequence[Any] | None = None,
        names: Sequence[Any] | None = None,
        dims_to_stream: Sequence[Any] | None = None,
        dims_from_stream: Sequence[Any] | None = None,
        plio: bool = False,
        repeat_counts: Sequence[Any] | None = None,
        pad_dimensions: Sequence[Any] | None = None,
        pad_value: Sequence[Any] | None = None,
    ) -> list[ObjectFifo]:
        """Return one FIFO for each slice of an object. Offsets count elements."""
        if self.produces:
            raise mistake("forward and split belong to a consumer's handle: use .cons()")
        parts = self._parts(
            "split",
            len(offsets),
            plio,
            obj_type=obj_types,
            depth=depths,
            name=names,
            dims_to_stream=dims_to_stream,
            dims_from_stream_per_cons=dims_from_stream,
            repeat_count=repeat_counts,
            pad_dimensions=pad_dimensions,
            pad_value=pad_value,
        )
        ObjectFifoLink(self, [part.prod() for part in parts], tile, (), offsets)
        return parts

    @renamed(placement="tile")
    def join(
        self,
        offsets: Sequence[int],
        tile: Tile | None = AnyMemTile,
        depths: Sequence[Any] | None = None,
        obj_types: Sequence[Any] | None = None,
        names: Sequence[Any] | None = None,
        dims_to_stream: Sequence[Any] | None = None,
        dims_from_stream: Sequence[Any] | None = None,
        plio: bool = False,
        repeat_counts: Sequence[Any] | None = None,
    ) -> list[ObjectFifo]:
        """Return one FIFO for each slice of an object. Offsets count elements."""
        if not self.produces:
            raise mistake("join belongs to the producer's handle: use .prod()")
        parts = self._parts(
            "join",
            len(offsets),
            plio,
            obj_type=obj_types,
            depth=depths,
            name=names,
            dims_to_stream=dims_to_stream,
            dims_from_stream_per_cons=dims_from_stream,
            repeat_count=repeat_counts,
        )
        ObjectFifoLink([part.cons() for part in parts], self, tile, offsets)
        return parts

    def _parts(
        self, verb: str, count: int, plio: bool, **lists: Sequence[Any] | None
    ) -> list[ObjectFifo]:
        given = {option: items for option, items in lists.items() if items is not None}
        if not count or any(len(items) != count for items in given.values()):
            raise mistake(f"each list of a {verb} needs one item for each of its {count} offsets")
        parts = []
        for number in range(count):
            name = f"{self.name}_{verb}{number}"
            options: dict[str, Any] = {"obj_type": self.obj_type, "depth": self.depth, "name": name}
            options |= {
                key: items[number] for key, items in given.items() if items[number] is not None
            }
            parts.append(ObjectFifo(**options, plio=plio))
        return parts


class ObjectFifoLink(ObjectFifoEndpoint):
    @renamed(placement="tile")
    def __init__(
        self,
        srcs: Any,
        dsts: Any,
        tile: Tile | None = AnyMemTile,
        src_offsets: Sequence[int] | None = None,
        dst_offsets: Sequence[int] | None = None,
    ) -> None:
        super().__init__(own_tile(tile, AnyMemTile))
        self._sides = (source.as_list(srcs), source.as_list(dsts))
        self._offsets = [[] if side is None else list(side) for side in (src_offsets, dst_offsets)]
        for handle in source.flattened(self._sides):
            handle.endpoint = self

    def resolve(self) -> None:
        with source.as_if_at(self.where):
            placed.object_fifo_link(*self._sides, *self._offsets)

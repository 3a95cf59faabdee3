"""Data parallelism: environments, replay and batches are split over all devices of all hosts, and weights are not."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")

_AXIS = "devices"

WHOLE, ROWS, COLUMNS = PartitionSpec(), PartitionSpec(_AXIS), PartitionSpec(None, _AXIS)
"""How an array, or every array of a tree, lies: a copy on each device, or split along its first or second axis."""


class Devices:
    """With one device, which is the default, each method does nothing or next to nothing."""

    def __init__(self, devices: Sequence[Any] = ()):
        self.count = max(len(devices), 1)
        self.hosts = max(len({device.process_index for device in devices}), 1)
        self._mesh = Mesh(np.array(devices), (_AXIS,)) if self.count > 1 else None

    @classmethod
    def all(cls) -> Self:
        return cls(sorted(jax.devices(), key=lambda device: (device.process_index, device.id)))

    @property
    def leads(self) -> bool:
        """Whether this is the one process that logs and writes."""
        return self.hosts == 1 or jax.process_index() == 0

    def compile(self, function: Callable[..., T], inputs: tuple[Any, ...], outputs: Any, **options: Any) -> Any:
        """Like `jax.jit`, for a function of one device's share. It may use `own`, `mean`, `sum` and `least`."""
        if self._mesh is None:
            return jax.jit(function, **options)
        mapped = jax.shard_map(function, mesh=self._mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
        compiled = jax.jit(mapped, **options)

        def call(*arguments: Any) -> T:
            return compiled(*self.put(arguments, inputs))

        call.trace = compiled.trace  # type: ignore[attr-defined]
        return call

    def own(self, whole: jax.Array, axis: int = 0) -> jax.Array:
        """Returns this device's share. Random numbers are drawn whole, so that a run is alike on any devices."""
        if self._mesh is None:
            return whole
        size = whole.shape[axis] // self.count
        return jax.lax.dynamic_slice_in_dim(whole, size * jax.lax.axis_index(_AXIS), size, axis)

    def mean(self, tree: T) -> T:
        return tree if self._mesh is None else jax.lax.pmean(tree, _AXIS)

    def sum(self, tree: T) -> T:
        return tree if self._mesh is None else jax.lax.psum(tree, _AXIS)

    def least(self, tree: T) -> T:
        return tree if self._mesh is None else jax.lax.pmin(tree, _AXIS)

    def _each(self, function: Callable[[Any, NamedSharding], Any], tree: T, layout: Any) -> T:
        def part(spec: PartitionSpec, subtree: Any) -> Any:
            assert self._mesh is not None
            sharding = NamedSharding(self._mesh, spec)
            return jax.tree.map(lambda leaf: function(leaf, sharding), subtree)

        return jax.tree.map(part, layout, tree)

    def put(self, tree: T, layout: Any) -> T:
        """Takes arrays of which every host has the same, whole. Those that lie on the devices already are kept."""

        def placed(leaf: Any, sharding: NamedSharding) -> Any:
            if isinstance(leaf, jax.Array) and len(leaf.sharding.device_set) == self.count:
                return leaf
            whole = np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.result_type(leaf)))
            return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)

        return tree if self._mesh is None else self._each(placed, tree, layout)

    def of_host(self, tree: T) -> T:
        """Returns this host's rows of a tree that is split by rows, in NumPy."""

        def rows(leaf: jax.Array) -> np.ndarray:
            shards = sorted(leaf.addressable_shards, key=lambda shard: shard.index[0].start)
            return np.concatenate([np.asarray(shard.data) for shard in shards])

        return tree if self.hosts == 1 else jax.tree.map(rows, self.put(tree, ROWS))

    def from_hosts(self, tree: T, layout: PartitionSpec = ROWS) -> T:
        """Joins the shares that the hosts have."""

        def joined(leaf: Any, sharding: NamedSharding) -> jax.Array:
            return jax.make_array_from_process_local_data(sharding, np.asarray(leaf))

        return tree if self.hosts == 1 else self._each(joined, tree, layout)

    @functools.cached_property
    def _copy_to_all(self) -> Any:
        assert self._mesh is not None
        return jax.jit(lambda tree: tree, out_shardings=NamedSharding(self._mesh, WHOLE))

    def gathered(self, tree: T) -> T:
        """Returns arrays whole, in NumPy, on every host. All hosts must call this, and the next two, together."""
        return jax.device_get(tree if self.hosts == 1 else self._copy_to_all(tree))

    def anyone(self, *flags: bool) -> list[bool]:
        """Returns whether each flag is set on any host. Their clocks and signals differ, and their choices must not."""
        if self.hosts == 1:
            return list(flags)
        own = np.tile(np.array(flags, np.int32), (self.count // self.hosts, 1))
        return [bool(column.any()) for column in self.gathered(self.from_hosts(own)).T]

    def as_led(self, tree: T) -> T:
        """Returns the leading host's values of a tree, in NumPy."""
        if self.hosts == 1:
            return tree
        from jax.experimental import multihost_utils

        return jax.tree.map(np.array, multihost_utils.broadcast_one_to_all(jax.device_get(tree)))


ONE = Devices()

"""Handing the state to compiled functions by its address.

numba passes a tuple of arrays field by field, which for ours is two hundred words at every call.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.types.containers import BaseNamedTuple
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The address of a named tuple. Its fields are read as the tuple's are."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()  # In full, each symbol's name would take pages.

    def field(self, name: str) -> tuple[int, Any]:
        place = self.target.fields.index(name)
        kind = self.target.types[place]
        return place, Reference(kind) if isinstance(kind, BaseNamedTuple) else kind


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.field(name)[1]


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _read_field(_context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    place, kind = reference.field(name)
    field = cgutils.gep_inbounds(builder, address, 0, place)
    return field if isinstance(kind, Reference) else builder.load(field)


@intrinsic  # type: ignore[untyped-decorator]
def by_reference(_typing: Any, target: Any) -> Any:
    """It is valid until the function that calls this returns."""
    return Reference(target)(target), lambda _context, builder, _, values: cgutils.alloca_once_value(builder, values[0])

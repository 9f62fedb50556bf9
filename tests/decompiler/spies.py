"""Runs a function on objects that log everything done to them, and raise where told to."""

import random
import sys
import types

OPERATORS = ["add", "sub", "mul", "and", "or", "neg", "iadd", "getitem", "lt", "eq", "call"]


class Injected(Exception):
    pass


class Other(Exception):
    pass


class OutOfFuel(BaseException):
    pass


class World:
    """One run. `seed` decides the truth tests, the lengths of loops, and which effects raise."""

    def __init__(self, seed, fuel=300):
        self.random = random.Random(seed)
        self.risk = self.random.choice((0, 0.02, 0.1))
        self.fuel = fuel
        self.log = []

    def effect(self, *what):
        if len(self.log) >= self.fuel:
            raise OutOfFuel
        self.log.append((describe(what), describe(sys.exc_info()[1])))
        if self.random.random() < self.risk:
            raise self.random.choice((Injected, Other))(len(self.log))
        return Spy(self, len(self.log))


class Spy:
    def __init__(self, world, name):
        vars(self).update(_world=world, _name=name)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self._world.effect("get", self, name)

    def __setattr__(self, name, value):
        self._world.effect("set", self, name, value)

    def __delattr__(self, name):
        self._world.effect("del", self, name)

    def __setitem__(self, key, value):
        self._world.effect("set item", self, key, value)

    def __delitem__(self, key):
        self._world.effect("del item", self, key)

    def __bool__(self):
        self._world.effect("truth", self)
        return self._world.random.random() < 0.5

    def __contains__(self, item):
        return bool(self._world.effect("in", self, item))

    def __hash__(self):
        self._world.effect("hash", self)
        return hash(str(self._name).encode().hex().__len__())

    def __format__(self, spec):
        return describe(self._world.effect("format", self, spec))

    def __repr__(self):
        return describe(self._world.effect("repr", self))

    def __iter__(self):
        self._world.effect("iter", self)
        return Steps(self._world, self._world.random.choice((0, 2, 2, 2, 3)))

    def __enter__(self):
        return self._world.effect("enter", self)

    def __exit__(self, kind, error, traceback):
        return self._world.effect("exit", self, error)

    def __await__(self):
        yield self._world.effect("await", self)
        return self._world.effect("awaited", self)

    def __aiter__(self):
        return iter(self)

    async def __aenter__(self):
        return await self.__enter__()

    async def __aexit__(self, *raised):
        return await self.__exit__(*raised)


class Steps:
    def __init__(self, world, count):
        self.world, self.count = world, count

    def __iter__(self):
        return self

    def __next__(self):
        self.count -= 1
        item = self.world.effect("next")
        if self.count < 0:
            raise StopIteration
        return item

    async def __anext__(self):
        for item in self:
            return await item
        raise StopAsyncIteration


def _operator(name):
    return lambda self, *args, **kwargs: self._world.effect(name, self, args, kwargs)


for _name in OPERATORS:
    setattr(Spy, f"__{_name}__", _operator(_name))


def describe(value):
    """Text for `value` that logs nothing itself."""
    if isinstance(value, Spy):
        return f"<{value._name}>"
    if isinstance(value, BaseException):
        own = value.args if isinstance(value, Injected | Other) else ()
        return f"{type(value).__name__}{own} after {describe(value.__context__)}"
    if isinstance(value, dict):
        return "dict" + describe(list(value.items()))
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({', '.join(map(describe, value))})"
    if isinstance(value, slice):
        return "slice" + describe([value.start, value.stop, value.step])
    return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__


def _drive(suspended, world):
    """Run a generator or coroutine to its end. What an effect between its steps raises is thrown into it."""
    resume, sent = suspended.send, None
    while True:
        try:
            item = resume(sent)
        except StopIteration as stop:
            return stop.value
        try:
            world.effect("yielded", item)
            resume, sent = suspended.send, None
        except (Exception, OutOfFuel) as error:
            resume, sent = suspended.throw, error


def observe(code, seed, constants=()):
    """What the function does and gives in the world of `seed`."""
    world = World(seed)
    namespace = {"Injected": Injected, "Other": Other, **dict(constants)}
    namespace.update({name: Spy(world, name) for name in ("f", "g", "h")})
    try:
        outcome = types.FunctionType(code, namespace)(*(Spy(world, name) for name in "abc"[: code.co_argcount]))
        if isinstance(outcome, types.GeneratorType | types.CoroutineType):
            outcome = _drive(outcome, world)
    except (Exception, OutOfFuel) as error:
        outcome = error
    return [*world.log, describe(outcome), describe(namespace["g"])]

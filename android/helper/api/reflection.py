"""What the dex looks up by name. Constants are followed through registers, static fields and the class `Hidden`.

A look-up whose class, name or parameters are not constant is an error, so none goes unchecked.
"""

from dataclasses import dataclass

from .dex import Dex, Instruction, Method

WRAPPER = "Ldev/tapproof/helper/Hidden;"


@dataclass(frozen=True)
class Type:
    descriptor: str


@dataclass(frozen=True)
class Lookup:
    owner: str
    # How a member's `name:descriptor` starts, since Java asks for no result type. Empty for the class alone.
    start: str = ""
    # `getDeclaredMethod` and its like see members that are not public, and none that is inherited.
    declared: bool = False


Value = int | str | Type | tuple["Value", ...] | None
# The registers whose values are known. The last call's result is in one of its own.
State = dict[int, Value]
RESULT = -1


class Unclear(Exception):
    pass


def lookups(dex: Dex) -> set[Lookup]:
    tracer = Tracer(dex)
    # Static fields get their values first, and one may be made from another.
    for method in [method for method in dex.methods.values() if method.name == "<clinit>"] * 2:
        tracer.flow(method, [])
    found = set()
    for method in dex.methods.values():
        if method.owner != WRAPPER or method.name == "<clinit>":
            try:
                found |= tracer.lookups(method, [])
            except Unclear as call:
                raise Unclear(f"{method.owner[1:-1]}.{method.name} reaches {call} with no constant names") from None
    return found


class Tracer:
    def __init__(self, dex: Dex) -> None:
        self.dex = dex
        self.statics: dict[str, Value] = dict(PRIMITIVES)

    def lookups(self, method: Method, arguments: list[Value]) -> set[Lookup]:
        found = set()
        for address, state in self.flow(method, arguments).items():
            step = method.code[address]
            values = [state.get(register) for register in step.registers]
            if wrapper := self.wrapper(step):
                found |= self.lookups(wrapper, values)
            elif step.opcode.startswith("invoke") and (name := called(step)).startswith(REFLECTIVE):
                found.add(lookup(name.rpartition(".")[2], values))
        return found

    def flow(self, method: Method, arguments: list[Value]) -> dict[int, State]:
        """What is known before each instruction, on every path that leads to it."""
        states: dict[int, State] = {0: dict(enumerate(arguments, method.first_argument))}
        pending = [0]
        while pending:
            address = pending.pop()
            step, before = method.code[address], states[address]
            after = self.apply(step, before)
            ways = [(target, after) for target in step.targets]
            ways += [(handler, before) for tried, handler in method.handlers if address in tried]
            for target, state in ways:
                known = states.get(target, state)
                merged = {register: merge(value, state.get(register)) for register, value in known.items()}
                if states.get(target) != merged:
                    states[target] = merged
                    pending.append(target)
        return states

    def apply(self, step: Instruction, state: State) -> State:
        values = [state.get(register) for register in step.registers]
        result: Value = None
        match step.opcode.partition("/")[0], values:
            case "const", _:
                result = int(step.operand.split()[1]) if step.operand.startswith("#int") else None
            case "const-string", _:
                result = step.operand[1:-1]
            case "const-class", _:
                result = Type(step.operand)
            case "move" | "move-object", [_, source]:
                result = source
            case "move-result-object", _:
                result = state.get(RESULT)
            case "new-array", [_, int(length)]:
                result = (None,) * min(length, 256)
            case "aput-object", [item, tuple(items), int(place)]:
                return state | {step.registers[1]: (*items[:place], item, *items[place + 1 :])}
            case "aput-object", _:
                return state | {step.registers[1]: None}
            case "sget-object", _:
                result = self.statics.get(step.operand)
            case "sput-object", [stored]:
                self.statics[step.operand] = stored
                return state
            case opcode, _ if opcode.startswith("invoke"):
                return state | {RESULT: self.result(step, values)}
            case opcode, _ if not values or opcode.startswith(READ_ONLY) or opcode.endswith("-switch"):
                return state
        return state | {step.registers[0]: result}

    def result(self, call: Instruction, values: list[Value]) -> Value:
        if called(call) == "Ljava/lang/Class;.forName" and isinstance(values[0], str):
            return named(values[0])
        if not (wrapper := self.wrapper(call)):
            return None
        result: Value = 0
        for address, state in self.flow(wrapper, values).items():
            if (step := wrapper.code[address]).opcode == "return-object":
                result = merge(result, state.get(step.registers[0]))
        return result

    def wrapper(self, step: Instruction) -> Method | None:
        return self.dex.methods.get(step.operand) if step.operand.startswith(WRAPPER) else None


def merge(one: Value, other: Value) -> Value:
    """Null, which is 0, gives way to a class, since nothing can be looked up in it."""
    if one == other or (other == 0 and isinstance(one, Type)):
        return one
    return other if one == 0 and isinstance(other, Type) else None


def called(step: Instruction) -> str:
    return step.operand.partition(":")[0]


def named(name: str) -> Type:
    return Type(f"L{name.replace('.', '/')};")


def lookup(call: str, values: list[Value]) -> Lookup:
    def signature(name: str, parameters: tuple[Value, ...]) -> str:
        types = [parameter.descriptor for parameter in parameters if isinstance(parameter, Type)]
        if len(types) < len(parameters):
            raise Unclear(call)
        return f"{name}:({''.join(types)})"

    declared = "Declared" in call
    match call.replace("Declared", ""), values:
        case "forName", [str(name), *_]:
            return Lookup(named(name).descriptor)
        case "getMethod", [Type(owner), str(name), tuple(parameters)]:
            return Lookup(owner, signature(name, parameters), declared)
        case "getConstructor", [Type(owner), tuple(parameters)]:
            return Lookup(owner, signature("<init>", parameters), declared)
        case "newInstance", [Type(owner)]:
            return Lookup(owner, "<init>:()")
        case "getField", [Type(owner), str(name)]:
            return Lookup(owner, f"{name}:", declared)
    raise Unclear(call)


CLASS_CALLS = ("forName", "newInstance", "getMethod", "getConstructor", "getField", "getDeclared")
REFLECTIVE = (*(f"Ljava/lang/Class;.{call}" for call in CLASS_CALLS), "Ljava/lang/ClassLoader;.loadClass")
READ_ONLY = ("if-", "check-cast", "aput", "iput", "sput", "return", "throw", "monitor", "fill")
BOXES = {
    "Boolean": "Z",
    "Byte": "B",
    "Character": "C",
    "Short": "S",
    "Integer": "I",
    "Long": "J",
    "Float": "F",
    "Double": "D",
}
PRIMITIVES = {f"Ljava/lang/{box};.TYPE:Ljava/lang/Class;": Type(letter) for box, letter in BOXES.items()}

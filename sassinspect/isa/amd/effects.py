"""What an instruction reads, writes and does, worked out from its operands and its function's habits.

The EXEC mask is left aside: a vector instruction is taken to write every lane.
"""

import re
from collections.abc import Sequence

from sassinspect.isa.amd.accesses import access, stack_slots
from sassinspect.isa.amd.decode import CALLS
from sassinspect.isa.amd.forms import action_name
from sassinspect.model.instruction import Action, Awaited, Class, Effect, Instruction, Operand, OperandKind

Registers = tuple[str, ...]

_ARGUMENTS = tuple(f"v{number}" for number in range(32))
# A function takes its arguments from v0 up, and returns its result there.
_CALL = Effect(Action.COMPUTE, _ARGUMENTS[:4], (_ARGUMENTS[:8],))

_SECOND_RESULT = re.compile(r"v_(?:(?:add|sub|subrev)_co|addc|subb|subbrev|div_scale|mad(?:_co)?_[iu]64)_")
_ACCUMULATES = re.compile(r"[sv]_(?:pk_)?f?mac_|v_dot\d(?:c|acc)_|v_s(?:mf|wm)mac_")
_READS_RESULT = re.compile(r"s_(?:addk|mulk|cmovk?|bitset[01])_|v_writelane_")
_SETS_SCC = re.compile(r"s_(?:add|sub|min|max|abs|n?and|x?n?or|not|lsh|ashr|bfe|bcnt|wqm|quadmask)")
_READS_SCC = ("s_cselect", "s_cmov", "s_addc", "s_subb", "s_add_co_ci", "s_sub_co_ci")
_WIDE_MULTIPLY = re.compile(r"v_mad(?:_co)?_[iu]64_")
_ACROSS_LANES = re.compile(r"\b(?:quad_perm|dpp8|row_(?!mask)\w+|wave_\w+)\b")
_TYPE = re.compile(r"(?<=_)(?:b?f\d+|[fb][pf][468]|[iu]\d+|ubyte(?=\d))(?![a-z])")
_TYPES = {"f64": "fp64", "f32": "fp32", "f16": "fp16", "bf8": "fp8", "bf6": "fp6", "ubyte": "int8"}
_LOOKAHEAD = 32  # instructions within which the upper half of a wide product is used, if it is


def effects(instructions: Sequence[Instruction]) -> list[Effect]:
    slots = stack_slots(instructions)
    spill_lanes = {_lane(each, 0) for each in instructions if each.opcode == "v_writelane_b32"}
    changed: set[str] = set()  # scalar registers that no longer point to where the launch left them
    shifted: set[str] = set()  # registers that hold a field which was shifted or masked into place
    sums: set[str] = set()  # registers that an addition wrote last
    found = []
    for instruction in instructions:
        effect = _effect(instruction, slots, spill_lanes, shifted)
        if effect.action is Action.LOAD and _reads_parameter(instruction, effect, changed):
            effect = effect._replace(action=Action.MOVE, inputs=(), addresses=(), space="constant")
        if "atomic_cmpswap" in instruction.opcode and not sums.isdisjoint(sum(effect.inputs, ())[:1]):
            # Unless it is allowed the unsafe instruction, the compiler makes a floating-point atomicAdd so.
            effect = effect._replace(action=Action.ATOMIC_ADD)
        adds = effect.action in (Action.ADD, Action.MULTIPLY_ADD) and effect.number_type != "int32"
        (sums.update if adds else sums.difference_update)(effect.writes)
        moves_pointer = instruction.opcode.startswith(("s_mov_", "s_add")) and any(effect.inputs)
        if (
            moves_pointer
            and sum(map(bool, effect.inputs)) == 1
            and changed.isdisjoint(sum(effect.inputs, ()))
        ):
            changed.difference_update(effect.writes)
        else:
            changed.update(effect.writes)
        packs = effect.action is Action.MOVE and action_name(instruction.opcode) == "bitwise"
        (shifted.update if packs else shifted.difference_update)(effect.writes)
        found.append(effect)
    _narrow_wide_products(instructions, found)
    return _with_halves(found)


def _reads_parameter(instruction: Instruction, effect: Effect, changed: set[str]) -> bool:
    """Parameters and uniform data come by the same scalar loads. Only the first have a pointer that no
    instruction made: a kernel starts with those to its parameters and to the size of its grid."""
    if not instruction.opcode.startswith(("s_load", "global_load_u")):
        return False
    base = [name for name in effect.addresses if name.startswith("s")][:2]
    return len(base) == 2 and changed.isdisjoint(base)


def _lane(instruction: Instruction, vector: int) -> str:
    """One lane of a vector register, where the compiler keeps a scalar register that it has no room for."""
    parts = [each.text for each in instruction.operands]
    return f"{parts[vector]} lane {parts[2]}" if len(parts) == 3 and parts[2].isdigit() else ""


def _effect(instruction: Instruction, slots: set[str], spill_lanes: set[str], shifted: set[str]) -> Effect:
    opcode = instruction.opcode.replace("v_dual_", "v_")
    if opcode in CALLS:
        return _CALL
    name = action_name(opcode)
    parsed = instruction.operands if name != "none" else ()
    values = [each for each in parsed if each.kind is not OperandKind.SPECIAL or each.text in ("off", "null")]
    if opcode == "s_sendmsg" and "MSG_INTERRUPT" in instruction.text:
        return Effect(Action.NONE, awaits=Awaited.HOST)
    if not values:
        return Effect(Action.NONE, polls=opcode.startswith("s_sleep"), traps=opcode == "s_trap")
    if name in ("access", "load"):
        return access(instruction, values, slots)
    if matrix := instruction.form.matrix:
        inputs = [each.registers for each in values[1:]]
        if matrix.sparse:  # it adds to its result, and the third source says where the zeros are
            inputs.insert(2, values[0].registers)
        return Effect(
            Action.MATRIX, values[0].registers, (*inputs[:3],), sum(inputs[3:], ()), matrix.input_type
        )
    if opcode == "v_writelane_b32" and (lane := _lane(instruction, 0)):
        return Effect(Action.MOVE, (lane,), (values[1].registers,))
    if opcode == "v_readlane_b32" and (lane := _lane(instruction, 1)) and lane in spill_lanes:
        return Effect(Action.MOVE, values[0].registers, ((lane,),))
    if name == "shuffle":
        return _shuffle(opcode, values)
    if name == "compare":
        return _comparison(opcode, values)
    return _arithmetic(instruction, opcode, name, values, shifted)


def _settings(instruction: Instruction) -> dict[str, str]:
    """Its modifiers by name: `op_sel:[0,1]`, `clamp`."""
    named = (each.text.partition(":") for each in instruction.operands if each.kind is OperandKind.SPECIAL)
    return {name: value for name, _, value in named}


def _registers(values: Sequence[Operand]) -> Registers:
    return tuple(name for each in values for name in each.registers)


def _shuffle(opcode: str, values: list[Operand]) -> Effect:
    if "_swap_" in opcode:
        return Effect(Action.SHUFFLE, _registers(values), (_registers(values),))
    data = 2 if "permute" in opcode else 1  # after the lane to take it from
    lanes = _registers(values[1:data] + values[data + 1 :])
    return Effect(Action.SHUFFLE, values[0].registers, (_registers(values[data : data + 1]),), lanes)


def _comparison(opcode: str, values: list[Operand]) -> Effect:
    writes = ("scc",) if opcode.startswith("s_") else _registers(values[:-2])
    if opcode.startswith("v_cmpx"):
        writes += ("exec",)
    types = _types(opcode)
    number_type = types[0] if types and types[0].startswith("fp") else "int32"
    return Effect(Action.COMPARE, writes, tuple(each.registers for each in values[-2:]), (), number_type)


def _types(opcode: str) -> list[str]:
    names = (_TYPES.get(name, name) for name in _TYPE.findall(opcode))
    return [f"int{name[1:]}" if re.fullmatch(r"[iu]\d+", name) else name for name in names]


def _arithmetic(
    instruction: Instruction, opcode: str, name: str, values: list[Operand], shifted: set[str]
) -> Effect:
    form, settings = instruction.form, _settings(instruction)
    count = 2 if _SECOND_RESULT.match(opcode) else 1
    writes, sources = _registers(values[:count]), values[count:]
    inputs = [each.registers for each in sources]
    conditions: Registers = ("scc",) if opcode.startswith(_READS_SCC) else ()
    if opcode.startswith(("v_cndmask", "v_addc", "v_subb")) or (opcode[:1] == "v" and "_co_ci_" in opcode):
        inputs, conditions = inputs[:2], _registers(sources[2:]) or ("vcc",)
    elif opcode.startswith("v_pk_"):
        inputs = _selected(instruction, inputs)
    elif opcode.startswith("v_swap"):
        return Effect(Action.MOVE, _registers(values), (_registers(values[::-1]),))
    keeps_a_half = "mixhi" in opcode or settings.get("dst_unused") == "UNUSED_PRESERVE"
    if _ACCUMULATES.match(opcode) or _READS_RESULT.match(opcode) or keeps_a_half:
        inputs.append(values[0].registers)
    if "exec_b" in opcode:
        writes += ("exec",)
    if _SETS_SCC.match(opcode) and form.class_ in (Class.INTEGER, Class.PREDICATE):
        writes += ("scc",)

    types = _types(opcode)
    number_type = form.number_type or ("int32" if form.class_ is Class.INTEGER else next(iter(types), None))
    source_type = None
    if name == "bitwise":
        action = Action.MOVE if _only_moves_bits(instruction, sources, shifted) else Action.COMPUTE
        # bf16 is the upper half of fp32, so a shift or a mask widens it.
        widens = opcode.startswith(("v_lshlrev", "v_and_b32")) and {16, 0xFFFF0000} & {
            s.value for s in sources
        }
        source_type = "bf16" if widens else None
    else:
        action = Action[name.upper()]
    if action is Action.CONVERT:
        source_type = types[1] if len(types) > 1 else None
    across_lanes = any(map(_ACROSS_LANES.match, settings))
    with_itself = len(inputs) == 2 and inputs[0] == inputs[1] and bool(inputs[0])
    if across_lanes and action is Action.MOVE:
        action = Action.SHUFFLE
    elif across_lanes and with_itself and action in (Action.ADD, Action.MIN_MAX):
        # DPP takes the first source from another lane: a shuffle and a reduction's step in one.
        picks = action is Action.MIN_MAX
        return Effect(Action.WARP_REDUCE, writes, (inputs[0],), (), number_type, picks=picks)
    elif with_itself and action is Action.MIN_MAX:
        action, inputs = Action.MOVE, inputs[:1]  # max(x, x) only quiets a NaN
    return Effect(action, writes, tuple(inputs), conditions, number_type, source_type)


def _selected(instruction: Instruction, inputs: list[Registers]) -> list[Registers]:
    """Packed fp32 names a pair of registers also where both lanes take the same one."""
    settings = _settings(instruction)
    lows, highs = settings.get("op_sel", "")[1::2] + "000", settings.get("op_sel_hi", "")[1::2] + "111"
    if instruction.opcode == "v_pk_mov_b32":
        highs = lows
    return [
        (pair[low == "1"],) if len(pair) == 2 and low == high else pair
        for pair, low, high in zip(inputs, lows, highs, strict=False)
    ]


def _only_moves_bits(instruction: Instruction, sources: Sequence[Operand], shifted: set[str]) -> bool:
    """Packing and unpacking of bytes, as against logic on the data."""
    operation = instruction.opcode.replace("v_dual_", "v_")[2:]
    numbers = [each.value for each in sources if isinstance(each.value, int)]
    if operation.startswith(("lsh", "ashr", "bfe", "pk_")):
        return bool(numbers) and all(number % 8 == 0 for number in numbers)
    if operation.startswith(("and_b", "and_or", "bfi")):
        return bool(numbers) and set((numbers[0] & 0xFFFFFFFF).to_bytes(4)) <= {0, 0xFF}
    if operation.startswith(("or_b", "or3")):
        return any(key.endswith("_sel") for key in _settings(instruction)) or not shifted.isdisjoint(
            _registers(sources)
        )
    return False


def _narrow_wide_products(instructions: Sequence[Instruction], found: list[Effect]) -> None:
    """There is no 32-bit integer multiply-add, so compilers take the 64-bit one and drop the upper half."""
    wide = [at for at, each in enumerate(instructions) if _WIDE_MULTIPLY.match(each.opcode)]
    wide = [at for at in wide if len(found[at].writes) > 1 and len(found[at].inputs) == 3]
    for at in reversed(wide):
        effect = found[at]
        upper = effect.writes[1]
        for later in found[at + 1 : at + _LOOKAHEAD]:
            used = upper in later.addresses or any(upper in names for names in later.inputs)
            if used or upper in later.writes:
                break
        else:
            used = False
        if not used:
            found[at] = effect._replace(writes=effect.writes[:1], inputs=tuple(n[:1] for n in effect.inputs))


def _with_halves(found: list[Effect]) -> list[Effect]:
    """Where a function writes v1.l or v1.h, as RDNA 3 can, v1 stands for both."""
    halved = {name[:-2] for effect in found for name in effect.writes if name.endswith((".l", ".h"))}

    def spelled(names: Registers) -> Registers:
        halves: list[str] = []
        for name in names:
            whole = name.removesuffix(".l").removesuffix(".h")
            halves += (
                [whole] if whole not in halved else [name] if name != whole else [f"{name}.l", f"{name}.h"]
            )
        return tuple(halves)

    if not halved and not any("." in name for effect in found for names in effect.inputs for name in names):
        return found
    return [
        effect._replace(
            writes=spelled(effect.writes),
            inputs=tuple(map(spelled, effect.inputs)),
            addresses=spelled(effect.addresses),
        )
        for effect in found
    ]

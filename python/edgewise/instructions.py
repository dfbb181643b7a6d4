"""What an instruction calls or computes. A built-in function has no frame to name it."""

import dis
import sys
from functools import lru_cache
from types import CodeType

_OPERATORS = {
    "@": "matmul",
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "//": "floor_divide",
    "%": "remainder",
    "**": "pow",
    "&": "bitwise_and",
    "|": "bitwise_or",
    "^": "bitwise_xor",
    "[]": "index",
}
# Python 3.10 has an instruction for each operator.
_INSTRUCTIONS = {
    "MATRIX_MULTIPLY": "matmul",
    "ADD": "add",
    "SUBTRACT": "sub",
    "MULTIPLY": "mul",
    "TRUE_DIVIDE": "div",
    "FLOOR_DIVIDE": "floor_divide",
    "MODULO": "remainder",
    "POWER": "pow",
    "AND": "bitwise_and",
    "OR": "bitwise_or",
    "XOR": "bitwise_xor",
    "SUBSCR": "index",
    "SLICE": "index",
    "STORE_SUBSCR": "index_put",
    "STORE_SLICE": "index_put",
    "UNARY_NEGATIVE": "neg",
    "UNARY_INVERT": "bitwise_not",
    "COMPARE_OP": "compare",
}
_CALLS = ("CALL", "CALL_KW", "CALL_METHOD", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")


def _depths_after(instructions: list[dis.Instruction]) -> list[int]:
    """Of the value stack. Within an exception's handler, only their differences are right."""
    depth, depths = 0, []
    at_targets: dict[int, int] = {}
    for each in instructions:
        if each.offset in at_targets:
            depth = at_targets[each.offset]
        if each.opcode in dis.hasjrel or each.opcode in dis.hasjabs:
            at_targets[each.argval] = depth + dis.stack_effect(each.opcode, each.arg, jump=True)
        depth += dis.stack_effect(each.opcode, each.arg, jump=False)
        depths.append(depth)
    return depths


def _name_ending_at(instructions: list[dis.Instruction], place: int) -> str:
    """Such as "torch.sparse.mm", or ".sum" for a method of something without a name."""
    each = instructions[place]
    if each.opname in _ATTRIBUTES:
        return f"{_name_ending_at(instructions, place - 1)}.{each.argval}"
    if each.opname.startswith(_VARIABLES):  # One instruction may load two.
        return each.argval if isinstance(each.argval, str) else each.argval[-1]
    return ""


def _callee(instructions: list[dis.Instruction], depths: list[int], call: int) -> str:
    """Its last part is loaded just before the stack rises for the arguments."""
    takes_two_slots = sys.version_info >= (3, 11) or instructions[call].opname == "CALL_METHOD"
    for place in reversed(range(call)):
        opname = instructions[place].opname
        is_part = opname.startswith((*_ATTRIBUTES, *_VARIABLES, "BINARY_")) or opname in _CALLS
        if is_part and depths[place] <= depths[call] + takes_two_slots:
            return _name_ending_at(instructions, place)
    return ""


def _operator(each: dis.Instruction) -> str:
    if each.opname == "BINARY_OP":
        return _OPERATORS.get(each.argrepr.removesuffix("="), "")
    return _INSTRUCTIONS.get(each.opname.removeprefix("BINARY_").removeprefix("INPLACE_"), "")


@lru_cache(maxsize=512)
def _listing(code: CodeType) -> tuple[list[dis.Instruction], list[int]]:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    return instructions, _depths_after(instructions)


@lru_cache(maxsize=4096)
def operation_at(code: CodeType, offset: int) -> str:
    """The name that is called there, or an operator as torch's function, or else ""."""
    instructions, depths = _listing(code)
    place = max(sum(each.offset <= offset for each in instructions) - 1, 0)
    if instructions[place].opname == "PRECALL":  # In Python 3.11, it may make the call itself.
        place += 1
    if instructions[place].opname in _CALLS:
        return _callee(instructions, depths, place)
    operator = _operator(instructions[place])
    return operator and f"torch.{operator}"

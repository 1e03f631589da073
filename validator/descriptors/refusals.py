"""Core's words for the faults of a descriptor that the library has already refused.

It walks the text in Core's order and raises at the first fault that it knows. It accepts nothing: faults
inside miniscript, musig() and script trees are left to the library's own words.
"""

import re

from script.machine import MAX_ITEM_SIZE
from script.program import MAX_MULTISIG_KEYS
from script.templates import has_key_size
from validator.consensus.networks import Network
from validator.descriptors.descriptor import DescriptorError
from validator.descriptors.keys import PrivateKey, is_on_curve
from validator.descriptors.text import read_base58_check, read_hex

# A place is the function around an expression, or this.
_TOP = "top"
_IN_SCRIPTS = (_TOP, "sh", "wsh")
_MULTI = (_IN_SCRIPTS, "multi/sortedmulti at top level, in sh(), or in wsh()")
_MULTI_A = (("tr",), "multi_a/sortedmulti_a inside tr()")
_PLACES = {
    "combo": ((_TOP,), "combo() at top level"),
    "multi": _MULTI,
    "sortedmulti": _MULTI,
    "multi_a": _MULTI_A,
    "sortedmulti_a": _MULTI_A,
    "wpkh": ((_TOP, "sh"), "wpkh() at top level or inside sh()"),
    "sh": ((_TOP,), "sh() at top level"),
    "wsh": ((_TOP, "sh"), "wsh() at top level or inside sh()"),
    "addr": ((_TOP,), "addr() at top level"),
    "tr": ((_TOP,), "tr at top level"),
    "rawtr": ((_TOP,), "rawtr at top level"),
    "raw": ((_TOP,), "raw() at top level"),
}
_CALL = re.compile(r"([\w:]+)\((.*)\)")
_MINISCRIPT = re.compile(
    r"\w+:\w+|pk_[kh]|older|after|(sha|hash)256|(ripemd|hash)160|and_[vbn]|andor|or_[bcdi]|thresh"
)
_HARDENED = 1 << 31


def check_as_core(text: str, network: Network, place: str = _TOP) -> None:
    expression = _arguments(text)[0]
    call = _CALL.fullmatch(expression)
    name, inside = call.groups() if call else ("", "")
    if name in _PLACES and place not in _PLACES[name][0]:
        raise DescriptorError(f"Can only have {_PLACES[name][1]}")
    if name in ("pk", "pkh", "combo", "wpkh"):
        _check_key(inside, network, name if name == "wpkh" else place, f"{name}()")
    elif name in ("sh", "wsh"):
        check_as_core(inside, network, name)
    elif name in ("multi", "sortedmulti"):
        _check_multisig(_arguments(inside), network, place)
    elif name in ("tr", "rawtr"):
        key, *rest = _arguments(inside)
        if rest and name == "rawtr":
            raise DescriptorError("rawtr(): only one key expected.")
        _check_key(key, network, "tr", f"{name}()")
    elif _MINISCRIPT.fullmatch(name):
        if place != "wsh":
            raise DescriptorError("Miniscript expressions can only be used in wsh or tr.")
    elif place != _TOP:
        raise DescriptorError(f"A function is needed within P2{place.upper()}")
    else:
        raise DescriptorError(f"'{expression}' is not a valid descriptor function")


def _arguments(text: str) -> list[str]:
    """The pieces between commas that no bracket encloses, up to any bracket that closes nothing."""
    pieces, start, depth = list[str](), 0, 0
    for match in re.finditer(r"[(){},]", text):
        depth += (match[0] in "({") - (match[0] in ")}")
        if depth < 0:
            return [*pieces, text[start : match.start()]]
        if not depth and match[0] == ",":
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]


def _check_multisig(arguments: list[str], network: Network, place: str) -> None:
    threshold, keys = _uint32(arguments[0]), arguments[1:]
    if threshold is None:
        raise DescriptorError(f"Multi threshold '{arguments[0]}' is not valid")
    size = 3 + sum(1 + _check_key(key, network, place, "Multi") for key in keys[: MAX_MULTISIG_KEYS + 1])
    if not 1 <= len(keys) <= MAX_MULTISIG_KEYS:
        allowed = f"must have between 1 and {MAX_MULTISIG_KEYS} keys, inclusive"
        raise DescriptorError(f"Cannot have {len(keys)} keys in multisig; {allowed}")
    if not threshold:
        raise DescriptorError("Multisig threshold cannot be 0, must be at least 1")
    if threshold > len(keys):
        counts = f"threshold is {threshold} but only {len(keys)} keys specified"
        raise DescriptorError(f"Multisig threshold cannot be larger than the number of keys; {counts}")
    if place == _TOP and len(keys) > 3:
        raise DescriptorError(f"Cannot have {len(keys)} pubkeys in bare multisig; only at most 3 pubkeys")
    if place == "sh" and size > MAX_ITEM_SIZE:
        raise DescriptorError(f"P2SH script is too large, {size} bytes is larger than {MAX_ITEM_SIZE} bytes")
    if len({key.count(";") for key in keys} - {0}) > 1:
        raise DescriptorError("multi(): Multipath derivation paths have mismatched lengths")


def _check_key(text: str, network: Network, place: str, label: str) -> int:
    """The size of the key in a script."""
    try:
        if text.startswith("musig("):
            if place != "tr":
                raise DescriptorError("musig() is only allowed in tr() and rawtr()")
            return 32
        size = _key_size(_without_origin(text), network, place)
        if size == 65 and place not in (_TOP, "sh"):
            raise DescriptorError("Uncompressed keys are not allowed")
        return size
    except DescriptorError as error:
        raise DescriptorError(f"{label}: {error}") from None


def _without_origin(text: str) -> str:
    origin, bracket, key = text.rpartition("]")
    if "]" in origin:
        raise DescriptorError("Multiple ']' characters found for a single pubkey")
    if bracket:
        if text[0] != "[":
            found = f"got '{text[0]}' instead"
            raise DescriptorError(f"Key origin start '[ character expected but not found, {found}")
        fingerprint, *steps = origin[1:].split("/")
        if len(fingerprint) != 8:
            found = f"{len(fingerprint)} characters instead of 8 characters"
            raise DescriptorError(f"Fingerprint is not 4 bytes ({found})")
        if not read_hex(fingerprint):
            raise DescriptorError(f"Fingerprint '{fingerprint}' is not hex")
        _check_path(steps, may_branch=False)
    return key


def _key_size(text: str, network: Network, place: str) -> int:
    key, *steps = text.split("/")
    if not key:
        raise DescriptorError("No key provided")
    if key != key.strip():
        raise DescriptorError(f"Key '{key}' is invalid due to whitespace")
    if not steps and (public := read_hex(key)):
        if has_key_size(public) and public[0] > 4:
            raise DescriptorError("Hybrid public keys are not allowed")
        whole = b"\x02" + public if len(public) == 32 and place == "tr" else public
        if not has_key_size(whole) or not is_on_curve(whole):
            raise DescriptorError(f"Pubkey '{key}' is invalid")
        return len(public)
    if not steps and (private := PrivateKey.read(key, network)):
        return len(private.public)
    extended = read_base58_check(key, 78) or b""
    if len(extended) != 78 or extended[:4] not in (
        network.extended_public_prefix,
        network.extended_secret_prefix,
    ):
        raise DescriptorError(f"key '{key}' is not valid")
    _check_path(steps[:-1] if steps and steps[-1] in ("*", "*'", "*h") else steps, may_branch=True)
    return 33


def _check_path(steps: list[str], may_branch: bool) -> None:
    has_branched = False
    for step in steps:
        if not (step.startswith("<") and step.endswith(">")):
            _step_number(step)
            continue
        if not may_branch:
            where = "in a section where multipath is not allowed"
            raise DescriptorError(f"Key path value '{step}' specifies multipath {where}")
        if has_branched:
            raise DescriptorError("Multiple multipath key path specifiers found")
        if ";" not in step:
            raise DescriptorError("Multipath key path specifiers must have at least two items")
        has_branched, seen = True, set()
        for number in map(_step_number, step[1:-1].split(";")):
            if number in seen:
                raise DescriptorError(f"Duplicated key path value {number} in multipath specifier")
            seen.add(number)


def _step_number(step: str) -> int:
    is_hardened = step.endswith(("'", "h"))
    digits = step[:-1] if is_hardened else step
    if (number := _uint32(digits)) is None:
        raise DescriptorError(f"Key path value '{digits}' is not a valid uint32")
    if number >= _HARDENED:
        raise DescriptorError(f"Key path value {number} is out of range")
    return number + _HARDENED * is_hardened


def _uint32(text: str) -> int | None:
    digits = text.lstrip("0") or "0"
    return int(digits) if text.isdigit() and len(digits) <= 10 and int(digits) < 1 << 32 else None

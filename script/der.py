"""The encodings of ECDSA signatures. A signature here still ends in its hash type byte."""


def is_strict_der(sig: bytes) -> bool:
    """BIP66: 30 len 02 len(R) R 02 len(S) S hashtype, with R and S positive and not padded."""
    size = len(sig)
    if not 9 <= size <= 73 or sig[0] != 0x30 or sig[1] != size - 3:
        return False
    r_size = sig[3]
    s = r_size + 6
    if s > size:
        return False
    s_size = sig[s - 1]
    return (
        s + s_size + 1 == size
        and sig[2] == 0x02
        and r_size > 0
        and sig[4] < 0x80
        and (sig[4] > 0 or r_size == 1 or sig[5] >= 0x80)
        and sig[s - 2] == 0x02
        and s_size > 0
        and sig[s] < 0x80
        and (sig[s] > 0 or s_size == 1 or sig[s + 1] >= 0x80)
    )


def parse_lax_der(sig: bytes) -> tuple[int, int] | None:
    """R and S as Core reads them before BIP66: the outer length, signs, padding and any tail are ignored."""
    der = sig[:-1]
    if len(der) < 2 or der[0] != 0x30:
        return None
    pos = 2 + max(der[1] - 0x80, 0)
    numbers = []
    for _ in range(2):
        if pos + 2 > len(der) or der[pos] != 0x02:
            return None
        size = der[pos + 1]
        pos += 2
        if size >= 0x80:
            width = size - 0x80
            size = int.from_bytes(der[pos : pos + width])
            pos += width
        if pos + size > len(der):
            return None
        numbers.append(int.from_bytes(der[pos : pos + size]))
        pos += size
    return numbers[0], numbers[1]

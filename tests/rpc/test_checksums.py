"""Our addresses and descriptor checksums equal the library's, at every length."""

import random

from btclib import b32
from btclib_wallet.descriptors.descriptors import checksum

from script.templates import pay_to_witness_program
from validator.consensus.networks import REGTEST
from validator.descriptors.addresses import address_of, script_of
from validator.descriptors.checksums import DESCRIPTOR_CHARACTERS, descriptor_checksum


def test_a_witness_program_of_any_size_has_its_address():
    chance = random.Random(0)
    for size in range(2, 41):
        for program in (chance.randbytes(size), bytes(size), b"\xff" * size):
            script = pay_to_witness_program(2, program)
            address = address_of(script, REGTEST)
            assert address == b32.address_from_witness(2, program, "regtest")
            assert script_of(address, REGTEST) == script


def test_a_descriptor_of_any_length_has_its_checksum():
    chance = random.Random(0)
    for length in (*range(10), *range(188, 197), *range(380, 389), 2000):  # 192 characters are one span
        for text in (bytes(chance.choices(DESCRIPTOR_CHARACTERS, k=length)).decode(), "z" * length):
            assert descriptor_checksum(text) == checksum(text)

"""The command line and bitcoin.conf, with Core's syntax, sections, negation and precedence."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from validator.cli.config.kinds import ConfigError, is_number, is_on
from validator.consensus.networks import NETWORKS, Network

CONF_FILE = "bitcoin.conf"
MAX_CONF_BYTES = 16 << 20

# Core's name for each network's section, and the option that selects it
_SELECTORS = {"regtest": "regtest", "signet": "signet", "test": "testnet", "testnet4": "testnet4"}
CHAIN_OPTIONS = ("chain", "includeconf", *_SELECTORS.values())
_SECTIONS = ("main", *_SELECTORS)
# Outside a section these are meant for mainnet, so they never apply to a test network.
_NETWORK_ONLY = ("addnode", "bind", "connect", "port", "rpcbind", "rpcport", "wallet", "walletdir")
_BLANKS = " \t\r\n"

Given = list[str | None]  # one option's values in one place, in order; None is a negation


def _standing(given: Given) -> list[str]:
    """A negation cancels all that came before it."""
    values: list[str] = []
    for value in given:
        if value is None:
            values.clear()
        else:
            values.append(value)
    return values


class Sources:
    """What was said about each option, and where. `known` holds the names of the options."""

    def __init__(self, known: Container[str]) -> None:
        self.command_line: dict[str, Given] = defaultdict(list)
        self.chain = ""  # the section that applies
        self.notes: list[str] = []  # for the log
        self.warnings: list[str] = []  # for standard error
        self._known = known
        self._sections: dict[str, dict[str, Given]] = defaultdict(lambda: defaultdict(list))

    # Reading

    def read_arguments(self, arguments: Iterable[str]) -> None:
        for argument in arguments:
            if not argument.startswith("-"):
                raise ConfigError(f"Command line contains unexpected token '{argument}', see t4noded -h")
            key, _, value = argument.removeprefix("-").removeprefix("-").partition("=")
            if key.removeprefix("no") not in self._known:
                raise ConfigError(f"Error parsing command line arguments: Invalid parameter {argument}")
            self._note(self.command_line, key, value)
        if includes := _standing(self.command_line["includeconf"]):
            raise ConfigError(f'-includeconf cannot be used from commandline; -includeconf="{includes[0]}"')

    def read_files(self, datadir: Path, chain: str | None = None, default_chain: str = "main") -> Path | None:
        """Reads the configuration file and those that it includes, and returns its path if there is one.

        A `chain` overrules whichever the files select.
        """
        named = self.value("conf")
        path = None if self.is_negated("conf") else datadir / os.path.expanduser(named or CONF_FILE)
        if path and (named or path.exists()):
            self._read_file(path, str(path))
            self.chain = chain or self._selected_chain() or default_chain
            if not self.is_negated("includeconf"):
                self._read_includes(datadir)
        else:
            path = None
        self.chain = chain or self._selected_chain() or default_chain
        for name in _NETWORK_ONLY if self.chain != "main" else ():
            if _standing(self._sections[""][name]) and not any(map(_standing, self._places(name)[:2])):
                raise ConfigError(
                    f"Config setting for -{name} only applied on {self.chain} network when in "
                    f"[{self.chain}] section."
                )
        return path

    def _read_includes(self, datadir: Path) -> None:
        lists = [self._sections[section]["includeconf"] for section in (self.chain, "")]
        names = [name for given in lists for name in _standing(given)]
        for given in lists:
            given.clear()
        for name in names:
            self._read_file(datadir / name, name)
            self.notes.append(f"included the configuration file {name}")
        for name in [name for given in lists for name in _standing(given)]:
            self.warnings.append(
                f"warning: -includeconf cannot be used from included files; ignoring -includeconf={name}"
            )

    def _read_file(self, path: Path, name: str) -> None:
        try:
            with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                text = file.read(MAX_CONF_BYTES + 1)
        except OSError as error:
            raise ConfigError(f'cannot read the configuration file "{path}": {error.strerror}') from None
        if len(text) > MAX_CONF_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_CONF_BYTES >> 20} MiB, so it is no configuration")
        if "\0" in text:
            raise ConfigError(f"{path} holds NUL bytes, as UTF-16 does; save it as UTF-8")
        for full_key, value in self._settings_in(text, name):
            section, _, key = full_key.partition(".") if "." in full_key else ("", "", full_key)
            if key.removeprefix("no") == "conf":
                raise ConfigError(f"{name}: conf cannot be set in the configuration file; use includeconf=")
            if key.removeprefix("no") in self._known:
                self._note(self._sections[section], key, value)
            else:
                self.notes.append(f"ignoring the unknown option {full_key!r} in {name}")

    def _settings_in(self, text: str, name: str) -> Iterator[tuple[str, str]]:
        prefix = ""
        for number, whole_line in enumerate(text.split("\n"), 1):
            line, comment, _ = whole_line.partition("#")
            line, where = line.strip(_BLANKS), f"{name}: parse error on line {number}"
            key, equals, value = line.partition("=")
            section = None
            if line.startswith("[") and line.endswith("]"):
                section = line[1:-1]
                prefix = section + "."
            elif line.startswith("-"):
                raise ConfigError(f"{where}: write {key.lstrip('-')!r} without a leading -")
            elif equals:
                if comment and "rpcpassword" in key:
                    raise ConfigError(f"{where}: a # on the line of rpcpassword is ambiguous")
                key = key.strip(_BLANKS)
                section = (prefix + key).rpartition(".")[0] if "." in key else None
                yield prefix + key, value.strip(_BLANKS)
            elif line:
                raise ConfigError(f"{where}: {line[:80]!r} has no value; a switch is written as NAME=1")
            if section is not None and section not in _SECTIONS:
                self.warnings.append(f"Warning: {name}:{number} Section [{section}] is not recognized.")

    def _note(self, place: dict[str, Given], key: str, value: str) -> None:
        if not key.startswith("no"):
            place[key].append(value)
        elif key == "nodatadir":
            raise ConfigError("Negating of -datadir is meaningless and therefore forbidden")
        else:
            place[key[2:]].append(None if is_on(value) else "1")

    def _selected_chain(self) -> str | None:
        chosen = []
        for chain, option in _SELECTORS.items():
            # Here alone the last value in the file counts, and a negation on the command line does not.
            values = _standing(self.command_line[option]) or _standing(self._sections[""][option])
            if values and is_on(values[-1]):
                chosen.append(chain)
        if (named := self.value("chain")) is not None:
            if named not in _SECTIONS:
                raise ConfigError(f"Unknown chain {named}.")
            chosen.append(named)
        if len(chosen) > 1:
            raise ConfigError(
                "Invalid combination of -regtest, -signet, -testnet, -testnet4 and -chain. "
                "Can use at most one."
            )
        for option in () if chosen else _SELECTORS.values():
            if (text := self.value(option)) and not is_number(text):
                raise ConfigError(f"{option}={text} does not select that network; write {option}=1")
        return chosen[0] if chosen else None

    # Asking

    @property
    def network(self) -> Network:
        for network in NETWORKS.values():
            if network.chain_name == self.chain:
                return network
        which = "mainnet, which is the default for bitcoind's options" if self.chain == "main" else self.chain
        raise ConfigError(f"t4node does not run on {which}. Give -testnet4, -testnet or -regtest")

    def _places(self, name: str) -> list[Given]:
        """In order of precedence."""
        own = self._sections[self.chain][name] if self.chain else []
        return [self.command_line[name], own, self._sections[""][name]]

    def _deciding(self, name: str) -> list[str] | None:
        """The one value that counts, no value if the option is negated, or None if it is not mentioned."""
        for rank, given in enumerate(self._places(name)):
            values = _standing(given)
            if given and not (values and rank == 2 and name in _NETWORK_ONLY):
                return values[-1:] if rank == 0 else values[:1]  # in a file, the first wins
        return None

    def is_set(self, name: str) -> bool:
        return self._deciding(name) is not None

    def is_negated(self, name: str) -> bool:
        return self._deciding(name) == []

    def value(self, name: str) -> str | None:
        """None if the option is negated or not mentioned."""
        deciding = self._deciding(name)
        return deciding[0] if deciding else None

    def switch(self, name: str, default: bool) -> bool:
        deciding = self._deciding(name)
        return default if deciding is None else any(map(is_on, deciding))

    def values(self, name: str) -> list[str]:
        """Of an option that may be repeated. A negation that leaves nothing hides the places after it."""
        values: list[str] = []
        for given in self._places(name)[: 2 if name in _NETWORK_ONLY else 3]:
            values += _standing(given)
            if given and not values:
                break
        return values

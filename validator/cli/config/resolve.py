"""Making a node's settings from what the sources say."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from p2p.address import Address, parse_subnet
from p2p.options import PeerOptions
from p2p.permissions import Binding, Grant
from validator.chain.defaults import default_resources
from validator.cli.config import kinds
from validator.cli.config.honoured import HONOURED, Option
from validator.cli.config.kinds import ConfigError
from validator.cli.config.sources import CONF_FILE, Sources
from validator.cli.config.unhonoured import HARMLESS, REFUSED, check_none_is_refused, names
from validator.cli.options import MAX_WORKERS, default_datadir
from validator.consensus.networks import Network
from validator.indexes.options import IndexOptions
from validator.mining.options import MiningOptions
from validator.node.rpc.cookie import COOKIE_FILE
from validator.node.settings import NodeSettings
from validator.node.web.options import Credential, RpcOptions
from validator.policy.options import BLOCKS_ONLY_MAX_BYTES, PoolOptions

Value = TypeVar("Value")
Fields = dict[str, Any]

KNOWN = {*HONOURED, *names(HARMLESS), *names(REFUSED), "h", "?", "help-debug"}
_CJDNS = parse_subnet("fc00::/8")
_SECRETS = ("rpcauth", "rpcpassword")


def read_configuration(sources: Sources, chain: str | None = None, default_chain: str = "main") -> Path:
    """Adds the files to what the command line said, and returns the data directory."""
    conf = sources.read_files(_datadir(sources), chain, default_chain)
    datadir = _datadir(sources)  # the file may have moved it
    hidden = datadir / CONF_FILE
    if (
        conf
        and hidden.exists()
        and not hidden.samefile(conf)
        and not sources.switch("allowignoredconf", False)
    ):
        raise ConfigError(
            f"{hidden} would be ignored, because {conf} is read instead. Remove it, name it with "
            "includeconf=, or set allowignoredconf=1"
        )
    return datadir


def _datadir(sources: Sources) -> Path:
    given = sources.value("datadir")
    return kinds.path(given) if given else default_datadir()


def resolve(sources: Sources, datadir: Path, listen_by_default: bool = True) -> NodeSettings:
    """Raises ConfigError."""
    network = _adjusted(sources.network, sources)
    check_none_is_refused(sources)
    parts: dict[str, Fields] = defaultdict(dict)
    for option in HONOURED.values():
        text = sources.value(option.name)
        if not option.metavar and text and not kinds.is_number(text) and text != "basic":
            sources.notes.append(f"-{option.name}={text} is no number, so as in Core it means 0")
        if option.field and sources.is_set(option.name):
            part, _, field = option.field.rpartition(".")
            parts[part][field] = _field(option, sources)
    if "workers" not in parts[""] and (threads := _one(sources, "par", kinds.number())):
        threads = int(threads if threads > 0 else threads + (os.cpu_count() or 1))
        parts[""]["workers"] = min(threads, MAX_WORKERS) if threads > 1 else 0
    parts[""] = default_resources(parts[""].get("workers"))._asdict() | parts[""]
    try:
        peers = _peers(parts["peers"], sources, network, listen_by_default)
        return NodeSettings(
            network,
            datadir,
            **parts[""],
            rebuild=sources.switch("reindex", False) or sources.switch("reindex-chainstate", False),
            block_files=_each(sources, "loadblock", kinds.path),
            peers=peers,
            pool=_pool(parts["pool"], sources, peers),
            mining=MiningOptions(**parts["mining"]),
            indexes=IndexOptions(**parts["indexes"]),
            rpc=_rpc(parts["rpc"], sources),
        )
    except ValueError as error:
        raise ConfigError(str(error)) from None


def file_option(sources: Sources, name: str, default: str) -> Path | None:
    """A path that is relative to the network's folder. None if the option is negated."""
    return None if sources.is_negated(name) else kinds.path(sources.value(name) or default)


def _read(name: str, text: str, read: Callable[[str], Value]) -> Value:
    try:
        return read(text)
    except ValueError as error:
        raise ConfigError(f"Invalid -{name}{'' if name in _SECRETS else '=' + text}: {error}") from None


def _one(sources: Sources, name: str, read: Callable[[str], Value]) -> Value | None:
    text = sources.value(name)
    return None if text is None else _read(name, text, read)


def _each(sources: Sources, name: str, read: Callable[[str], Value]) -> tuple[Value, ...]:
    return tuple(_read(name, text, read) for text in sources.values(name))


def _field(option: Option, sources: Sources) -> object:
    if option.many:
        return _each(sources, option.name, option.read)
    text = sources.value(option.name)
    negation = "" if option.read is str else "0"
    return _read(option.name, negation if text is None else text, option.read)


def _adjusted(network: Network, sources: Sources) -> Network:
    for name in ("testactivationheight", "vbparams", "test", "acceptstalefeeestimates"):
        if sources.value(name) not in (None, "0") and not network.is_mockable:
            raise ConfigError(f"-{name} can only be used with regtest")
    for text in sources.values("testactivationheight"):
        network = _read("testactivationheight", text, partial(_with_activation, network))
    for text in sources.values("vbparams"):
        network = _read("vbparams", text, partial(_with_deployment, network))
    if "bip94" in sources.values("test"):
        network = replace(network, bip94=True)
    return network


def _with_activation(network: Network, text: str) -> Network:
    return network.with_activations([text])


def _with_deployment(network: Network, text: str) -> Network:
    name, *numbers = text.split(":")
    if len(numbers) not in (2, 3) or not all(map(kinds.is_number, numbers)):
        raise ValueError("it must be NAME:START:END or NAME:START:END:HEIGHT")
    if name not in [deployment.name for deployment in network.deployments]:
        raise ValueError(f"there is no deployment {name!r}")
    start, timeout, height = map(int, [*numbers, "0"][:3])
    changed = (
        each._replace(start_time=start, timeout=timeout, min_activation_height=height)
        if each.name == name
        else each
        for each in network.deployments
    )
    return replace(network, deployments=tuple(changed))


def _peers(fields: Fields, sources: Sources, network: Network, listen_by_default: bool) -> PeerOptions:
    address = partial(Address.parse, default_port=network.port)
    port = int(_one(sources, "port", kinds.number(1, 65_535)) or network.port)
    named = sources.values("connect")
    automatic = not named and not sources.is_negated("connect")
    alone = not automatic or fields.get("max_connections") == 0

    bindings = _each(sources, "bind", partial(Binding.parse_bind, default_port=port))
    bindings += _each(sources, "whitebind", Binding.parse_whitebind)
    if not sources.switch("listen", bool(bindings) or (listen_by_default and not alone)):
        if bindings:
            raise ConfigError("Cannot set -bind or -whitebind together with -listen=0")
    elif not bindings:
        bindings = Binding(Address("0.0.0.0", port)), Binding(Address("::", port), optional=True)

    relays = fields.setdefault("relay_transactions", True)
    fields.setdefault("whitelist_relay", relays)
    fields.setdefault("dns_seed", not alone)
    # Whoever names an address, even one that we cannot announce, does not want another given away.
    fields.setdefault("discover_address", not sources.values("externalip"))
    return PeerOptions(
        **fields,
        connect=() if named == ["0"] else _each(sources, "connect", address),
        automatic=automatic,
        add_nodes=_each(sources, "addnode", address),
        seed_nodes=_each(sources, "seednode", address),
        listen=bindings,
        external_addresses=_each(sources, "externalip", partial(Address.parse, default_port=port)),
        whitelist=_each(sources, "whitelist", Grant.parse),
        serve=True,
    )


def _pool(fields: Fields, sources: Sources, peers: PeerOptions) -> PoolOptions:
    if not peers.relay_transactions:
        fields.setdefault("max_bytes", BLOCKS_ONLY_MAX_BYTES)
        fields["estimate_fees"] = False
    if not sources.switch("datacarrier", True):
        fields["max_data_carrier"] = 0
    fields.setdefault(
        "min_relay_fee", max(fields.get("incremental_relay_fee", 0), PoolOptions().min_relay_fee)
    )
    return PoolOptions(**fields)


def _rpc(fields: Fields, sources: Sources) -> RpcOptions:
    allow, bind = _each(sources, "rpcallowip", parse_subnet), _each(sources, "rpcbind", _endpoint)
    if sources.switch("cjdnsreachable", False) and any(each.network_address in _CJDNS for each in allow):
        raise ConfigError(
            "-rpcallowip names part of fc00::/8, which with -cjdnsreachable is a public network"
        )
    if bind and not allow:
        sources.notes.append("-rpcbind is ignored without -rpcallowip, so RPC stays on loopback")
    elif allow and not bind:
        sources.notes.append("-rpcallowip has no effect without -rpcbind, so RPC stays on loopback")
    return RpcOptions(
        **fields,
        allow=allow,
        bind=bind if allow else (),
        credentials=_each(sources, "rpcauth", _credential),
        cookie_file=file_option(sources, "rpccookiefile", COOKIE_FILE),
    )


def _endpoint(text: str) -> str:
    with suppress(ValueError):
        if Address.parse(text, 1).port:
            return text
    raise ValueError("it is no IP address, with or without a port")


def _credential(text: str) -> Credential:
    user, *rest = text.split(":")
    if len(rest) != 1 or rest[0].count("$") != 1:
        raise ValueError("it must be USER:SALT$HASH")
    return Credential(user, *rest[0].split("$"))

"""/metrics, for Prometheus. Values are read when they are asked for, so they cost validation nothing."""

from collections import Counter
from collections.abc import Iterator, Mapping
from http import HTTPStatus

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from p2p.peer import ConnectionType
from validator.consensus.rejection import RejectionKind
from validator.node.assembly import FullNode
from validator.node.standing import State
from validator.node.web.messages import Response


class _NodeCollector(Collector):
    def __init__(self, node: FullNode) -> None:
        self._node, self._activity = node, node.activity

    def collect(self) -> Iterator[Metric]:
        chain, stats, activity = self._node.chain, self._node.engine.stats, self._activity
        pool = self._node.pool
        for name, meaning, value in (
            ("validated_height", "Height of the validated tip", chain.tip.height),
            ("header_height", "Height of the best header", chain.tree.best_header.height),
            ("tip_timestamp_seconds", "Time in the tip's header", chain.tip.time),
            ("utxos", "Unspent outputs at the tip", chain.coin_count),
            ("coin_cache_bytes", "Estimated size of the coin cache", chain.view.progress().cache_bytes),
            ("mempool_transactions", "Transactions in the pool", len(pool)),
            ("mempool_vbytes", "Their virtual size", pool.total_vsize),
            ("mempool_fee_satoshis", "Their fees", pool.total_fee),
            ("mempool_usage_bytes", "Estimated memory of the pool", pool.usage),
            ("mempool_limit_bytes", "The limit on that memory", pool.options.max_bytes),
            (
                "mempool_min_fee_satoshis_per_kvb",
                "The least fee rate now accepted",
                max(pool.min_fee(), pool.options.min_relay_fee),
            ),
        ):
            yield GaugeMetricFamily(f"t4node_{name}", meaning, value)
        for name, meaning, value in (
            ("blocks", "Blocks validated", activity.blocks),
            ("transactions", "Transactions in those blocks", activity.transactions),
            ("inputs", "Inputs in those blocks", activity.inputs),
            ("block_bytes", "Size of those blocks", activity.block_bytes),
            ("reorganisations", "Times that the tip left its branch", activity.reorganisation_count),
            (
                "failed_reorganisations",
                "Attempts that ended on the old tip",
                activity.failed_reorganisation_count,
            ),
            ("peer_received_bytes", "Bytes from peers", stats.bytes_received),
            ("peer_sent_bytes", "Bytes to peers", stats.bytes_sent),
            ("peer_stalls", "Times that a peer was too slow", stats.stalls),
            ("page_views", "Times that the status page was served", activity.page_views),
        ):
            yield CounterMetricFamily(f"t4node_{name}", meaning, value)

        standing = self._node.standing
        yield _by_label(
            GaugeMetricFamily("t4node_sync_state", "1 for the state that the node is in", labels=["state"]),
            {state.value: state is standing.state for state in State},
        )
        peers = Counter(peer.type for peer in self._node.peers)
        yield _by_label(
            GaugeMetricFamily("t4node_peers", "Connected peers", labels=["type"]),
            {kind.value: peers[kind] for kind in ConnectionType},
        )
        yield _by_label(
            CounterMetricFamily("t4node_rejections", "Blocks and headers rejected", labels=["kind"]),
            {kind.value: activity.rejections[kind.value] for kind in RejectionKind},
        )
        yield _by_label(
            CounterMetricFamily("t4node_stage_seconds", "Time by stage; stages overlap", labels=["stage"]),
            chain.seconds_by_stage() | {"p2p_fetch": stats.fetch_seconds},
        )
        yield _by_label(
            CounterMetricFamily("t4node_rpc_calls", "RPC calls", labels=["method"]), activity.rpc_calls
        )


def _by_label(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


class Metrics:
    """The metrics of one node and of its main process, in the format that a caller accepts."""

    def __init__(self, node: FullNode) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_NodeCollector(node))
        ProcessCollector(registry=self._registry)

    def render(self, accept: str) -> Response:
        encode, content_type = choose_encoder(accept)
        return Response(HTTPStatus.OK, encode(self._registry), content_type)

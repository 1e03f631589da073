"""A bdkpython wallet syncs by filters, spends, and sees its payment confirmed."""

import asyncio

import bdkpython as bdk
from common import STRANGER, check, node_and_folder, wait_until

NETWORK = bdk.Network.REGTEST


def new_wallet():
    key = bdk.DescriptorSecretKey(bdk.NetworkKind.TEST, bdk.Mnemonic.from_entropy(bytes(16)), None)
    kinds = bdk.KeychainKind.EXTERNAL, bdk.KeychainKind.INTERNAL
    descriptors = [bdk.Descriptor.new_bip84(key, kind, bdk.NetworkKind.TEST) for kind in kinds]
    return bdk.Wallet(*descriptors, NETWORK, bdk.Persister.new_in_memory())


def light_client(wallet, node, folder):
    peer = bdk.Peer(address=bdk.IpAddress.from_ipv4(127, 0, 0, 1), port=node.p2p_port, v2_transport=False)
    builder = bdk.CbfBuilder().peers([peer]).only_configured_peers().connections(1)
    parts = builder.data_dir(str(folder)).scan_type(bdk.ScanType.SYNC()).build(wallet)
    parts.node.run()
    return parts.client


async def spend(node, wallet, client):
    wallet.apply_update(await client.update())
    check("the wallet finds its coin by filters", wallet.balance().confirmed.to_sat() == 150_000_000)
    script = bdk.Address(STRANGER, NETWORK).script_pubkey()
    builder = bdk.TxBuilder().add_recipient(script, bdk.Amount.from_sat(50_000_000))
    psbt = builder.fee_rate(bdk.FeeRate.from_sat_per_vb(2)).finish(wallet)
    assert wallet.sign(psbt)
    payment = psbt.extract_tx()
    await client.broadcast(payment)
    txid = payment.compute_txid()
    wait_until("its payment reaches the mempool", lambda: node.rpc("getrawmempool") == [str(txid)])
    node.mine()
    wallet.apply_update(await client.update())
    check("it sees the payment confirmed", wallet.get_tx(txid).chain_position.is_confirmed())
    check("it has its change", wallet.balance().confirmed.to_sat() == 100_000_000 - psbt.fee())


def main():
    with node_and_folder("-blockfilterindex", "-peerblockfilters") as (node, folder):
        wallet = new_wallet()
        node.pay(str(wallet.reveal_next_address(bdk.KeychainKind.EXTERNAL).address), "1.5")
        node.mine()
        client = light_client(wallet, node, folder)
        try:
            asyncio.run(asyncio.wait_for(spend(node, wallet, client), 90))
        finally:
            if client.is_running():
                client.shutdown()


if __name__ == "__main__":
    main()

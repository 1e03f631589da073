"""A seeded run of calls for a pool: transactions, packages, replacements, blocks and reorganisations.

What comes next depends on the seed and on our node's state. So any node that gives the same answers is asked
the same questions.
"""

import random

from script.hashes import from_hex, to_hex
from script.transaction import Transaction, outpoint
from tests.mempool.wallet import PLAIN, Coin, Wallet

START_TIME = 1_700_000_000
MINER = f"raw({PLAIN[0].hex()})"
FAULTS = ["output"] * 4 + ["amount", "input", "tiny", "signature", "signature", "witness", "script"]
LEAST_USEFUL = 200_000  # satoshis


class Traffic:
    """`ask` makes a call, checks it in whatever way, and returns its answer. `local` is our node."""

    def __init__(self, seed, local, ask):
        self.rng = random.Random(seed)
        self.wallet, self.ask = Wallet(self.rng), ask
        self.pool, self.view = local.pool, local.view
        self.offered = 0
        self.now = START_TIME
        self.coins = []  # that were unspent when last seen, the newest last
        self.contested = []  # that the pool or a recent block spends
        self.rewards, self.recent, self.dust = [], [], {}

    async def run(self, count):
        await self.mine(110)
        for reward in self.rewards[:8]:
            await self.send(self.wallet.pay([reward], 100_000, outputs=40, lock=PLAIN))
        del self.rewards[:8]
        await self.mine(1)
        moves = {
            self.pay: 40,
            self.replace: 14,
            self.pay_badly: 14,
            self.pay_under_a_lock: 5,
            self.offer_package: 12,
            self.offer_any_shape: 4,
            self.offer_again: 2,
            self.extend_truc: 6,
            self.prioritise: 2,
            self.inspect: 3,
            self.grow_cluster: 0.15,
            self.mine_some: 0.5,
            self.reorganise: 0.25,
            self.wait: 0.1,
        }
        while self.offered < count:
            for move in self.rng.choices(list(moves), list(moves.values()), k=20):
                await move()
        await self.compare_pools()

    # Choosing

    def unspent(self, pooled=None):
        """Mostly a recent coin. `pooled` says whether it should be unconfirmed."""
        rng, pool = self.rng, self.pool
        pooled = rng.random() < 0.45 if pooled is None else pooled
        for attempt in range(200):
            span = min(len(self.coins), 60) if pooled and attempt < 10 else len(self.coins)
            coin = self.coins[-1 - rng.randrange(span)]
            is_free = coin.outpoint not in pool.spenders and pool.coin(coin.outpoint)
            if is_free and (attempt > 20 or pooled == (coin.outpoint[:32] in pool.by_txid)):
                break
        return coin

    def some_unspent(self, pooled=None):
        return [
            *{
                c.outpoint: c
                for c in (self.unspent(pooled) for _ in range(self.rng.choice([1, 1, 1, 2, 2, 4])))
            }.values()
        ]

    def rival_coin(self):
        return self.rng.choice(self.contested[-self.rng.choice([5, 50, 300]) :])

    def fee(self):
        rng = self.rng
        return rng.choice(
            [rng.randrange(40), 1000, 2000, *(int(30 * 1000 ** rng.random()) for _ in range(9))]
        )

    def fee_to_replace(self, coins):
        """Near the fees of all that it would evict, or well above them."""
        rivals = {spender for coin in coins if (spender := self.pool.spenders.get(coin.outpoint))}
        old = sum(e.modified_fee for e in rivals | {d for rival in rivals for d in rival.descendants()})
        return min(max(old + self.rng.choice([self.rng.randrange(-5, 60), self.fee(), old]), 0), 150_000)

    def version_for(self, coins):
        parents = [parent for coin in coins if (parent := self.pool.by_txid.get(coin.outpoint[:32]))]
        if parents and self.rng.random() < 0.95:
            return parents[0].version
        return self.rng.choice([1, 2, 2, 2, 2, 3])

    def make(self, coins, fee, **options):
        rng = self.rng
        if rng.random() < 0.9:
            coins = coins + [d for c in coins for d in self.dust.get(c.outpoint[:32], ()) if d not in coins]
        is_rich = sum(coin.amount for coin in coins) > 20 * LEAST_USEFUL
        usual = {
            "version": self.version_for(coins),
            "outputs": rng.choice([1, 2, 2, 3, 5]) if is_rich else 1,
            "sequence": rng.choice([0, 0xFFFF_FFFD, 0xFFFF_FFFD, 0xFFFF_FFFF]),
            "padding": rng.choice([rng.randrange(700, 1000), 9800, 45_000, 99_900])
            if rng.random() < 0.012
            else 0,
        }
        made = self.wallet.pay(coins, fee, **usual | options)
        if made.dust:
            self.dust[made.tx.txid] = made.dust
        return made

    def learn(self, *offered):
        self.offered += len(offered)
        for made in offered:
            self.recent.append(made)
            if made.tx.txid in self.pool.by_txid:
                self.coins += [coin for coin in made.coins if coin.amount >= LEAST_USEFUL]
                self.contested += made.spent

    # Offering

    async def send(self, made):
        if self.rng.random() < 0.15:
            await self.ask("testmempoolaccept", [made.hex], self.rng.choice([0, "0.1", "0.0001"]))
        await self.ask("sendrawtransaction", made.hex, *self.rng.choice([[]] * 8 + [["0.0005"], [0, 1]]))
        self.learn(made)

    async def submit(self, package):
        hexes = [made.hex for made in package]
        if self.rng.random() < 0.3:
            await self.ask("testmempoolaccept", hexes)
        await self.ask("submitpackage", hexes, *self.rng.choice([[]] * 8 + [["0.0005"], [0, 1]]))
        self.learn(*package)

    async def pay(self):
        await self.send(self.make(self.some_unspent(), self.fee()))

    async def replace(self):
        coins = [self.rival_coin() for _ in range(self.rng.choice([1, 1, 2, 3]))]
        coins = list(
            {c.outpoint: c for c in coins + self.some_unspent() * (self.rng.random() < 0.4)}.values()
        )
        await self.send(self.make(coins, self.fee_to_replace(coins)))

    async def pay_badly(self):
        rng = self.rng
        options = rng.choice(
            [{"fault": fault} for fault in FAULTS] + [{"version": rng.choice([0, 4])}, {"dust": 1}]
        )
        await self.send(self.make(self.some_unspent(), self.fee(), **options))

    async def pay_under_a_lock(self):
        rng, height = self.rng, self.view.tip.height
        coins = self.some_unspent(pooled=rng.random() < 0.2)
        match rng.randrange(5):
            case 0:
                options = {"locktime": height + rng.randint(-2, 1)}
            case 1:
                options = {"locktime": self.view.median_time() + rng.randint(-2, 0)}
            case 2:
                options = {"sequence": rng.randrange(5)}
            case 3:
                options = {"sequence": 1 << 22 | rng.randrange(4)}
            case _:  # a coinbase that is just mature, or not quite
                coins, options = [self.rewards[-rng.randint(98, 101)]], {}
        await self.send(self.make(coins, self.fee(), **options))

    async def offer_package(self):
        rng = self.rng
        version, parents, owed = rng.choice([2, 2, 3]), [], 0
        for _ in range(rng.choice([1, 1, 1, 1, 2, 3])):
            coins = [self.rival_coin()] if rng.random() < 0.3 else self.some_unspent(rng.random() < 0.15)
            dust = rng.random() < 0.2
            fee = 0 if rng.random() < (0.9 if dust else 0.5) else self.fee()
            fault = rng.choice(FAULTS[:5]) if rng.random() < 0.03 else None
            parents.append(self.make(coins, fee, version=version, dust=dust, fault=fault))
            owed += self.fee_to_replace(coins)
        coins = [rng.choice(parent.coins) for parent in parents]
        coins += rng.choice([[]] * 8 + [[self.unspent()], [self.rival_coin()]])
        options = {"version": version if rng.random() < 0.9 else 5 - version}
        options |= {"fault": rng.choice(FAULTS)} if rng.random() < 0.08 else {}
        child = self.make(coins, rng.choice([owed, owed, self.fee()]), **options)
        if rng.random() < 0.15:  # it is known already, perhaps under another witness
            await self.send(parents[0])
        await self.submit([*parents, child])

    async def offer_any_shape(self):
        rng, package, coins = self.rng, [], self.some_unspent()
        version = self.version_for(coins)
        for _ in range(rng.randint(2, 5)):
            spent = rng.sample(coins, min(len(coins), rng.randint(1, 2)))
            package.append(self.make(spent, self.fee(), version=version if rng.random() < 0.9 else 3))
            coins = [coin for coin in coins if coin not in spent or rng.random() < 0.05] + package[-1].coins
        if rng.random() < 0.15:
            package = rng.choices(package, k=len(package))
        await self.ask("testmempoolaccept", [made.hex for made in package])
        await self.submit(package)

    async def offer_again(self):
        made = self.rng.choice(self.recent[-self.rng.choice([3, 30, 600]) :])
        if made.tx.has_witness and self.rng.random() < 0.4:
            tx = Transaction.parse(bytes.fromhex(made.hex))
            tx.witnesses[0] = [b"\x01", *tx.witnesses[0]]
            made = made._replace(hex=tx.serialize().hex())
        await (self.send(made) if self.rng.random() < 0.6 else self.submit([made]))

    async def extend_truc(self):
        """A child of a version 3 transaction, which may have one already."""
        parents = [
            m for m in self.recent[-80:] if m.tx.version == 3 and m.tx.txid in self.pool.by_txid and m.coins
        ]
        if parents:
            parent = self.rng.choice(parents)
            fee = self.rng.choice([self.fee(), self.fee_to_replace(parent.coins)])
            await self.send(self.make([self.rng.choice(parent.coins)], fee))

    async def grow_cluster(self):
        """One tangle, up to the limit and past it, with many equal fee rates or with none."""
        rng, free = self.rng, [self.unspent(pooled=False)]
        fee = rng.choice([self.fee, lambda: rng.choice([500, 1000, 1500])])
        for _ in range(rng.choice([20, 70])):
            spent = rng.sample(free, min(len(free), rng.choice([1, 2, 2, 3])))
            made = self.wallet.pay(spent, fee(), outputs=rng.randint(2, 3), lock=PLAIN)
            await self.send(made)
            if made.tx.txid in self.pool.by_txid:
                free = [coin for coin in free if coin not in spent] + made.coins
        await self.ask("getmempoolcluster", to_hex(free[-1].outpoint[:32]))

    async def prioritise(self):
        rng = self.rng
        is_new = rng.random() < 0.4
        made = self.make(self.some_unspent(), self.fee()) if is_new else rng.choice(self.recent[-100:])
        await self.ask("prioritisetransaction", to_hex(made.tx.txid), 0, rng.choice([1, 1, -1]) * self.fee())
        if is_new:
            await self.send(made)

    # Looking

    async def inspect(self):
        rng = self.rng
        txid = to_hex(rng.choice(self.recent[-200:]).tx.txid)
        await self.ask(rng.choice(["getmempoolentry", "getmempoolcluster"]), txid)
        await self.ask(rng.choice(["getmempoolancestors", "getmempooldescendants"]), txid, rng.random() < 0.1)
        await self.ask("gettxout", txid, rng.randrange(3), rng.random() < 0.8)

    async def compare_pools(self):
        await self.ask("getrawmempool", False, True)
        await self.ask("getmempoolinfo")
        if self.rng.random() < 0.15:
            await self.ask("getrawmempool", True)
            await self.ask("getmempoolfeeratediagram")
            await self.ask("getprioritisedtransactions")

    # The chain

    async def wait(self):
        self.now += self.rng.choice([600, 5 * 86_400])
        await self.ask("setmocktime", self.now)

    async def mine(self, count):
        """Equal hashes show that the templates, and so their fees, are equal."""
        self.now += self.rng.randrange(1, 900)
        await self.ask("setmocktime", self.now)
        for block_hash in await self.ask("generatetodescriptor", count, MINER):
            self.note_reward(block_hash)

    def note_reward(self, block_hash):
        entry = self.view.lookup(from_hex(block_hash))
        contents = self.view.contents(entry)
        coinbase = Transaction.parse(contents.transaction(0))
        self.rewards.append(Coin(outpoint(coinbase.txid, 0), coinbase.amounts[0], PLAIN))

    async def mine_by_hand(self):
        """Part of the pool, and transactions that it never saw: rivals, and some that it would refuse."""
        rng, pool = self.rng, self.pool
        chosen = [to_hex(e.txid) for e in list(pool.in_mining_order())[: rng.randrange(60)]]
        taken = {point for txid in chosen for point in pool.by_txid[from_hex(txid)].outpoints}
        for coin in [self.rival_coin() for _ in range(8)]:
            if coin.outpoint not in taken and self.view.coin(coin.outpoint):
                taken.add(coin.outpoint)
                made = self.wallet.pay([coin], rng.choice([0, 500]), outputs=1, version=rng.choice([2, 3, 4]))
                chosen.append(made.hex)
                self.coins += made.coins
        self.now += 1
        await self.ask("setmocktime", self.now)
        if block_hash := (await self.ask("generateblock", MINER, chosen)).get("hash"):
            self.note_reward(block_hash)

    async def mine_some(self):
        await self.compare_pools()
        await (self.mine(1) if self.rng.random() < 0.6 else self.mine_by_hand())
        await self.compare_pools()
        await self.ask(
            "estimatesmartfee", self.rng.randint(1, 60), self.rng.choice(["economical", "conservative"])
        )
        await self.ask("estimaterawfee", self.rng.randint(1, 30), self.rng.choice([0.3, 0.83, 0.96]))
        self.coins = [coin for coin in self.coins[-3000:] if self.pool.coin(coin.outpoint)]
        del self.contested[:-1000], self.recent[:-1000]

    async def reorganise(self):
        """Leave some blocks, build a rival branch, then let the longer of the two win."""
        rng = self.rng
        depth = min(rng.choice([1, 1, 2, 3, 12]), self.view.tip.height - 112)
        if depth < 1:
            return
        first_left = to_hex(self.view.active[-depth].hash)
        await self.ask("invalidateblock", first_left)
        self.coins += self.contested[-300:]
        await self.compare_pools()
        for _ in range(rng.randint(0, 3)):
            for _ in range(10):
                await rng.choice([self.pay, self.replace])()
            await (self.mine(1) if rng.random() < 0.5 else self.mine_by_hand())
        await self.ask("reconsiderblock", first_left)
        await self.ask("getbestblockhash")
        await self.compare_pools()

# Each target sets up .venv first. PYTHON may name any CPython from 3.11 to 3.14.
PYTHON ?= $(firstword $(foreach name,python3.12 python3.11 python3.13 python3.14 python3,$(shell $(name) -c 'import ensurepip' 2>/dev/null && echo $(name))) python3)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.product
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

demo: $(VENV)/.product
	$(BIN)/t4node demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: evidence status testnet4-lanes
# Where `make evidence` admits to. benchmarks/evidence is the project's own, from which the README's status comes.
EVIDENCE ?= build/evidence
DATA ?= ../shared/data
LANES = build/testnet4-lanes
LANE = $(BIN)/t4node lane --out $(LANES)/artifacts $(addprefix --connect ,$(CONNECT))

evidence: $(VENV)/.dev
	rm -rf build/offline
	$(BIN)/python -m benchmarks.offline build/offline $(wildcard $(DATA))
	$(BIN)/t4node evidence import build/offline/*.json --dir $(EVIDENCE)
	$(BIN)/t4node evidence report --dir $(EVIDENCE) --html build/report.html
	@echo "The same report, with charts: build/report.html"

status: $(VENV)/.product
	$(BIN)/t4node evidence report --readme README.md

# From public peers, or CONNECT=HOST:PORT. It syncs testnet4 twice. To start again, remove $(LANES).
testnet4-lanes: $(VENV)/.product
	$(LANE) performance_100k --on-the-way --datadir $(LANES)/state
	$(BIN)/t4node evidence import $(LANES)/artifacts/*.json
	$(LANE) post_100k_to_tip --datadir $(LANES)/state
	$(LANE) tip_maintenance --datadir $(LANES)/state
	$(BIN)/t4node corpus --datadir $(LANES)/state --out $(LANES)/artifacts
	$(LANE) tip_once
	$(BIN)/t4node evidence import $(LANES)/artifacts/*.json
	$(BIN)/t4node evidence report --readme README.md

.PHONY: confined crash damage crowd odd-messages mutate rules soak
crash: $(VENV)/.dev
	T4NODE_KILLS=200 $(BIN)/pytest tests/faults/test_kill.py tests/indexes/test_kill.py -rP

damage: $(VENV)/.dev
	$(BIN)/python -m tests.faults.damage

confined: $(VENV)/.dev
	$(BIN)/python -m tests.faults.confined

mutate: $(VENV)/.dev
	$(BIN)/python -m tests.mutation.campaign $(ONLY)

rules: $(VENV)/.dev
	$(BIN)/python -m tests.consensus.rules_page > docs/rules.md

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak

odd-messages: $(VENV)/.dev
	T4NODE_ODD_SEEDS=200 $(BIN)/pytest tests/relay/test_odd_messages.py tests/node/test_erratic_peers.py

crowd: $(VENV)/.dev
	$(BIN)/python -m benchmarks.crowd

.PHONY: differential fuzz
FUZZ_SECONDS ?= 600

differential: $(VENV)/.dev
	$(BIN)/python -m tests.differential.campaign
	$(BIN)/python -m tests.differential.branches
	T4NODE_HISTORIES=300 $(BIN)/pytest tests/differential/test_chains.py -rP

.PHONY: pool-differential
pool-differential: $(VENV)/.dev
	$(BIN)/python -m tests.mempool.differential $(addprefix --count ,$(COUNT)) $(addprefix --seed ,$(SEED))

$(VENV)/.fuzz: $(VENV)/.dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	@touch $@

fuzz: $(VENV)/.fuzz
	$(BIN)/python -m tests.differential.fuzz --seconds $(FUZZ_SECONDS)

.PHONY: bench full-size worst
# These need bitcoind on PATH or in BITCOIND. BTCLIB names an interpreter that has btclib-node.
bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed $(addprefix --btclib ,$(BTCLIB)) $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m benchmarks.pool)
	$(if $(ONLY),,$(BIN)/python -m benchmarks.mining)
	$(if $(ONLY),,$(BIN)/python -m benchmarks.rpc)

worst: $(VENV)/.dev
	$(BIN)/python -m benchmarks.worst $(ONLY)

full-size: $(VENV)/.dev
	$(BIN)/python -m benchmarks.full_size $(ONLY)

.PHONY: conformance
# CORE names a checkout of Bitcoin Core, and ONLY some groups or tests. See docs/conformance.md.
conformance: $(VENV)/.product
	$(BIN)/python -m tests.conformance.run $(addprefix --core ,$(CORE)) $(ONLY)

.PHONY: clients
# Real clients, unmodified, against a node on loopback. Each has an environment of its own.
CLIENTS = electrumx bdk bitcoinlib python_bitcoinlib
PACKAGE_electrumx = e-x[leveldb]==2.0.0
PACKAGE_bdk = bdkpython==3.1.1
PACKAGE_bitcoinlib = bitcoinlib==0.7.10
PACKAGE_python_bitcoinlib = python-bitcoinlib==0.12.2

build/clients/%/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check '$(PACKAGE_$*)'
	@touch $@

clients: $(VENV)/.product $(CLIENTS:%=build/clients/%/.installed)
	for client in $(CLIENTS); do \
	    PYTHONPATH=. build/clients/$$client/bin/python tests/clients/with_$$client.py $(abspath $(BIN))/python || exit 1; \
	done

.PHONY: compiled test-compiled bench-compiled
# The optional wheel, with the rules compiled by mypyc. It needs a C compiler. The build works in place, so it
# gets a copy: compiled modules left in the checkout would hide later edits to their source.
COMPILED = build/compiled
compiled: $(VENV)/.product
	rm -rf $(COMPILED) && mkdir -p $(COMPILED)/source
	git ls-files | tar -c -T - | tar -x -C $(COMPILED)/source
	HATCH_BUILD_HOOKS_ENABLE=1 $(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps \
		--wheel-dir $(COMPILED) $(COMPILED)/source
	@echo "Install it with: pip install" $(COMPILED)/*.whl

bench-compiled: $(VENV)/.dev compiled
	PYTHONPATH=$(abspath $(COMPILED))/source $(BIN)/python -P -m benchmarks.speed --out build/bench-compiled $(ONLY)

test-compiled: $(VENV)/.dev compiled
	cd $(COMPILED)/source && T4NODE_TEST_DATA=$(abspath $(DATA)) $(abspath $(BIN))/python -m pytest \
		tests/script tests/consensus tests/known tests/differential tests/chain/test_streams.py

.PHONY: wheels
# Shows that every dependency has a wheel for each Python and platform. It needs uv, and installs nothing.
wheels:
	@set -e; for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 x86_64-apple-darwin aarch64-apple-darwin; do \
		for version in 3.11 3.12 3.13 3.14; do \
			uv pip compile --quiet --only-binary :all: --python-version $$version --python-platform $$platform pyproject.toml >/dev/null; \
			echo "$$platform, Python $$version: resolved"; \
		done; \
	done

.PHONY: rehearse
# From the first seed up to, but without, the second. To start again, remove the results file.
SEEDS ?= 0 500
# A run resumes only from results of the very same source.
SOURCE_SUM = $(shell find script storage p2p validator tests/rehearsal -name '*.py' | sort | xargs cat | cksum | cut -d' ' -f1)
rehearse: $(VENV)/.dev
	@mkdir -p build
	$(BIN)/python -m tests.rehearsal.campaign $(SEEDS) $(addprefix --job ,$(JOB)) --results build/rehearsal$(JOB)-$(SOURCE_SUM).jsonl

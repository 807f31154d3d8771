PREFIX ?= /usr/local
# Where `make race` keeps the MPICH that it fetches.
MPICH ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ironrail/peers/mpich
CARGO_TARGET_DIR ?= target
# Paths reach the recipes through the environment, so they may hold any character.
export PREFIX DESTDIR MPICH PEERS HOSTS CARGO_TARGET_DIR

out := "$$CARGO_TARGET_DIR"
product := --locked -p ironrail-cli -p ironrail-sdn $(foreach abi,standard mpich,-p ironrail-abi-$(abi) -p ironrail-fortran-$(abi))
release := $(out)/release-stage
race := cargo run --quiet --locked -p ironrail-benches --bin race -- --ironrail $(release)
bench_job := $(release)/bin/ironrail bench $(ARGS)

.PHONY: build install dist test-dist test-launchers test-trace test-sdn chaos fuzz run run-rxe overlap rails test test-fabrics test-collectives conformance compatibility stage check-abi race race-cluster growth bench help

build: ## Build the library and the ironrail program, optimised
	@ci/setup build
	cargo build --release $(product)
	@abi/assemble $(out)/release
	@ci/install $(out)/release $(release)

# Under sudo there is seldom a cargo, so `make && sudo make install` installs what is built.
install: $(if $(shell command -v cargo),build) ## Install under PREFIX (default /usr/local), below DESTDIR if it is set
	@ci/install $(out)/release "$$PREFIX" "$$DESTDIR"

dist: build ## Build a relocatable tarball and a Debian package, in target/dist
	@rm -rf $(out)/dist
	@ci/dist $(out)/release $(out)/dist

run: build ## Measure latency, bandwidth and overlap on the best channel present; ARGS go to `ironrail bench`
	@$(bench_job)

run-rxe: build ## The same on soft-RoCE, in an emulated guest
	@ci/setup guest
	@ci/softrdma/run --timeout 0 --env IRONRAIL_CHANNELS=rc -- $(bench_job)

overlap: build ## Measure overlap with the helper on and off, on a slow emulated rail; ARGS go to `ironrail bench`
	@ci/setup guest
	@$(release)/bin/mpicc -O2 -pthread examples/c/matmul.c -o $(out)/matmul
	@ci/softrdma/run --hosts 2 --rate 10mbit --timeout 0 -- benches/overlap $(release) $(out)/matmul $(ARGS)

rails: build ## Compare two slow emulated rails with one, at equal rates and at 1:3; ARGS may be BYTES COUNT
	@ci/setup guest
	@$(release)/bin/mpicc -O2 benches/rails/bandwidth.c -o $(out)/bandwidth
	@for rates in 16mbit,16mbit 8mbit,24mbit; do echo "== $$rates"; \
	  ci/softrdma/run --hosts 2 --rails 2 --rate $$rates --timeout 0 -- \
	    benches/rails/compare $(release) $(out)/bandwidth $(ARGS) || exit; done

test: ## Run every lint and test; ARGS may name some of the steps that `ci/test --help` lists
	@ci/test $(ARGS)

test-fabrics: ## Run the whole MPI suite on iWARP, UD, two rails, TCP and two hosts
	@ci/test $(or $(ARGS),suite-iwarp suite-ud suite-rails suite-tcp suite-hosts)

test-collectives: ## Check every collective algorithm at all sizes, above 2 GiB and on 1,024 ranks; it needs 20 GB
	@ci/setup build
	ulimit -n "$$(ulimit -Hn)"; TEST_THOROUGH=1 cargo test --locked -p ironrail-collectives --lib -- --include-ignored --nocapture $(ARGS)

test-dist: dist ## Build and run programs with the tarball, the package, and cargo's way of installing
	@suite/packages $(out)/dist

test-launchers: build ## Run jobs under Slurm, and under MPICH's and Open MPI's launchers; it needs root
	@suite/launchers $(release)

test-trace: build ## Measure what tracing costs, report on ten million calls, and check the page in a browser
	@suite/traces $(release) $(out)/report.png

test-sdn: build ## Steer a job through a fat tree of Open vSwitch bridges, and check their counters; it needs root
	@suite/switches $(release)

chaos: build ## Kill and stop ranks at random, in 500 jobs on shared memory and 50 on soft-RoCE
	@ci/setup guest
	@$(release)/bin/mpicc -O2 suite/c/chaos.c -o $(out)/chaos
	@suite/chaos $(release) $(out)/chaos shm 40 1 500
	@ci/softrdma/run --timeout 0 -- suite/chaos $(release) $(out)/chaos rc 600 1 50

fuzz: ## Fuzz each parser for ten minutes, or for ARGS seconds
	@ci/setup build test
	@fuzz/run $(ARGS)

conformance: build ## Download and run mpi4py's and MPICH's suites; ARGS may name the steps that ARGS=help lists
	@cargo build --release --locked -p ironrail-conformance
	@suite/conformance/run $(out)/release $(ARGS)

compatibility: build ## Download programs that were built for MPICH and run them, and MPICH's Fortran tests; ARGS=help lists steps
	@cargo build --release --locked -p ironrail-conformance
	@suite/conformance/binaries $(out)/release $(ARGS)
	@$(if $(ARGS),,suite/conformance/run $(out)/release fortran fortran-mpich)

stage: ## Install a development build in target/stage, where the suite looks for it
	@ci/setup build
	cargo build $(product) -p ironrail-examples --lib --bins --examples
	@abi/assemble $(out)/debug
	@ci/install $(out)/debug $(out)/stage

check-abi: stage ## Compare our headers and libraries with both of MPICH's ABIs, installed in MPICH=DIR
	@abi/check-against-mpich "$$MPICH" $(out)/stage

race: build ## Time us against other MPI libraries (PEERS=DIR...); ARGS=--help lists the options
	@$(race) $(ARGS)

race-cluster: build ## The same on this host and between two (HOSTS=A,B), with tables and plots in target/race
	@$(race) --channel shm,cluster --hosts "$$HOSTS" --report $(out)/race $(ARGS)

growth: build ## Check that ten times the ranks, objects or bytes cost at most twelve times the time and memory
	@benches/growth/check $(release)

bench: ## Run the criterion benchmarks; ARGS go to criterion
	@ci/setup build
	cargo bench --locked -p ironrail-benches --bench "*" -- $(ARGS)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

# Cuts the iterations of MPICH's tests that take too long on an emulated adapter. Each line is for the programs named above it.
# pt2pt/large_message
s/int cnt = 270000000;/int cnt = 2700000;/
# rma/transpose1 to transpose7
s/^#define \(NROWS\|NCOLS\) 1000$/#define \1 100/
# rma/contention_put, contention_putget, derived_acc_flush_local
s/^#define COUNT  *[15]000$/#define COUNT 50/
s/^#define DATA_SIZE 1000000$/#define DATA_SIZE 10000/
# rma/manyrma2
s/^#define MAX_COUNT 65536\*4\/16$/#define MAX_COUNT 64/
# pt2pt/sendself and rma/rma_contig, in their lists
s/arg=-testsize=100\b/arg=-testsize=5/
s/arg=-iter=10000\b/arg=-iter=10/
# pt2pt/probe_unexp
s/^#define MAX_BUF_SIZE_LG 22$/#define MAX_BUF_SIZE_LG 17/
# rma/window_creation and its kin, lockcontention2, win_shared_noncontig_put, mutex_bench, linked_list_bench_*
s/^#define \(NUM_WIN\|NELM\|ELEM_PER_PROC\|NUM_ITER\|NUM_ELEMS\)  *\(200\|1000\|10000\)$/#define \1 20/
# rma/atomic_rmw_cas, atomic_rmw_gacc
s/^#define \(LOOP_SIZE\|SHM_BUF_NUM\) 10000$/#define \1 100/
# rma/atomic_get, derived_acc_flush_local, large_acc_flush_local
s/^#define \(OPS_NUM\|LOOP\) \(100\|500\|10000\)$/#define \1 3/
# rma/manyget
s/for (i = 0; i < 100000; i++)/for (i = 0; i < 100; i++)/
# rma/win_shared_*_flush_load, *_flush_get, get_accumulate, fetch_and_op
s/^#define ITER  *\(100\|10000\)$/#define ITER 10/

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
# rma/rma_contig
s/max_num_iterations = \(MTestArg.*\);/max_num_iterations = \1 > 10 ? 10 : 8;/
# rma/atomic_rmw_cas, atomic_rmw_gacc
s/^#define \(LOOP_SIZE\|SHM_BUF_NUM\) 10000$/#define \1 100/
# rma/atomic_get, derived_acc_flush_local, large_acc_flush_local
s/^#define \(OPS_NUM\|LOOP\) \(100\|500\|10000\)$/#define \1 3/
# rma/manyget
s/for (i = 0; i < 100000; i++)/for (i = 0; i < 100; i++)/
# rma/win_shared_*_flush_load, put_flush_get, acc_flush_get
s/^#define ITER 10000$/#define ITER 100/

//! The two loops that all kernels are made of. Both have the contract of [`super::Kernel::combine`].

use std::cmp::Ordering;

/// `output[i] = function(left[i], right[i])`.
#[inline(always)]
pub(super) unsafe fn elementwise<T: Copy>(
    left: *const u8,
    right: *const u8,
    output: *mut u8,
    count: usize,
    function: impl Fn(T, T) -> T,
) {
    let (left, right, output) = (left.cast::<T>(), right.cast::<T>(), output.cast::<T>());
    let run = |left: *const T, right: *const T| {
        for i in 0..count {
            // SAFETY: all three vectors have `count` elements, and every bit pattern is a `T`.
            unsafe {
                output.add(i).write_unaligned(function(left.add(i).read_unaligned(), right.add(i).read_unaligned()));
            }
        }
    };
    // The vectorised loop is guarded by a test that the output is apart from the operands, unless the compiler can
    // see that they are the same pointer. So each way of working in place gets a copy of the loop.
    if right == output {
        run(left, output);
    } else if left == output {
        run(output, right);
    } else {
        run(left, right);
    }
}

#[repr(C)]
struct Pair<Value, Index> {
    value: Value,
    index: Index,
}

/// `MPI_MAXLOC` if `MAX`, else `MPI_MINLOC`. The members are moved one by one, to keep out of the gaps.
pub(super) unsafe fn located<Value: Copy + PartialOrd, Index: Copy + PartialOrd, const MAX: bool>(
    left: *const u8,
    right: *const u8,
    output: *mut u8,
    count: usize,
    _: super::Width,
) {
    for i in 0..count {
        // SAFETY: all three vectors have `count` pairs, and every bit pattern is a `Value` and an `Index`.
        unsafe {
            let [a, b] = [left, right].map(|vector| {
                let pair = vector.cast::<Pair<Value, Index>>().add(i);
                ((&raw const (*pair).value).read_unaligned(), (&raw const (*pair).index).read_unaligned())
            });
            let left_wins = match a.0.partial_cmp(&b.0) {
                Some(Ordering::Greater) => MAX,
                Some(Ordering::Less) => !MAX,
                Some(Ordering::Equal) | None => a.1 < b.1,
            };
            let (value, index) = if left_wins { a } else { b };
            let pair = output.cast::<Pair<Value, Index>>().add(i);
            (&raw mut (*pair).value).write_unaligned(value);
            (&raw mut (*pair).index).write_unaligned(index);
        }
    }
}

//! `long double` on x86-64, computed by the x87 unit as C does it.

use std::arch::asm;
use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

/// An 80-bit number in the low bytes. The rest is padding: ignored in operands, and zero in sums and products.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Extended(u128);

macro_rules! arithmetic {
    ($($trait:ident $method:ident $instruction:literal),*) => {$(
        impl $trait for Extended {
            type Output = Extended;

            #[inline]
            fn $method(self, other: Extended) -> Extended {
                let mut result = Extended(0);
                // SAFETY: reads and writes ten bytes of 16-byte locals, and leaves the x87 stack empty.
                unsafe {
                    asm!(
                        "fld tbyte ptr [{left}]",
                        "fld tbyte ptr [{right}]",
                        concat!($instruction, " st(1), st"),
                        "fstp tbyte ptr [{result}]",
                        left = in(reg) &raw const self,
                        right = in(reg) &raw const other,
                        result = in(reg) &raw mut result,
                        out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                        out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                        options(nostack),
                    );
                }
                result
            }
        }
    )*};
}

arithmetic!(Add add "faddp", Sub sub "fsubp", Mul mul "fmulp");

impl PartialEq for Extended {
    #[inline]
    fn eq(&self, other: &Extended) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Extended {
    #[inline]
    fn partial_cmp(&self, other: &Extended) -> Option<Ordering> {
        let (unordered, above, below): (u8, u8, u8);
        // SAFETY: reads ten bytes of two 16-byte values, and leaves the x87 stack empty.
        unsafe {
            asm!(
                "fld tbyte ptr [{right}]",
                "fld tbyte ptr [{left}]",
                "fucomip st, st(1)",
                "fstp st(0)",
                "setp {unordered}",
                "seta {above}",
                "setb {below}",
                left = in(reg) self,
                right = in(reg) other,
                unordered = out(reg_byte) unordered,
                above = out(reg_byte) above,
                below = out(reg_byte) below,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack, readonly),
            );
        }
        (unordered == 0).then(|| above.cmp(&below))
    }
}

//! The representations of MPI's predefined types.

use crate::Datatype;
use crate::layout::Layout;

macro_rules! primitives {
    ($($(#[$doc:meta])* $name:ident = $shape:ident($($size:literal),+),)*) => {
        /// The representation of a predefined type. Types that look alike in memory and reduce alike, such as
        /// `MPI_INT`, `MPI_INT32_T` and `MPI_INTEGER`, share one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum Primitive {
            $($(#[$doc])* $name,)*
        }

        impl Primitive {
            /// Every representation.
            pub const ALL: &[Primitive] = &[$(Primitive::$name),*];
        }

        static LAYOUTS: [Layout; Primitive::ALL.len()] = [$(Layout::$shape(Primitive::$name, $($size),+)),*];
        static DATATYPES: [Datatype; Primitive::ALL.len()] = [$(Datatype::primitive(Primitive::$name)),*];
    };
}

primitives! {
    /// `signed char`, `int8_t`, `INTEGER1`.
    I8 = scalar(1),
    /// `unsigned char`, `uint8_t`.
    U8 = scalar(1),
    /// `short`, `int16_t`, `INTEGER2`.
    I16 = scalar(2),
    /// `unsigned short`, `uint16_t`.
    U16 = scalar(2),
    /// `int`, `int32_t`, `INTEGER`, `INTEGER4`.
    I32 = scalar(4),
    /// `unsigned`, `uint32_t`.
    U32 = scalar(4),
    /// `long long`, `int64_t`, `INTEGER8`, `MPI_Aint`, `MPI_Count`, `MPI_Offset`.
    I64 = scalar(8),
    /// `unsigned long long`, `uint64_t`.
    U64 = scalar(8),
    /// `long`, which has only 4 bytes in external32.
    Long = scalar(8),
    /// `unsigned long`, which has only 4 bytes in external32.
    UnsignedLong = scalar(8),
    /// `INTEGER16`.
    I128 = scalar(16),
    /// Rust's `u128`.
    U128 = scalar(16),
    /// IEEE binary16: `REAL2`.
    F16 = scalar(2),
    /// `float`, `REAL`, `REAL4`.
    F32 = scalar(4),
    /// `double`, `DOUBLE PRECISION`, `REAL8`.
    F64 = scalar(8),
    /// IEEE binary128: `REAL16`.
    F128 = scalar(16),
    /// `long double`: the x87's 80 bits and padding on x86-64, binary128 on aarch64.
    LongDouble = scalar(16),
    /// `COMPLEX4`.
    ComplexF16 = complex(4),
    /// `float _Complex`, `std::complex<float>`, `COMPLEX`, `COMPLEX8`.
    ComplexF32 = complex(8),
    /// `double _Complex`, `std::complex<double>`, `DOUBLE COMPLEX`, `COMPLEX16`.
    ComplexF64 = complex(16),
    /// `COMPLEX32`.
    ComplexF128 = complex(32),
    /// `long double _Complex`, `std::complex<long double>`.
    ComplexLongDouble = complex(32),
    /// `_Bool`, `bool`, `LOGICAL1`. In every logical type, zero is false, and operators write 1 for true.
    Bool = scalar(1),
    /// `LOGICAL2`: 16 bits.
    Logical16 = scalar(2),
    /// `LOGICAL`, `LOGICAL4`: 32 bits.
    Logical32 = scalar(4),
    /// `LOGICAL8`: 64 bits.
    Logical64 = scalar(8),
    /// `LOGICAL16`: 128 bits.
    Logical128 = scalar(16),
    /// `MPI_BYTE`, which only the bitwise operators apply to.
    Byte = scalar(1),
    /// `char` as text, `CHARACTER`. No operator applies.
    Char = scalar(1),
    /// `wchar_t`. No operator applies.
    WideChar = scalar(4),
    /// `MPI_PACKED`. No operator applies.
    Packed = scalar(1),
    /// `MPI_FLOAT_INT`.
    FloatInt = pair(4, 4),
    /// `MPI_DOUBLE_INT`, with a gap at its end.
    DoubleInt = pair(8, 4),
    /// `MPI_LONG_INT`, with a gap at its end.
    LongInt = pair(8, 4),
    /// `MPI_2INT`, `MPI_2INTEGER`.
    TwoInt = pair(4, 4),
    /// `MPI_SHORT_INT`, with a gap between its members.
    ShortInt = pair(2, 4),
    /// `MPI_LONG_DOUBLE_INT`, with a gap at its end.
    LongDoubleInt = pair(16, 4),
    /// `MPI_2REAL`.
    TwoFloat = pair(4, 4),
    /// `MPI_2DOUBLE_PRECISION`.
    TwoDouble = pair(8, 8),
}

impl Primitive {
    /// The bytes of data in one element, gaps left out.
    #[inline]
    pub const fn size(self) -> usize {
        self.layout().bounds.size
    }

    /// The distance in bytes from one element to the next.
    #[inline]
    pub const fn extent(self) -> usize {
        self.layout().extent as usize
    }

    /// The predefined type.
    #[inline]
    pub const fn datatype(self) -> &'static Datatype {
        &DATATYPES[self as usize]
    }

    /// The value and the index, if this is a pair.
    pub(crate) const fn members(self) -> Option<[Primitive; 2]> {
        use Primitive::*;
        Some(match self {
            FloatInt => [F32, I32],
            DoubleInt => [F64, I32],
            LongInt => [Long, I32],
            TwoInt => [I32, I32],
            ShortInt => [I16, I32],
            LongDoubleInt => [LongDouble, I32],
            TwoFloat => [F32, F32],
            TwoDouble => [F64, F64],
            _ => return None,
        })
    }

    #[inline]
    pub(crate) const fn layout(self) -> &'static Layout {
        &LAYOUTS[self as usize]
    }
}
